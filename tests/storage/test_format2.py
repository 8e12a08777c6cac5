"""What bc273ce stored must open in every later release. Never make these fixtures again."""

import copy
import shutil
import sys

import numpy as np
import pytest
from helpers import ROOT, blobs
from numpy.testing import assert_allclose
from test_stored_formats import images, mixed, table

from pgma_tf import Learner, cli, experiment, get_config, storage
from pgma_tf.grid import groups
from pgma_tf.grid.search import Search

FORMAT_2 = ROOT / "tests" / "format2"
LOGITS = {
    "plus": [[9.616, -9.324, -5.773], [-8.994, 6.462, -1.672], [-4.143, -1.788, 6.17]],
    "pgma": [[10.237, -7.643, -10.651], [-7.399, 6.188, -8.244], [-7.333, -4.436, 4.738]],
    "first_layer": [[5.448, -2.443, -5.844], [-6.691, 2.55, -4.056], [-4.306, -0.993, 3.537]],
    "warped": [[10.569, -9.471, 5.914], [-4.7, 5.827, 0.899], [-4.001, 1.447, 4.266]],
    "balanced": [[9.382, -0.15, -0.348], [0.028, 8.581, 0.285], [-0.164, 0.056, 8.994]],
    "lwf": [[2.884, -3.386, -1.885], [-3.885, -0.256, -0.582], [-4.383, -0.523, 0.033]],
    "extractor": [
        [42.826, -104.462, -182.464],
        [-88.007, 26.371, -20.987],
        [-108.98, 47.344, 106.083],
    ],
}
MAKERS = {"plus": mixed, "balanced": table, "warped": images}


@pytest.fixture
def stored(tmp_path, monkeypatch):
    """Works in a copy of the fixtures, from which their outside code can be imported."""
    folder = shutil.copytree(FORMAT_2, tmp_path / "format2")
    monkeypatch.chdir(folder)
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    yield folder
    sys.modules.pop("outside", None)


def examples(name, classes):
    made = MAKERS.get(name, blobs)(classes)
    return made if isinstance(made, tuple) else (made, made.label)


@pytest.mark.parametrize("name", LOGITS)
def test_a_model_predicts_as_it_did_and_learns_on_in_place(stored, name):
    learner = Learner.load(name, allow=["outside"])
    x, _ = examples(name, [0, 1, 2])
    assert_allclose(learner.decision_function(x[:: len(x) // 3]), LOGITS[name], atol=2e-3)
    learner.learn(*examples(name, [3])).save(name)
    assert len(list((stored / name).glob("*.npz"))) == 1
    x, y = examples(name, [3] if name == "lwf" else [0, 1, 2, 3])  # LwF forgets.
    assert np.mean(Learner.load(name, allow=["outside"]).predict(x) == y) > 0.9


def test_a_workdir_resumes_with_the_command_that_began_it(stored, capsys):
    settings = {
        "solver.hidden": 16,
        "hypernetwork.hidden": 8,
        "wae.hidden": 16,
        "wae.latent_size": 4,
        "replay.bank_size": 200,
        "train.steps_per_task": 60,
    }
    flags = [f"--config.{key}={value}" for key, value in settings.items()]
    assert cli.main(["--config=digits:plus", "--workdir=workdir", *flags]) == 0
    assert "Resuming at step 36 of task 2." in capsys.readouterr().err
    matrix = storage.read_json(stored / "workdir/results.json")["test"]["accuracy_matrix"]
    assert_allclose(matrix, [[0.726, 0], [0.842, 0.360]], atol=0.02)  # The unbroken run's.


def test_a_workdir_opens_without_its_old_hash_of_outside_code(stored):
    command = ["--config=digits", "--config.method=lda", "--workdir=finished"]
    before = (stored / "finished/results.json").read_bytes()
    assert cli.main([*command, "--config.features.kind=outside:Halved"]) == 0
    assert (stored / "finished/results.json").read_bytes() == before


def test_compare_still_parts_old_runs_whose_code_differed(stored):
    (run,) = groups.find_runs([stored / "finished"])
    other = copy.deepcopy(run)
    other["config"]["seed"] += 1
    assert len(groups.group([run, other])) == 1
    other["data"]["sources"] = dict.fromkeys(run["data"]["sources"], "0" * 32)
    assert len(groups.group([run, other])) == 2


def test_a_search_runs_no_finished_trial_again(stored, capsys):
    flags = ["--config=digits", "--config.method=ridge", "--grid=ridge.width=16,32"]
    assert cli.main(["search", "--workdir=search", *flags]) == 0
    assert "2 finished, 0 to go" in capsys.readouterr().out


def test_a_run_whose_settings_followed_the_data_opens_but_is_no_present_trial(stored, capsys):
    config = get_config("custom:plus")
    config.data.path = "blobs.npz"
    config.train.steps_per_task = 20
    config.train.eval_every = 10**9
    for folder in stored.glob("custom_search/*/"):
        results = storage.read_json(folder / "results.json")
        config.loss.mmd = results["config"]["loss"]["mmd"]
        assert "wae.latent_size" in results["from_data"]
        assert experiment.run(config, folder) == results
        assert "plus.hide_rows: False there, True now" in capsys.readouterr().err
    search = Search(config, [{"loss.mmd": 1.0}], 1, stored / "custom_search")
    assert not search.jobs[0].workdir.exists()
