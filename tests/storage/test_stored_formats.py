"""What releases stored must open in every later release. Never make these fixtures again."""

import shutil

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, blobs
from numpy.testing import assert_allclose

from pgma_tf import Learner, UserError, cli, experiment, get_config, storage
from pgma_tf.config import apply_overrides, build_config, flatten, resolve
from pgma_tf.config.schema import SCHEMA
from pgma_tf.grid.search import Search
from pgma_tf.runs.identity import changed_keys
from pgma_tf.storage.legacy import migration

FORMAT_1 = ROOT / "tests" / "format1"
LOGITS = {
    "model": [[11.877, -8.893, -9.862], [-10.775, 9.077, -9.777], [-8.836, -10.632, 2.068]],
    "ridge": [[9.367, -0.144, -0.341], [0.041, 8.557, 0.298], [-0.166, 0.057, 8.994]],
    "categories": [[9.255, -4.972, -0.222], [-12.498, 5.288, -8.594], [-3.096, -2.863, 0.749]],
    "cnn": [[4.474, -6.921, 0.02], [-3.337, 4.561, -5.485], [-3.62, -4.96, 4.734]],
}


def table(classes):
    x, y = blobs(classes)
    return pd.DataFrame(x, columns=list("abcdef")).assign(label=np.array(["007", "b", "c", "d"])[y])


def mixed(classes):
    frame = table(classes)
    colours = {"007": "red", "b": "green", "c": "red", "d": "blue"}
    return frame.assign(colour=frame.label.map(colours))


def images(classes):
    y = np.repeat(classes, 20)
    patterns = np.random.default_rng(0).integers(0, 200, (4, 8, 8, 3))
    noise = np.random.default_rng(classes).integers(0, 56, (len(y), 8, 8, 3))
    return (patterns[y] + noise).astype(np.uint8), y


@pytest.mark.parametrize(
    ("name", "method", "make"),
    [("model", "plus", table), ("ridge", "ridge", table), ("categories", "plus", mixed)],
)
def test_a_format_1_model_predicts_learns_on_and_exports(tmp_path, name, method, make):
    learner = Learner.load(FORMAT_1 / name)
    assert (learner.tasks_learned, learner.classes_.tolist()) == (2, ["007", "b", "c"])
    assert learner.config.method == method
    logits = learner.decision_function(make([0, 1, 2]).iloc[::60, ::-1])
    assert_allclose(logits, LOGITS[name], atol=2e-3)
    learner.learn(make([3])).export(tmp_path / "export")
    learner.save(tmp_path / "model")
    everything = make([0, 1, 2, 3])
    assert (Learner.load(tmp_path / "model").predict(everything) == everything.label).mean() > 0.95


def test_a_format_1_cnn_model_predicts_and_learns_on():
    learner = Learner.load(FORMAT_1 / "cnn")
    assert_allclose(learner.decision_function(images([0, 1, 2])[0][::20]), LOGITS["cnn"], atol=2e-3)
    x, y = images([0, 1, 2, 3])
    assert (learner.learn(*images([3])).predict(x) == y).mean() > 0.8


def test_a_format_1_workdir_resumes_from_mid_task(tmp_path, capsys):
    workdir = shutil.copytree(FORMAT_1 / "workdir", tmp_path / "workdir")
    config = storage.read_json(workdir / "config.json")
    del config["format_version"]
    results = experiment.run(config, workdir, lean=True)
    assert "Resuming at step 40 of task 2." in capsys.readouterr().err
    first, last = results["test"]["accuracy_matrix"]
    assert_allclose(first, [0.968, 0], atol=0.001)
    assert np.mean(last) > 0.863 - 0.04  # The unbroken run's, which had the replay of its time.


def test_a_workdir_outlives_a_change_of_its_preset(tmp_path, capsys):
    stored = storage.read_json(FORMAT_1 / "workdir" / "config.json")
    del stored["format_version"]
    changes = {"loss.mmd": 123.0, "solver.fresh_codes": True, "wae.latent_size": 5}
    source = f"COMMON = {flatten(stored)}\nPRESETS = {{'plus': lambda method, tasks: {changes}}}"
    (tmp_path / "retuned.py").write_text(source)

    def retuned(**flags):
        return apply_overrides(build_config(tmp_path / "retuned.py", "plus"), flags)

    workdir = shutil.copytree(FORMAT_1 / "workdir", tmp_path / "workdir")
    for key, value in {"loss.mmd": 123.0, "seed": 9}.items():  # What the user sets must match.
        with pytest.raises(
            UserError, match=rf"another config:\n  {key}: \S+ there, {value} now\nGo"
        ):
            experiment.run(retuned(**{key: value}), workdir)
    results = experiment.run(retuned(), workdir, lean=True)
    said = capsys.readouterr().err
    assert "keeps the values that it began with" in said and "Resuming at step 40" in said
    assert all(f"\n  {key}: " in said for key in changes)
    assert resolve(results["config"]) == resolve(stored)
    assert experiment.run(retuned(), workdir) == results


def test_a_format_1_search_runs_no_finished_trial_again(tmp_path, capsys):
    workdir = shutil.copytree(FORMAT_1 / "search", tmp_path / "search")
    short = {"train.steps_per_task": 20, "replay.bank_size": 200}
    flags = [
        "--config=digits",
        f"--workdir={workdir}",
        *(f"--config.{k}={v}" for k, v in short.items()),
    ]
    for method, values in {"pgma": "3,10", "gr": "3"}.items():
        assert (
            cli.main(["search", f"--config.method={method}", f"--grid=loss.mmd={values}", *flags])
            == 0
        )
        assert " finished, 0 to go" in capsys.readouterr().out
    assert len(list(workdir.glob("*/results.json"))) == 5
    # Its other two trials are of a replay that `plus` no longer has.
    search = Search(
        apply_overrides(get_config("digits:plus"), short), [{"loss.mmd": 1.0}], 1, workdir
    )
    assert not search.jobs[0].is_finished


def test_a_run_with_a_retired_setting_is_never_taken_for_a_present_one():
    stored = storage.read_json(FORMAT_1 / "workdir" / "config.json")
    del stored["format_version"]
    assert stored["method"] == "plus"
    assert stored["retired"] == [
        "plus.code_noise=0.2",
        "plus.reconstructed=0.3",
        "plus.feature_noise=0.7",
    ]
    assert changed_keys(stored, resolve(stored | {"retired": ()})) == ["retired"]


def test_the_migration_fills_every_key_so_that_no_default_reaches_an_old_file():
    paths = [*FORMAT_1.glob("*/model.json"), *ROOT.glob("results/runs/*/*/*/results.json")]
    for path in paths:
        assert flatten(storage.read_json(path)["config"]).keys() >= SCHEMA.keys(), path


@pytest.mark.parametrize(
    ("solver", "is_spread"),
    [
        ({"generated": [0.1, 0.2]}, False),
        ({"generated": [0.0, 0.2]}, True),
        ({"generated": [0.1, 0.2], "spread": True}, True),
    ],
)
def test_a_format_3_config_keeps_the_place_of_its_generated_rows(solver, is_spread):
    content = {"format_version": 3, "config": {"method": "pgma", "solver": dict(solver)}}
    migration.upgrade(content, {})
    assert content["config"]["solver"]["spread"] is is_spread


@pytest.mark.parametrize("has_learned", [False, True])
def test_a_format_1_plus_with_no_gaussians_replays_only_what_it_has_learned(has_learned):
    method = Learner.load(FORMAT_1 / "model").method
    stored = storage.read_arrays(next(FORMAT_1.glob("model/*.npz")))
    arrays = storage.under_prefix("method", stored)
    arrays |= {
        f"plus/{name}": arrays[f"plus/{name}"][:0] for name in ("means", "factors", "weights")
    }
    migration.upgrade({"format_version": 1, "stages": [{}] * has_learned}, arrays)
    method = type(method)(method.config, method.inputs, method.outputs)  # With no summary yet.
    method.restore(arrays)
    assert bool(len(method.summary.labels.numpy())) == has_learned


def test_a_tiny_task_does_not_make_a_format_1_models_classes_tiny():
    learner = Learner.load(FORMAT_1 / "model").learn(table([3])[:4])
    assert learner.method.summary.counts.numpy().tolist() == [300, 300, 300, 4]
