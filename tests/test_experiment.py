"""Whole runs on the digits."""

import copy
import json
import shutil
import signal
import subprocess
import time

import numpy as np
import pytest
import sklearn.metrics
from helpers import (
    assert_same_arrays,
    blobs,
    launch,
    launch_command,
    short_digits,
    tiny,
)
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from pgma_tf import Learner, UserError, datasets, experiment, resolve
from pgma_tf.core import Model
from pgma_tf.data.dataset import Dataset, Examples
from pgma_tf.reporting.terminal import summary
from pgma_tf.runs.workdir import Workdir
from pgma_tf.training import compiled

ORDER = (9, 3, 0, 1, 2, 4, 5, 6, 7, 8)


def config(**changes):
    return short_digits(data__class_order=ORDER, **changes)


def measured(results):
    return {key: results[key] for key in ("test", "validation", "curves")}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    workdir = tmp_path_factory.mktemp("run")
    return workdir, experiment.run(config(), workdir)


@pytest.mark.process
def test_the_readme_command_learns_the_digits_quietly(tmp_path):
    done = launch("--config=digits", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    (workdir,) = (tmp_path / "runs").iterdir()
    assert json.loads((workdir / "results.json").read_text())["test"]["average_accuracy"] >= 0.9
    assert "after task 2" in done.stdout and workdir.name in done.stdout
    assert [line.split()[0] for line in done.stderr.splitlines()] == [
        "Workdir:",
        "Computing",
        "Task",
        "Task",
    ]


def test_results_hold_the_documented_fields(run):
    workdir, results = run
    stored = json.loads((workdir / "results.json").read_text())
    assert stored.pop("checksum") and results == stored
    assert results["format_version"] == 4
    assert results["config"]["preset"] == "compact"
    assert results["data"]["copy"] == "scikit-learn"
    assert set(results["seconds"]) == {"train", "per_epoch", "test", "total"}
    assert results["bytes_kept_between_tasks"] == 4 * results["parameters"]["total"]
    assert results["curves"]["steps"] == list(range(12, 121, 12))
    assert results["curves"]["test"][1][:5] == [None] * 5
    assert {"versions", "commit", "hardware"} <= set(results)
    assert Image.open(workdir / "curves.png").width > 500


def test_the_saved_model_gives_the_matrix_with_the_original_labels(run):
    workdir, results = run
    test = datasets.load_dataset(config().data).test
    right = Learner.load(workdir / "model").predict(test.x) == test.y
    assert results["tasks"] == [list(ORDER[:5]), list(ORDER[5:])]
    by_task = [right[np.isin(test.y, classes)].mean() for classes in results["tasks"]]
    assert by_task == pytest.approx(results["test"]["accuracy_matrix"][-1])


def test_the_confusions_and_the_accuracy_given_the_task_are_the_saved_models(run):
    workdir, results = run
    test = datasets.load_dataset(config().data).test
    logits = Learner.load(workdir / "model").decision_function(test.x)
    expected = sklearn.metrics.confusion_matrix(test.y, logits.argmax(axis=1))
    assert results["test"]["confusion_matrix"] == expected.tolist()
    is_first = np.isin(test.y, ORDER[:5])
    allowed = np.isin(range(10), ORDER[:5]) == is_first[:, None]
    right = np.where(allowed, logits, -np.inf).argmax(axis=1) == test.y
    given = (right[is_first].mean() + right[~is_first].mean()) / 2
    assert results["test"]["task_incremental_accuracy"] == pytest.approx(given)
    counts = np.array(results["test"]["confusion_matrix"])
    assert results["test"]["final_accuracy"] == pytest.approx(counts.trace() / counts.sum())
    assert Image.open(workdir / "confusion.png").width > 400


def test_tensorboard_has_every_part(run):
    folder = run[0] / "tensorboard"
    events = EventAccumulator(str(folder), size_guidance={"tensors": 0}).Reload()
    terms = ["reconstruction", "mmd", "eq8", "eq9", "encoder", "cross_entropy", "hidden", "logits"]
    expected = {f"loss/{term}" for term in terms} | {"replayed", "reconstructed", "confusion"}
    expected |= {"replay_share/task_2", "generated_weights/values", "generated_weights/spread"}
    expected |= {"forgetting/validation", "forgetting/test"}
    assert expected <= set(events.Tags()["tensors"])
    final = EventAccumulator(str(folder / "final")).Reload()
    assert "final/test_forgetting" in final.Tags()["scalars"]
    assert "_hparams_/session_start_info" in final.PluginTagToContent("hparams")
    assert [event.step for event in events.Tensors("by_task/test_2")] == [
        72,
        84,
        96,
        108,
        120,
    ]
    shown = sorted(tag for tag in events.Tags()["tensors"] if not tag.startswith("_"))
    assert shown[:2] == ["accuracy/test", "accuracy/validation"]  # TensorBoard opens on these.
    codes = np.loadtxt(folder / "codes.tsv")
    assert codes.shape == (len((folder / "labels.tsv").read_text().splitlines()) - 1, 12)
    assert len(np.loadtxt(folder / "generated_weights.tsv")) == len(codes)


def test_tensorboard_changes_no_result(run, tmp_path):
    assert experiment.run(config(), tmp_path, lean=True)["test"] == run[1]["test"]


def test_the_summary_shows_the_published_figure_where_there_is_one(run):
    results = run[1]
    assert "Published" not in summary(results)
    as_cifar = results | {"data": results["data"] | {"name": "cifar10"}}
    assert "69.51% (Hu et al., 2019, on other data" in summary(as_cifar)
    shuffled = resolve(short_digits(data__scenario="shuffled")).to_dict()
    assert "Published" not in summary(as_cifar | {"config": shuffled})


def test_evaluating_and_logging_more_often_changes_no_weight(run, tmp_path):
    experiment.run(config(train__eval_every=7, train__steps_per_call=3), tmp_path)
    states = (Learner.load(folder / "model").method.state() for folder in (tmp_path, run[0]))
    assert_same_arrays(*states)


@pytest.mark.parametrize("changes", [{}, {"method": "plus"}])
def test_steps_in_pairs_change_no_weight(changes, monkeypatch):
    states = []
    first = Learner(tiny(train__eval_every=27, **changes), classes=range(4)).learn(*blobs([0, 1]))
    for long_task in (1, 1000):  # Only a task with replay takes its steps in pairs.
        monkeypatch.setattr(compiled, "_LONG_TASK", long_task)
        states.append(copy.deepcopy(first).learn(*blobs([2, 3])).method.state())
    assert_same_arrays(*states)


def test_another_seed_gives_another_matrix(run, tmp_path):
    assert experiment.run(config(seed=1), tmp_path, lean=True)["test"] != run[1]["test"]


@pytest.mark.multiprocess
def test_a_killed_and_moved_run_ends_as_an_unbroken_one_in_another_process(tmp_path):
    settings = {"train.steps_per_task": 300, "train.checkpoint_seconds": 0.0}
    flags = ["--config=digits", *(f"--config.{key}={value}" for key, value in settings.items())]
    checkpoint = tmp_path / "a" / "checkpoints" / "checkpoint.json"
    with subprocess.Popen(launch_command(*flags, f"--workdir={tmp_path / 'a'}")) as process:
        while process.poll() is None:
            state = json.loads(checkpoint.read_text()) if checkpoint.exists() else {}
            if state.get("stages") and "snapshot" in state:
                process.send_signal(signal.SIGKILL)
            time.sleep(0.005)
    moved = (tmp_path / "a").rename(tmp_path / "b")
    shutil.rmtree(moved / "tensorboard")
    resumed = launch(*flags, f"--workdir={moved}")
    assert "of task 2." in resumed.stderr and "step 0 " not in resumed.stderr

    same = short_digits(train__steps_per_task=300, replay__bank_size=20000)
    unbroken = experiment.run(same, tmp_path / "c")
    assert measured(json.loads((moved / "results.json").read_text())) == measured(unbroken)
    assert_same_arrays(*(Learner.load(tmp_path / n / "model").method.state() for n in "bc"))


def test_a_stop_between_checkpoint_and_model_loses_only_that_task(run, tmp_path, monkeypatch):
    save = Model.save

    def save_once(model, path):
        if model.tasks_learned == 2:
            raise KeyboardInterrupt
        save(model, path)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Model, "save", save_once)
        experiment.run(config(), tmp_path)
    assert measured(experiment.run(config(), tmp_path)) == measured(run[1])


def test_a_finished_run_is_not_repeated_and_another_config_is_refused(run):
    assert experiment.run(config(), run[0]) == run[1]
    with pytest.raises(UserError, match="seed: 0 there, 3 now"):
        experiment.run(config(seed=3), run[0])
    with pytest.raises(UserError, match="seed: 0 there, 3 now"):
        experiment.run(config(seed=3).to_dict(), run[0])


def test_a_second_writer_is_refused(tmp_path):
    with Workdir(tmp_path).claim(resolve(config())), pytest.raises(UserError, match="Another run"):
        experiment.run(config(), tmp_path)


def load_toy(data):
    splits = [Examples(*blobs([0, 1, 2, 3], seed=seed)) for seed in range(3)]
    return Dataset(*splits, tuple("abcd"), {})


@pytest.mark.parametrize("method", ["adam", "pgma", "gr", "lda", "joint"])
def test_on_separable_tasks_only_plain_adam_forgets(method, tmp_path, monkeypatch):
    monkeypatch.setitem(datasets.LOADERS, "toy", f"{__name__}:load_toy")
    toy = tiny(method=method, data__name="toy", train__steps_per_task=300)
    test = experiment.run(toy, tmp_path)["test"]
    assert test["last_task_accuracy"] > 0.95
    if method == "adam":
        assert test["forgetting"] > 0.4 and test["backward_transfer"] == -test["forgetting"]
    else:
        assert test["average_accuracy"] > 0.95


def test_a_run_that_failed_before_learning_does_not_hold_its_workdir(tmp_path):
    with pytest.raises(UserError, match="conv needs images"):
        experiment.run(config(wae__kind="conv", features__kind="numbers"), tmp_path)
    assert experiment.run(config(method="lda"), tmp_path)["config"]["method"] == "lda"
