"""Methods, data and features from a project outside the checkout."""

import copy
import json
import os
import re
import runpy
import subprocess
import sys

import numpy as np
import pytest
from helpers import (
    ROOT,
    blobs,
    commands,
    python_blocks,
    stopped_in_the_second_task,
    tiny,
)

import pgma_tf
from pgma_tf import Learner, Setting, UserError, cli, experiment, get_config, storage
from pgma_tf.config import apply_overrides, flatten, resolve

*PIECES, LOADING = python_blocks("docs/extending.md")
VARIANT, LISTING, SEARCH, DEBUG, RUN = commands("docs/extending.md")
METHOD = "my_project:WeightDecay"


@pytest.fixture
def project(tmp_path, monkeypatch):
    (tmp_path / "my_project.py").write_text("\n".join(PIECES))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield tmp_path
    sys.modules.pop("my_project", None)


def test_the_pages_run_is_stopped_resumed_and_loaded(project, capsys):
    flags = [*RUN, "--config.decay.strength=0.003", "--config.train.checkpoint_seconds=0"]
    flags.append("--config.train.steps_per_task=100")
    with stopped_in_the_second_task():
        assert cli.main(flags) == 130
    assert cli.main([*flags, "--config.decay.strength=1"]) == 2
    assert "decay.strength: 0.003 there, 1.0 now" in capsys.readouterr().err
    assert cli.main(flags) == 0
    assert "Resuming at step" in capsys.readouterr().err
    assert cli.main([*flags, "--workdir=unbroken"]) == 0
    resumed, unbroken = (
        storage.read_json(project / name / "results.json") for name in ("runs/mine", "unbroken")
    )
    assert resumed["test"] == unbroken["test"] and resumed["test"]["last_task_accuracy"] > 0.9
    events = b"".join(path.read_bytes() for path in project.glob("unbroken/tensorboard/events*"))
    assert b"decay.strength" in events and b"loss/decay" in events

    names = {"pgma_tf": pgma_tf}
    exec(LOADING, names)
    learner = names["learner"]
    assert (learner.config.decay.strength, learner.method.inputs.width) == (0.003, 16)


@pytest.mark.usefixtures("jobs_either_way")
def test_a_declared_setting_is_listed_and_searched(project, capsys):
    assert cli.main(LISTING) == 0
    assert "decay.strength = 0.0001" in capsys.readouterr().out
    assert cli.main([*SEARCH, "--config.train.steps_per_task=20"]) == 0
    trials = storage.read_json(project / "runs/search/search.json")["trials"]
    assert sorted(trial["settings"]["decay.strength"] for trial in trials) == [0, 0.01]


def test_a_class_brings_its_settings_and_gets_its_parents_tuned_ones(project):
    config, adam = get_config("shuffled_mnist"), get_config("shuffled_mnist")
    assert "decay" not in resolve(config)
    config.method, adam.method = METHOD, "adam"
    assert (
        resolve(config).solver
        == resolve(adam).solver
        != resolve(get_config("shuffled_mnist")).solver
    )
    other = copy.deepcopy(config)
    other.decay.strength = 2.0
    assert config.decay.strength == "auto"
    assert (resolve(other).decay.strength, resolve(config).decay.strength) == (2.0, 1e-4)
    config.method = other.method = "adam"
    assert "decay.strength" not in flatten(resolve(config))
    with pytest.raises(UserError, match=r"Unknown config key 'decay\.strength'"):
        resolve(other)


class Listing(pgma_tf.Extractor):
    settings = ("pixel_max",)


class Clashing(pgma_tf.SolverMethod):
    settings = {"solver.keep": Setting(0.5)}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"method": METHOD, "decay.strength": "-1"}, "cannot be negative"),
        ({"decay.strength": "much", "method": METHOD}, "must be a number"),
        ({"method": METHOD, "decay.strenght": "1"}, r"Did you mean 'decay\.strength'"),
        ({"method": METHOD, "loss.mmd": "1"}, "no effect on .*add it to the `reads`"),
        ({"method": "my_project:Nope"}, "Cannot import.*has no attribute 'Nope'"),
        ({"method": "absent_project:A"}, "No module named 'absent_project'"),
        ({"method": "my_project.py:A:B"}, "must be module:Name"),
        ({"method": "my_project:load"}, r"not a subclass of pgma_tf\.Method"),
        ({"features.kind": METHOD}, r"not a subclass of pgma_tf\.Extractor"),
        ({"method": f"{__name__}:Clashing"}, "a section of its own"),
        ({"features.kind": f"{__name__}:Listing"}, "Ours go into `reads`"),
        ({"data.name": "builtins:len"}, r"to a pgma_tf\.Dataset"),
    ],
)
def test_mistakes_are_named(project, settings, message):
    with pytest.raises(UserError, match=message):
        experiment.run(apply_overrides(get_config("custom"), settings), "run")


@pytest.mark.parametrize("place", ["method", "kind", "description"])
def test_a_stored_name_is_not_imported_unless_it_is_allowed(project, place, capsys):
    (project / "stranger.py").write_text("open('imported', 'w').close()")
    Learner(tiny(method="lda")).learn(*blobs([0, 1])).save("model")
    content = json.loads((project / "model/model.json").read_text())
    holder = {"method": content["config"], "kind": content["config"]["features"]}
    holder.get(place, content["features"])["method" if place == "method" else "kind"] = "stranger:A"
    (project / "model/model.json").write_text(json.dumps(content))
    with pytest.raises(UserError, match="--allow=stranger"):
        Learner.load("model", allow=["strange", "stranger.part"])
    for command in ("learn", "evaluate", "predict --output=o.csv", "export --output=o"):
        data = [] if "export" in command else ["--data=a.csv"]
        assert cli.main([*command.split(), "--model=model", *data]) == 2
        assert "needs the Python module stranger" in capsys.readouterr().err
    assert not (project / "imported").exists()


def test_a_workdir_does_not_hand_its_extractor_to_a_preset(project):
    (project / "stranger.py").write_text("open('imported', 'w').close()")
    config = apply_overrides(get_config("digits"), {"method": "lda", "lda.frequencies": 10})
    results = experiment.run(config, "run", lean=True)
    results["config"]["features"]["kind"] = "stranger:A"
    storage.write_json(project / "run/results.json", results)
    with pytest.raises(UserError, match=r"features\.kind: 'stranger:A' there"):
        experiment.run(config, "run")
    assert not (project / "imported").exists()


def test_the_learn_command_takes_a_method_by_name_or_by_allow(project, capsys):
    for name, classes in {"a": [0, 1], "b": [2], "c": [3]}.items():
        storage.write_arrays(project / f"{name}.npz", dict(zip("xy", blobs(classes), strict=True)))
    learn = ["learn", "--model=model", "--config.train.steps_per_task=4"]
    named = [f"--config.method={METHOD}", "--config.decay.strength=0.5"]
    assert cli.main([*learn, "--data=a.npz", *named]) == 0
    assert cli.main([*learn, "--data=b.npz", *named]) == 0
    assert cli.main([*learn, "--data=c.npz", "--allow=my_project"]) == 0
    assert cli.main(["evaluate", "--model=model", "--data=c.npz", "--allow=my_project"]) == 0
    assert Learner.load("model", allow="my_project").config.decay.strength == 0.5


@pytest.mark.multiprocess
def test_the_example_runs_and_leaves_its_host_alone(tmp_path):
    example = ROOT / "examples" / "anchor.py"
    script = (
        "import os, sys, pgma_tf, tensorflow as tf; level = tf.get_logger().level\n"
        f"exec(open({str(example)!r}).read())\n"
        "assert tf.get_logger().level == level\n"
        "assert not tf.config.threading.get_intra_op_parallelism_threads()\n"
        "assert 'TF_NUM_INTRAOP_THREADS' not in os.environ\n"
        "assert os.environ.get('TF_CPP_MIN_LOG_LEVEL') != '3'"
    )
    plain = {name: value for name, value in os.environ.items() if not name.startswith("TF_")}
    command = [sys.executable, "-c", script, tmp_path]
    said = subprocess.check_output(command, cwd=ROOT, env=plain, text=True)
    assert "is best" in said and "Strength 0.0" not in said


def test_the_pages_replay_method_is_debugged_and_measured(project):
    short = ["--config.solver.hidden=(32,)", "--config.solver.learning_rate=0.02"]
    assert cli.main([*DEBUG, *short, "--config.train.steps_per_task=80", "--workdir=run"]) == 0
    results = storage.read_json(project / "run/results.json")
    assert results["examples_kept"] == 40 and results["test"]["accuracy_matrix"][1][0] > 0.5
    assert [0.5 < value < 1 for value in results["method_metrics"]["confidence"]] == [True, True]
    assert (project / "run/stages/2/model.json").exists()


def test_the_pages_vae_uses_no_private_name_and_learns_the_digits(project):
    assert not re.search(r"\._[a-z]", PIECES[0])
    assert cli.main([*VARIANT, "--workdir=vae"]) == 0
    assert storage.read_json(project / "vae/results.json")["test"]["average_accuracy"] > 0.9
    events = b"".join(path.read_bytes() for path in project.glob("vae/tensorboard/events*"))
    assert b"loss/kl" in events and b"loss/mmd" not in events


def test_the_example_of_the_batch_fault_deals_out_weights_as_the_authors_code_does():
    example = runpy.run_path(str(ROOT / "examples/batch_fault.py"))
    p = np.random.default_rng(0).random((16 + 5, 24, 3), np.float32)
    dealt = example["AcrossTheBatch"](lambda z, dropout: {"layer": z}, 16)(p)["layer"].numpy()
    for batch in (slice(0, 16), slice(16, None)):
        joined = np.concatenate(np.split(p[batch], 8, axis=1), axis=0)
        np.testing.assert_array_equal(dealt[batch], joined.reshape(-1, 24, 3))
