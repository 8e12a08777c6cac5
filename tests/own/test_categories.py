"""A model learns from a table's categories, and its folder holds no row of that table."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose, assert_array_equal

from pgma_tf import Learner, UserError, cli, get_config
from pgma_tf.own import readers
from pgma_tf.own.readers import categories
from pgma_tf.runs.sequence import TaskSequence

LDA = "--config.method=lda"
Y = np.arange(60) % 2
NOISE = np.random.default_rng(0).normal(size=60)
COLOURS = np.array(["red", "green"])[Y]
NOT_CATEGORIES = {
    "free text": [f"Visitor {i} asked us to call after six" for i in range(60)],
    "dates": [f"2026-01-{i % 28 + 1:02}" for i in range(60)],
    "measures": [f"{i} kg" for i in range(60)],
    "vectors printed as text": [f"[{i}, 0.5, 2]" for i in range(60)],
}


@pytest.fixture(autouse=True)
def _here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def lda():
    config = get_config("custom")
    config.method = "lda"
    return Learner(config)


def learn(frame, *flags, model="m"):
    frame.to_csv("task.csv", index=False)
    return cli.main(["learn", f"--model={model}", "--data=task.csv", LDA, *flags])


def table(values, labels=None):
    labels = Y[: len(values)] if labels is None else labels
    return pd.DataFrame({"n": NOISE[: len(values)], "c": values, "label": labels})


def stored_lists(model="m"):
    columns = json.loads(Path(model, "model.json").read_text("utf-8"))["columns"]
    return [values for _, values in columns["categories"]]


@pytest.mark.parametrize("kind", NOT_CATEGORIES)
def test_a_column_that_was_empty_is_refused_as_in_a_first_file(kind, capsys):
    empty, filled = table([None] * 60), table(NOT_CATEGORIES[kind], Y + 2)
    assert learn(filled, model="other") == 2
    refusal = capsys.readouterr().err.splitlines()[-1]
    assert f"'c' holds {kind}" in refusal and "--ignore=c" in refusal
    assert learn(empty) == 0 and learn(filled) == 2
    assert capsys.readouterr().err.splitlines()[-1] == refusal
    assert learn(filled, "--ignore=c") == 0 and stored_lists() == []

    learner = lda().learn(empty)
    with pytest.raises(UserError, match=rf"'c' holds {kind}.*drop\(columns='c'\)"):
        learner.learn(filled)
    assert learner.learn(filled.drop(columns="c")).model.columns.empty == (1,)
    assert learn(filled.drop(columns="c").assign(label=Y + 4)) == 0


def test_free_text_after_the_first_thousand_rows_is_refused(capsys):
    frame = pd.concat([table([None] * 60)] * 20 + [table(NOT_CATEGORIES["free text"])])
    assert learn(frame) == 2 and "'c' holds free text" in capsys.readouterr().err


def test_identifiers_in_a_column_that_was_empty_are_left_out(capsys):
    assert learn(table([None] * 60)) == 0
    assert learn(table([f"user{i}@example.org" for i in range(60)], Y + 2)) == 0
    assert "Column 'c' holds unique names" in capsys.readouterr().err
    assert Learner.load("m").model.columns.empty == (1,) and stored_lists() == []


def test_only_values_of_five_rows_are_named_and_in_sorted_order(capsys):
    values = ["pear"] * 5 + ["fig"] * 4 + ["apple"] * 30 + ["lime"] * 20 + ["sloe"]
    assert learn(table(values)) == 0
    assert "Reading column 'c' as categories" in capsys.readouterr().err
    assert stored_lists() == [["apple", "lime", "pear"]]
    for frame in (table(values[::-1]), table(pd.Categorical(values))):
        assert lda().learn(frame).model.columns.categories == ((1, ("apple", "lime", "pear")),)


def test_the_stored_directions_do_not_show_which_rare_values_occurred():
    tables = [
        lda().learn(table(["red"] * 54 + rare * 3)).model.features.arrays["extractor/categories/1"]
        for rare in (["Ada", "Bo"], ["Cy", "Di"])
    ]
    assert_array_equal(*tables)


def test_a_rare_value_keeps_its_meaning_when_it_becomes_common():
    first = table(["red"] * 30 + ["green"] * 27 + ["blue"] * 3)
    learner = lda().learn(first)
    before = learner.extract(first)
    learner.learn(table(["blue", "pink"] * 30, Y + 2)).save("m")
    assert_array_equal(Learner.load("m").extract(first), before)
    assert learner.predict(table(["blue", "pink"])).tolist() == [2, 3]


def test_common_values_of_later_tasks_are_one_hot_and_unknown_ones_are_none():
    learner = lda().learn(table(COLOURS)).learn(table(["pink", "blue"] * 30, Y + 2))
    assert learner.model.columns.categories == ((1, ("green", "red", "blue", "pink")),)
    rows = learner.extract(table(["green", "red", "blue", "pink", "mauve", None]).assign(n=0))
    assert_array_equal(rows[4], rows[5])
    assert_array_equal(np.count_nonzero(rows[:4] - rows[5], axis=1), 1)


def test_a_stream_of_small_batches_learns_from_its_categories():
    rng, learner = np.random.default_rng(0), lda()
    names = np.array([f"kind {letter}" for letter in "abcdefghijklmnop"])
    for _ in range(30):
        kinds = rng.integers(0, 16, 4)
        learner.learn(table(names[kinds], kinds % 4).assign(n=rng.normal(size=4)))
    assert learner.model.columns.categories == ((1, ()),)
    assert_array_equal(learner.predict(table(names)), np.arange(16) % 4)


def test_the_export_and_predict_hash_as_the_learner_does():
    rare = ["7", "7.0", " Zürich", "Zu\u0308rich", "한", "😀", "x" * 300, "a", "b", "N/A", "", "?"]
    assert learn(table(["red"] * 48 + rare), "--categories=c") == 0
    assert stored_lists() == [["red"]]
    learner = Learner.load("m")
    learner.export("e")
    exported = tf.saved_model.load("e")
    for values in ([*rare, "red", "never seen"], [""]):
        frame = table(values)
        out = exported({"n": frame.n.to_numpy(), "c": tf.constant(values)})
        assert_allclose(out["probabilities"], learner.predict_proba(frame), atol=1e-5)
    assert len(np.unique(learner.extract(table(rare).assign(n=0)), axis=0)) == 8

    predict = ["predict", "--model=m", "--data=task.csv", "--output=out.csv", "--probabilities"]
    assert cli.main(predict) == 0
    expected = learner.predict_proba(table(["red"] * 48 + rare))
    assert_allclose(pd.read_csv("out.csv")[["p(0)", "p(1)"]], expected, atol=1e-5)


def test_a_rare_lookalike_is_pointed_out(capsys):
    learner = lda().learn(table(["red"] * 59 + ["Red"]))
    assert "'red' and 'Red' are two categories" in capsys.readouterr().err
    learner.predict(table(["red", "RED"]))
    assert "does not name, such as 'RED'" in capsys.readouterr().err


def experiment_on(values):
    labels = np.repeat(range(4), len(values) // 4)
    noise = np.random.default_rng(0).normal(size=len(values))
    pd.DataFrame({"n": noise, "c": values, "label": labels}).to_csv("all.csv", index=False)
    return ["--config=custom", "--config.data.path=all.csv", LDA, "--workdir=w"]


def accuracy():
    return json.loads(Path("w/results.json").read_text("utf-8"))["test"]["final_accuracy"]


def test_an_experiment_counts_the_training_rows_of_each_task():
    values = np.repeat(["red", "green", "blue", "amber"], 50).astype(object)
    values[[1, 2, 3, 51, 101, 102, 103, 151]] = "split"
    assert cli.main(experiment_on(values)) == 0
    assert stored_lists("w/model") == [["amber", "blue", "green", "red"]]
    predicted = Learner.load("w/model").predict(table(["red", "green", "blue", "amber"]))
    assert predicted.tolist() == [0, 1, 2, 3]


def test_a_run_that_began_with_every_value_in_its_list_goes_on_with_it(monkeypatch):
    command = experiment_on(["rare", *np.repeat(["red", "green", "blue", "amber"], 50)[1:]])
    finish_stage = TaskSequence._finish_stage

    def stop_after_one(sequence, *measured):
        finish_stage(sequence, *measured)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(categories, "named", lambda found, *_: found)
        patch.setattr(TaskSequence, "_finish_stage", stop_after_one)
        assert cli.main(command) == 130
    assert cli.main(command) == 0
    assert stored_lists("w/model") == [["rare", "red", "green", "blue", "amber"]]
    assert accuracy() > 0.95


def test_the_same_file_again_is_known_although_its_values_are_hashed(capsys):
    frame = table(["red"] * 57 + ["a", "b", "c"])
    assert learn(frame) == 0 == learn(frame)
    assert "Nothing was changed" in capsys.readouterr().out
    assert readers.read(Path("task.csv"), readers.Request()).columns.hashed == (1,)
