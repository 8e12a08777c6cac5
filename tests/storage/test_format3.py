"""What 38aa4f0 stored must open in every later release. Never make these fixtures again."""

import shutil

import numpy as np
import pytest
from helpers import ROOT, blobs
from numpy.testing import assert_allclose
from test_stored_formats import images, mixed, table

from pgma_tf import Learner, cli, storage

FORMAT_3 = ROOT / "tests" / "format3"
LOGITS = {
    "hidden": [[10.084, -8.929, -2.955], [-7.329, 8.535, -3.953], [-6.479, -6.177, 9.183]],
    "ramps": [[7.034, -7.994, -2.595], [-4.992, 7.089, -1.787], [-4.788, -3.765, 5.16]],
    "linear": [[2.75, -1.153, 2.56], [0.217, 5.562, -1.686], [-1.31, -0.393, 5.876]],
    "quadratic": [[0.502, -0.232, -3.752], [-1.215, -1.361, -3.473], [-13.442, -8.444, -6.544]],
    "patches": [[15.859, -13.527, -10.243], [-6.811, 6.149, -2.504], [-6.145, -8.726, 9.963]],
    "pgma": [[6.114, -3.792, -5.189], [-4.435, 5.437, -4.674], [-2.492, -6.173, 7.573]],
    "ridge": [[9.367, -0.144, -0.341], [0.041, 8.557, 0.298], [-0.166, 0.057, 8.994]],
    "unfilled": [
        [3629.068, -28422.318, 3401.282],
        [-17834.508, 14184.279, -17741.74],
        [3370.84, -28350.469, 3587.661],
    ],
}
SMALL = [
    "--config.solver.hidden=16",
    "--config.solver.learning_rate=0.01",
    "--config.hypernetwork.hidden=8",
    "--config.replay.bank_size=300",
    "--config.train.steps_per_task=150",
]


def far(classes):
    x, y = blobs(classes)
    x[:, 0] += 500 * (y >= 2)
    return x, y


def noisy(classes):
    y = np.repeat(classes, 100)
    return np.random.default_rng(classes).normal(size=(len(y), 40)) + 4 * np.eye(40)[y], y


def spreads(classes):
    y = np.repeat(classes, 150)
    return np.random.default_rng(classes).normal(size=(len(y), 12)) * 2.0 ** y[:, None], y


MAKERS = {
    "hidden": mixed,
    "ramps": far,
    "linear": noisy,
    "quadratic": spreads,
    "patches": images,
    "pgma": blobs,
    "ridge": table,
    "unfilled": lambda classes: mixed(classes).assign(later=np.nan),
}


def examples(name, classes):
    made = MAKERS[name](classes)
    return made if isinstance(made, tuple) else (made, made.label)


@pytest.fixture
def stored(tmp_path, monkeypatch):
    folder = shutil.copytree(FORMAT_3, tmp_path / "format3")
    monkeypatch.chdir(folder)
    return folder


@pytest.mark.parametrize("name", LOGITS)
def test_a_model_predicts_as_it_did_and_learns_on_in_place(stored, name):
    learner = Learner.load(name)
    x, _ = examples(name, [0, 1, 2])
    logits = learner.decision_function(x[:: len(x) // 3])
    assert_allclose(logits, LOGITS[name], rtol=1e-5, atol=2e-3)
    learner.learn(*examples(name, [3])).save(name)
    assert len(list((stored / name).glob("*.npz"))) == 1
    x, y = examples(name, [0, 1, 2, 3])
    assert np.mean(Learner.load(name).predict(x) == y) > (0.6 if name == "quadratic" else 0.9)


def test_a_model_that_was_stopped_in_its_second_task_finishes_it(stored, capsys):
    assert cli.main(["learn", "--model=stopped", "--data=second.csv"]) == 0
    assert "The unfinished task starts again" in capsys.readouterr().err
    everything = table([0, 1, 2])
    assert np.mean(Learner.load("stopped").predict(everything) == everything.label) > 0.95
    assert not (stored / "stopped/.unfinished").exists()


def test_a_workdir_finishes_with_the_command_that_began_it(stored, capsys):
    command = ["--config=custom", "--config.data.path=blobs.npz", "--workdir=workdir", *SMALL]
    assert cli.main([*command, "--config.method=plus"]) == 0
    said = capsys.readouterr().err
    assert "The unfinished task starts again" in said and "Resuming at step 0 of task 2" in said
    assert storage.read_json(stored / "workdir/results.json")["test"]["average_accuracy"] > 0.9


def test_a_model_keeps_its_weights_and_its_ramps_and_goes_on_hiding_its_rows(stored):
    quadratic, ramps = Learner.load("quadratic"), Learner.load("ramps")
    weights = quadratic.learn(*spreads([3])).method.discriminants.weights
    assert_allclose(weights, [0.074, 0, 0.593], atol=1e-3)

    before, (x, y) = ramps.model.features.arrays["extractor/ramps"], far([3])
    x[:, 1] += 900
    ramps.learn(x, y).learn(x[:1] - 3, [4])
    assert len(before) == 2 and (ramps.model.features.arrays["extractor/ramps"] == before).all()
    gap = ramps.method.summary.centres[-1] - ramps.extract(x[:1] - 3)[0]
    assert np.abs(gap).max() > 0.05 and not ramps.method.keeps()


def test_a_finished_run_and_a_search_are_not_run_again(stored, capsys):
    before = (stored / "finished/results.json").read_bytes()
    assert cli.main(["--config=digits", "--config.method=ncm", "--workdir=finished"]) == 0
    assert (stored / "finished/results.json").read_bytes() == before
    flags = ["--config=digits", "--config.method=ridge", "--grid=ridge.width=16,32"]
    assert cli.main(["search", "--workdir=search", *flags]) == 0
    assert "2 finished, 0 to go" in capsys.readouterr().out


def test_a_ridge_model_keeps_its_units(stored, capsys):
    assert Learner.load("ridge").config.ridge.units == "fourier"
    command = ["learn", "--model=ridge", "--data=second.csv", "--config.ridge.units=relu"]
    assert cli.main(command) == 2
    assert "ridge.units: 'fourier' there, 'relu' now" in capsys.readouterr().err
