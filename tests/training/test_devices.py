"""No test has a GPU. These show what we do with TensorFlow's and the driver's reports of one."""

import os
import subprocess
import sys
import types

import pytest
import tensorflow as tf
from helpers import ROOT

from pgma_tf import cli, runtime
from pgma_tf.grid import workers
from pgma_tf.training import devices


@pytest.fixture
def gpus(monkeypatch):
    found = ["Card A", "Card B"]
    monkeypatch.setattr(tf.config, "list_physical_devices", lambda kind=None: found)
    monkeypatch.setattr(tf.config.experimental, "get_device_details", lambda d: {"device_name": d})
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")
    return found


@pytest.fixture
def driver(tmp_path, monkeypatch):
    """Returns a function that sets what `nvidia-smi` answers for the GPUs 3 and 5."""

    def answer(third, fifth):
        program = tmp_path / "nvidia-smi"
        cases = f"--id=3) echo {third};; --id=5) echo {fifth};; *) exit 6;;"
        program.write_text(f"#!/bin/sh\ncase $1 in {cases} esac\n")
        program.chmod(0o700)

    monkeypatch.setenv("PATH", str(tmp_path))
    return answer


def test_the_tests_see_no_gpu():
    assert os.environ["CUDA_VISIBLE_DEVICES"] == "-1" and devices.gpus() == []


def test_a_run_names_its_gpu(gpus):
    assert devices.notice() == "Computing on Card A. GPUs that TensorFlow sees: 2."
    assert devices.notice(6).startswith("Computing 6 runs at a time on Card A, Card B.")


def test_many_runs_say_where_they_compute(tmp_path, capsys, jobs_in_process):
    command = ["search", "--config=digits", "--config.method=lda", f"--workdir={tmp_path}"]
    assert cli.main([*command, "--grid=lda.shrinkage=0.1,0.2", "--jobs=2"]) == 0
    assert "Computing 2 runs at a time on the CPU" in capsys.readouterr().err


@pytest.mark.skipif(sys.platform == "win32", reason="The mock driver is a shell script.")
@pytest.mark.parametrize(
    ("free_mib", "cores", "main_gib", "expected"),
    [
        ((24000, 24000), 16, 128, 10),
        ((24000, 9000), 16, 128, 4),
        ((80000, 80000), 16, 128, 16),
        ((80000, 80000), 16, 12, 3),
        ((3000, 3000), 16, 128, 2),
        (("N/A", 80000), 16, 128, 2),
        (None, 16, 128, 2),
    ],
)
def test_runs_share_a_gpu_within_its_memory(
    gpus, driver, monkeypatch, free_mib, cores, main_gib, expected
):
    if free_mib:
        driver(*free_mib)
    memory = types.SimpleNamespace(available=main_gib * 2**30)
    monkeypatch.setattr(workers.psutil, "virtual_memory", lambda: memory)
    monkeypatch.setattr(runtime, "usable_cores", lambda: cores)
    assert workers.default_count() == expected


@pytest.mark.multiprocess
def test_each_process_gets_one_of_the_gpus_in_turn(gpus, monkeypatch):
    made, make = [], workers.Worker
    monkeypatch.setattr(workers, "Worker", lambda *share: made.append(make(*share)) or made[-1])
    jobs = [workers.Work(str(k), os.getpid) for k in range(3)]
    assert not any(failure for _, failure in workers.run_all(jobs, 3))
    seen = [worker.call("device", os.getenv, "CUDA_VISIBLE_DEVICES") for worker in made]
    for worker in made:
        worker.close()
    assert seen == ["3", "5", "3"]


@pytest.mark.parametrize(
    ("has_gpu", "is_command", "variable", "repeats"),
    [
        (True, True, "1", True),
        (True, True, "", True),
        (True, True, "0", False),
        (True, False, "", False),
        (False, True, "", False),
    ],
)
def test_float32_is_exact_and_commands_repeat_on_a_gpu(
    gpus, monkeypatch, has_gpu, is_command, variable, repeats
):
    asked = []
    gpus[:] = gpus * has_gpu
    monkeypatch.setattr(runtime, "_owns_process", is_command)
    monkeypatch.setenv("TF_DETERMINISTIC_OPS", variable)
    monkeypatch.setattr(tf.config.experimental, "enable_op_determinism", lambda: asked.append(1))
    tf.config.experimental.enable_tensor_float_32_execution(True)
    runtime._make_gpus_exact.cache_clear()
    runtime.start_tensorflow()
    assert bool(asked) == repeats
    assert not tf.config.experimental.tensor_float_32_execution_enabled()


@pytest.mark.multiprocess
@pytest.mark.parametrize("method", ["pgma", "plus", "mixture"])
def test_a_whole_run_draws_nothing_that_determinism_refuses(tmp_path, method):
    command = [sys.executable, "launch.py", "--config=digits", f"--config.method={method}"]
    command += ["--config.train.steps_per_task=4"] * (method != "mixture")
    environment = os.environ | {"TF_DETERMINISTIC_OPS": "1"}
    subprocess.run([*command, f"--workdir={tmp_path}"], cwd=ROOT, env=environment, check=True)
    assert (tmp_path / "results.json").exists()


@pytest.mark.multiprocess
def test_importing_the_package_has_gpu_memory_taken_as_needed():
    name = "TF_FORCE_GPU_ALLOW_GROWTH"
    command = [sys.executable, "-c", f"import os, pgma_tf; print(os.environ['{name}'])"]
    without = {key: value for key, value in os.environ.items() if key != name}
    assert subprocess.check_output(command, cwd=ROOT, env=without, text=True) == "true\n"


@pytest.mark.parametrize(
    ("system", "advice"), [("Windows", "WSL2"), ("Linux", "TF_CPP_MAX_VLOG_LEVEL=1")]
)
def test_the_advice_for_an_unused_gpu_suits_the_system(monkeypatch, system, advice):
    monkeypatch.setattr(devices.shutil, "which", lambda name: name)
    monkeypatch.setattr(devices.platform, "system", lambda: system)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    notice = devices.notice()
    assert "could not load a GPU" in notice and advice in notice
    assert ("WSL2" in notice) != ("`gpu`" in notice)
