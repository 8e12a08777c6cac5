"""What format 1 stored must open in every later release. Never make these fixtures again."""

import shutil

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, blobs
from numpy.testing import assert_allclose

from pgma_tf import Learner, UserError, experiment, storage
from pgma_tf.config import apply_overrides, build_config, flatten, freeze, identity

FORMAT_1 = ROOT / "tests" / "format1"
LOGITS = [[11.877, -8.893, -9.862], [-10.775, 9.077, -9.777], [-8.836, -10.632, 2.068]]


def table(classes):
    x, y = blobs(classes)
    return pd.DataFrame(x, columns=list("abcdef")).assign(label=np.array(["007", "b", "c", "d"])[y])


def test_a_format_1_model_predicts_learns_on_and_exports(tmp_path):
    learner = Learner.load(FORMAT_1 / "model")
    assert (learner.tasks_learned, learner.classes_.tolist()) == (2, ["007", "b", "c"])
    assert_allclose(learner.decision_function(table([0, 1, 2]).iloc[::60, ::-1]), LOGITS, atol=2e-3)
    learner.learn(table([3])).export(tmp_path)
    everything = table([0, 1, 2, 3])
    assert (learner.predict(everything) == everything.label).mean() > 0.95


def test_a_format_1_workdir_resumes_from_mid_task(tmp_path, capsys):
    workdir = shutil.copytree(FORMAT_1 / "workdir", tmp_path / "workdir")
    config = storage.read_json(workdir / "config.json")
    del config["format_version"]
    results = experiment.run(config, workdir, lean=True)
    assert "Resuming at step 40 of task 2." in capsys.readouterr().err
    # The unbroken run's matrix. Another processor rounds otherwise, and so trains otherwise.
    assert_allclose(results["test"]["accuracy_matrix"], [[0.968, 0], [0.853, 0.873]], atol=0.04)


def test_a_workdir_outlives_a_change_of_its_preset(tmp_path, capsys):
    stored = storage.read_json(FORMAT_1 / "workdir" / "config.json")
    del stored["format_version"]
    changes = {"loss.mmd": 123.0, "solver.fresh_codes": True, "wae.latent_size": 5}

    def retuned(**flags):
        recipe = {stored["preset"]: lambda method, num_tasks: changes}
        return apply_overrides(build_config(stored["preset"], flatten(stored), recipe), flags)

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
    assert freeze(results["config"]) == freeze(stored)
    assert experiment.run(retuned(), workdir) == results


def test_a_format_1_config_keeps_the_hash_that_names_its_trials_and_checkpoints():
    stored = storage.read_json(FORMAT_1 / "workdir" / "config.json")
    del stored["format_version"]
    assert storage.digest(identity(freeze(stored))) == "cc026a2f1c676a8b63e11615405675e2"
    faster = freeze(stored | {"train": stored["train"] | {"xla": True}})
    assert storage.digest(identity(faster)) != storage.digest(stored)
