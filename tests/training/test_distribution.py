"""Several replicas take the steps that one would take."""

import contextlib
import json
import os
import socket
import subprocess
import sys
import time

import numpy as np
import pytest
from helpers import ROOT, assert_same_arrays, launch, launch_command
from replicated import CASES, weights_after_two_tasks

from pgma_tf import Learner, UserError, experiment, get_config
from pgma_tf.config import apply_overrides
from pgma_tf.grid import reproduction
from pgma_tf.training import cluster

SETTINGS = {"train.steps_per_task": 120, "train.checkpoint_seconds": 0.0, "replay.bank_size": 500}
FLAGS = ["--config=digits", *(f"--config.{key}={value}" for key, value in SETTINGS.items())]
WORKERS = "--config.train.distribute=multi_worker"
TIMEOUT = 400


@contextlib.contextmanager
def workers(*commands):
    """Starts the commands as the workers of one cluster on loopback."""
    with contextlib.ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in commands]
        addresses = [f"127.0.0.1:{each.getsockname()[1]}" for each in sockets]
    with contextlib.ExitStack() as stack:
        processes = []
        for index, command in enumerate(commands):
            place = {"cluster": {"worker": addresses}, "task": {"type": "worker", "index": index}}
            environment = os.environ | {"TF_CONFIG": json.dumps(place)}
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
            process = stack.enter_context(subprocess.Popen(command, env=environment, **pipes))
            stack.callback(process.kill)
            processes.append(process)
        yield processes


def finish(*commands, status=0):
    """Returns each worker's output and its messages."""
    with workers(*commands) as processes:
        outputs = [process.communicate(timeout=TIMEOUT) for process in processes]
    assert [process.returncode for process in processes] == [status] * len(commands), outputs
    return outputs


def train(workdir, *flags):
    return launch_command(*FLAGS, WORKERS, f"--workdir={workdir}", *flags)


def replicated(kind, path):
    return [sys.executable, ROOT / "tests" / "replicated.py", kind, path]


@pytest.fixture(scope="module")
def one_replica():
    return weights_after_two_tasks("none")


def assert_matches(path, expected):
    with np.load(path) as found:
        assert set(found) == set(expected) and found["replicas"] == 2
        assert {name.partition("/")[0] for name in found} == {*CASES, "replicas"}
        for name in expected.keys() - {"replicas"}:
            np.testing.assert_allclose(found[name], expected[name], 0, 1e-5, err_msg=name)


@pytest.mark.xdist_group("replicas")
@pytest.mark.multiprocess
def test_two_logical_devices_match_one_replica(one_replica, tmp_path):
    subprocess.run(replicated("mirrored", tmp_path / "a.npz"), check=True, timeout=TIMEOUT)
    assert_matches(tmp_path / "a.npz", one_replica)


@pytest.mark.xdist_group("replicas")
@pytest.mark.multiprocess
def test_two_workers_match_one_replica(one_replica, tmp_path):
    paths = [tmp_path / "a.npz", tmp_path / "b.npz"]
    finish(*(replicated("multi_worker", path) for path in paths))
    for path in paths:
        assert_matches(path, one_replica)


@pytest.mark.multiprocess
def test_only_the_chief_writes_and_a_restart_survives_the_death_of_a_worker(tmp_path):
    (chief, _), (other, _) = finish(train(tmp_path / "whole"), train(tmp_path / "unused"))
    assert "Average accuracy" in chief and not other and not (tmp_path / "unused").exists()
    assert json.loads((tmp_path / "whole/results.json").read_text())["hardware"]["replicas"] == 2

    broken = tmp_path / "broken"
    checkpoint = broken / "checkpoints" / "checkpoint.json"
    with workers(train(broken), train(broken)) as (survivor, victim):
        while victim.poll() is None:
            state = json.loads(checkpoint.read_text()) if checkpoint.exists() else {}
            if state.get("stages") and "snapshot" in state:
                victim.kill()
            time.sleep(0.005)
        _, messages = survivor.communicate(timeout=TIMEOUT)
    assert survivor.returncode == 2 and "Start all of them again" in messages

    for _, messages in finish(train(broken), train(tmp_path / "unused"), status=2):
        assert "do not start from the same point" in messages
    for _, messages in finish(train(broken), train(broken)):
        assert "of task 2." in messages and "step 0 " not in messages
    models = (Learner.load(folder / "model") for folder in (broken, tmp_path / "whole"))
    assert_same_arrays(*(model.method.state() for model in models))


@pytest.mark.process
def test_a_worker_can_prepare_its_data(real_data, tmp_path, monkeypatch):
    real_data("dbpedia_csv")
    monkeypatch.setenv("PGMA_CACHE_DIR", str(tmp_path / "empty"))
    vectors = tmp_path / "vectors.txt"
    vectors.write_text("e 1 0\nt 0 1\na 1 1\no 2 1\ni 1 2\n")
    settings = ["method=adam", "features.tokens=characters", "train.steps_per_task=2"]
    flags = [f"--config.{each}" for each in (*settings, f"features.vectors={vectors}")]
    finish(launch_command("--config=dbpedia", *flags, WORKERS, f"--workdir={tmp_path / 'run'}"))
    assert (tmp_path / "run" / "results.json").exists()


@pytest.mark.parametrize(
    ("roles", "task", "expected"),
    [
        ({"worker": ["a:1", "b:1"]}, ("worker", 0), True),
        ({"worker": ["a:1", "b:1"]}, ("worker", 1), False),
        ({"chief": ["a:1"], "worker": ["b:1"]}, ("worker", 0), False),
        ({"chief": ["a:1"], "worker": ["b:1"]}, ("chief", 0), True),
    ],
)
def test_there_is_one_chief(roles, task, expected, monkeypatch):
    place = {"cluster": roles, "task": {"type": task[0], "index": task[1]}}
    monkeypatch.setenv("TF_CONFIG", json.dumps(place))
    config = apply_overrides(get_config("digits"), {"train.distribute": "multi_worker"})
    assert cluster.is_chief(config) == expected


@pytest.mark.parametrize("text", ["", "{", "[]", '{"cluster": {"worker": []}, "task": {}}'])
def test_a_faulty_tf_config_is_refused_before_anything_is_written(text, tmp_path, monkeypatch):
    monkeypatch.setenv("TF_CONFIG", text)
    config = apply_overrides(get_config("digits"), {"train.distribute": "multi_worker"})
    with pytest.raises(UserError, match="needs the variable TF_CONFIG"):
        experiment.run(config, tmp_path / "run")
    assert not any(tmp_path.iterdir())


@pytest.mark.process
def test_commands_of_one_process_refuse_workers(tmp_path):
    runs = reproduction.select(["mnist-2/pgma"])
    with pytest.raises(UserError, match="--shard"):
        reproduction.plan(runs, 1, {"train.distribute": "multi_worker"}, tmp_path)
    done = launch("learn", f"--model={tmp_path / 'model'}", "--data=none.csv", WORKERS)
    assert done.returncode == 2 and "is for the train command" in done.stderr
