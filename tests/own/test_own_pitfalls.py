"""Inputs that could pass for something else."""

import numpy as np
import pandas as pd
import pytest

from pgma_tf import Learner, UserError, cli, get_config
from pgma_tf.config import apply_overrides
from pgma_tf.own import readers

SMALL = {"method": "ridge", "ridge.width": 256}


def ridge():
    return Learner(apply_overrides(get_config("custom"), SMALL))


def frame(labels):
    noise = np.random.default_rng(0).normal(size=(2, len(labels)))
    return pd.DataFrame({"a": noise[0], "b": noise[1], "label": labels})


def test_a_model_with_categories_refuses_arrays(tmp_path, capsys):
    table = frame(["x", "y"] * 20).assign(code=pd.Categorical([2, 1] * 20))
    learner, array = ridge().learn(table), table.drop(columns="label").to_numpy(float)
    assert (learner.predict(table) == table.label).all()
    for call in (learner.predict, learner.extract, lambda x: learner.learn(x, table.label)):
        with pytest.raises(UserError, match="Give a DataFrame"):
            call(array)
    learner.save(tmp_path / "m")
    np.savez(tmp_path / "a.npz", x=array, y=table.label.to_numpy(str))
    assert cli.main(["evaluate", f"--model={tmp_path / 'm'}", f"--data={tmp_path / 'a.npz'}"]) == 2
    assert "must be a table" in capsys.readouterr().err


def test_a_column_may_match_the_labels_of_one_class_or_of_a_later_task():
    learner = ridge().learn(frame(["no"] * 20).assign(default="no"))
    learner.learn(frame(["no", "yes"] * 10).assign(default=["no", "yes"] * 10))
    assert learner.classes_.tolist() == ["no", "yes"]


def test_the_word_text_in_a_file_with_no_header_is_a_cell(tmp_path):
    rows = [f"{k % 2},{k}.5,{'text' if k > 30 else 'photo'}" for k in range(80)]
    (tmp_path / "a.csv").write_text("\n".join(rows))
    assert readers.read(tmp_path / "a.csv", readers.Request(label_column="1")).x.shape == (80, 2)


def test_config_keys_choose_columns_and_annotated_predictions_stay(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame(["x", "y, z"] * 20).to_csv("a.csv", index=False)
    files = ["--model=m", "--data=a.csv"]
    assert cli.main(["learn", *files, "--config.data.ignore=b", "--config.method=lda"]) == 0
    assert Learner.load("m").model.columns.names == ("a",)
    for flags in ([], ["--probabilities"]):
        command = ["predict", *files, f"--output=out{len(flags)}.csv", *flags]
        assert [cli.main(command), cli.main(command)] == [0, 0]
        output = f"out{len(flags)}.csv"
        pd.read_csv(output).assign(notes="mine").to_csv(output, index=False)
        assert cli.main(command) == 2 and "notes" in pd.read_csv(output)
    assert cli.main(["evaluate", *files, "--output=e.csv", "--confusion=e.csv"]) == 2


def test_very_wide_inputs_make_a_small_model():
    y = np.arange(40) % 2
    x = np.random.default_rng(0).normal(size=(40, 13000)) + y[:, None]
    learner = ridge().learn(x[:20], y[:20])
    assert learner.method.width == 258 and (learner.predict(x[20:]) == y[20:]).all()


@pytest.mark.parametrize(
    "values", [(2007, 2008, 2009), (0, 1, 2), (0, 1e-3, 2e-3), (5e6, 6e6, 7e6)]
)
def test_a_column_that_was_constant_can_tell_later_classes_apart(values):
    y = np.arange(600) % 3
    x, learner = np.c_[np.random.default_rng(0).normal(size=(600, 2)), np.take(values, y)], ridge()
    for label in range(3):
        learner.learn(x[:300][y[:300] == label], [label] * 100)
    assert (learner.predict(x[300:]) == y[300:]).mean() > 0.95


@pytest.mark.parametrize(("offset", "scale"), [(0, 1), (1000, 1), (3000, 500), (0, 0.001)])
def test_a_first_task_of_one_row_spoils_no_scale(offset, scale):
    rng, y = np.random.default_rng(0), np.arange(2000) % 4
    x = offset + scale * (rng.normal(size=(2000, 4)) + 3.5 * np.eye(4)[y])
    learner = ridge().learn(x[:1], y[:1]).learn(x[1:1000], y[1:1000])
    assert (learner.predict(x[1000:]) == y[1000:]).mean() > 0.93
