"""The rehearsal of an outside method, `--debug`, and a method's own measures."""

import bdb
import sys
import traceback

import numpy as np
import pytest
import tensorflow as tf
from helpers import blobs, short_digits, tiny
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.custom_scalar import layout_pb2
from tensorboard.plugins.hparams import metadata

import pgma_tf
from pgma_tf import DivergedError, Learner, UserError, cli, experiment, storage
from pgma_tf.methods.baselines.ncm import NearestClassMean
from pgma_tf.methods.mixture.method import Mixture
from pgma_tf.runs import rehearsal
from pgma_tf.runs.sequence import TaskSequence

SMALL = {"solver.hidden": (8,), "train.steps_per_task": 6}
FLAGS = ["--config=digits", "--config.solver.hidden=(8,)", "--config.train.steps_per_task=6"]


@pytest.fixture(autouse=True)
def _nothing_rehearsed(monkeypatch):
    monkeypatch.setattr(rehearsal, "_passed", set())


def config_of(method, **changes):
    return short_digits(method=f"{__name__}:{method.__name__}", **SMALL | changes)


def logged(workdir, tag):
    events = EventAccumulator(str(workdir / "tensorboard"), {"tensors": 0}).Reload().Tensors(tag)
    return {event.step: tf.make_ndarray(event.tensor_proto) for event in events}


class ListBuffer(pgma_tf.SolverMethod):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.kept = []

    def begin_task(self, task):
        return {"x": tf.constant(self.kept[0][0]), "y": self.kept[0][1]} if self.kept else {}

    def step(self, x, y, bank, step):
        if bank:
            x, y = tf.concat([x, bank["x"]], 0), tf.concat([y, bank["y"]], 0)
        return super().step(x, y, bank, step)

    def end_task(self, task):
        self.kept.append((task.x[:40], task.y[:40]))


class CountsSteps(pgma_tf.SolverMethod):
    """Only a stop within a task loses its state."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.count = tf.Variable(0.0)

    def begin_task(self, task):
        self.count.assign(0.0)
        return {}

    def step(self, x, y, bank, step):
        return super().step(x * self.count.assign_add(1.0), y, bank, step)


class Offset(NearestClassMean):
    """Only its predictions need what it forgets."""

    def end_task(self, task):
        super().end_task(task)
        self.offset = task.x.mean(axis=0)

    def logits(self, x):
        return super().logits(x - self.offset)


class Shared(NearestClassMean):
    sizes = []

    def end_task(self, task):
        self.sizes.append(len(task.y))


@pytest.mark.parametrize(
    ("method", "name"),
    [
        (ListBuffer, "self.kept"),
        (CountsSteps, "self.count"),
        (Offset, "self.offset"),
        (Shared, "Shared.sizes"),
    ],
)
def test_unsaved_state_stops_the_run_at_its_start_by_name(method, name, tmp_path):
    with pytest.raises(UserError, match=f"does not save {name}, so"):
        experiment.run(config_of(method), tmp_path / "run")
    assert not (tmp_path / "run").exists()


class SameMixture(Mixture):
    """It has no variables, but a `state` and a `restore` of its own, and it draws secret noise."""


def test_a_method_that_saves_itself_in_its_own_way_passes(tmp_path):
    x, y = blobs([0, 1, 2, 3], rows=6)
    storage.write_arrays(tmp_path / "few.npz", {"x": x, "y": y})
    config = pgma_tf.get_config("custom")
    config.method, config.data.path = f"{__name__}:SameMixture", str(tmp_path / "few.npz")
    assert experiment.run(config, tmp_path / "run", lean=True)["test"]["average_accuracy"] > 0.9


class Slip(pgma_tf.PGMA):
    def solver_constraints(self, outputs, old):
        return {"logits": old["logit"]}


def test_a_slip_in_replay_code_shows_at_its_line_and_leaves_no_workdir(tmp_path):
    flags = ["--config=digits", f"--config.method={__name__}:Slip", "--debug"]
    with pytest.raises(KeyError, match="rehearsed") as raised:
        cli.main([*flags, f"--workdir={tmp_path / 'run'}"])
    assert traceback.extract_tb(raised.tb)[-1].line == 'return {"logits": old["logit"]}'
    assert not (tmp_path / "run").exists() and not tf.config.functions_run_eagerly()


class Noting(NearestClassMean):
    """It draws from NumPy's global generator, and keeps a note that changes no result."""

    def end_task(self, task):
        super().end_task(task)
        self.note = np.random.random()

    def metrics(self, x, y):
        own = {"note": self.note, "classes": len(set(y)), "undefined": np.nan}
        return own | ({"late": tf.constant(2.0)} if y.max() > 4 else {})


def test_a_rehearsal_changes_no_result_and_metrics_reach_the_results(tmp_path, capsys):
    np.random.seed(0)
    notes = np.random.random(2).tolist()
    np.random.seed(0)
    results = experiment.run(config_of(Noting), tmp_path, lean=True)
    assert "would lack self.note" in capsys.readouterr().err
    expected = {"note": notes, "classes": [5, 10], "undefined": [None, None], "late": [None, 2]}
    assert results["method_metrics"] == expected


@pytest.mark.parametrize("more", [["--seeds=2"], ["--seeds=2", "--debug"]])
def test_many_runs_rehearse_a_class_once(more, tmp_path, capsys, request):
    if "--debug" not in more:
        request.getfixturevalue("jobs_in_process")
    grid = ["search", "--config=digits", "--grid=data.num_tasks=2,5", f"--workdir={tmp_path}"]
    assert cli.main([*grid, f"--config.method={__name__}:Noting", *more]) == 0
    assert capsys.readouterr().err.count("Rehearsing") == 1
    assert len(list(tmp_path.glob("*/results.json"))) == 4


def test_a_comparison_starts_no_run_if_a_rehearsal_fails(tmp_path, capsys):
    methods = f"--methods=ncm,{__name__}:Offset"
    assert cli.main(["--config=digits", methods, f"--workdir={tmp_path / 'runs'}"]) == 2
    assert "self.offset" in capsys.readouterr().err and not (tmp_path / "runs").exists()


class Vector(NearestClassMean):
    def metrics(self, x, y):
        return {"mean": x.mean(axis=0)}


def test_a_metric_that_is_no_number_is_named(tmp_path):
    with pytest.raises(UserError, match=r"'mean' is a ndarray of shape \(64,\)"):
        experiment.run(config_of(Vector), tmp_path)


class Printing(pgma_tf.SolverMethod):
    needs_rehearsal = False

    def step(self, x, y, bank, step):
        print("largest", int(y.numpy().max()))
        return super().step(x, y, bank, step)


def test_debug_takes_every_step_eagerly(tmp_path, capsys):
    flags = [*FLAGS, f"--config.method={__name__}:Printing", f"--workdir={tmp_path}", "--debug"]
    assert cli.main(flags) == 0
    said = capsys.readouterr()
    assert said.out.count("largest 4") == said.out.count("largest 9") == 6
    assert "Rehearsing" not in said.err
    assert cli.main([*flags, "--config.seed=1"]) == 2
    assert "Traceback" in capsys.readouterr().err


class Logging(pgma_tf.SolverMethod):
    settings = {"logging.level": pgma_tf.Setting(3)}

    def penalties(self, step):
        tf.summary.scalar("mine/progress", step.progress)
        return {}

    def end_task(self, task):
        tf.summary.scalar("mine/task", task.index)

    def metrics(self, x, y):
        return {"classes": len(set(y))}


def test_tensorboard_gets_a_methods_summaries_the_texts_and_the_keys_read(tmp_path, monkeypatch):
    monkeypatch.setattr("pgma_tf.training.compiled._LONG_TASK", 1)
    monkeypatch.setattr(Logging, "begin_task", lambda self, task: {"paired": tf.zeros(1)})
    results = experiment.run(config_of(Logging, **{"train.eval_every": 6}), tmp_path)
    assert logged(tmp_path, "mine/progress") == pytest.approx({k + 1: k % 6 / 6 for k in range(12)})
    assert logged(tmp_path, "mine/task") == {6: 0, 12: 1}
    assert b"logging.level = 3" in logged(tmp_path, "config")[0].item()
    accuracy = f"{results['test']['average_accuracy']:.2%}"
    assert accuracy.encode() in logged(tmp_path, "results")[12].item()
    layout = layout_pb2.Layout.FromString(logged(tmp_path, "custom_scalars__config__")[0].item())
    assert ["^by_task/test_"] in [list(c.multiline.tag) for c in layout.category[0].chart]
    events = EventAccumulator(str(tmp_path / "tensorboard")).Reload()
    assert "Validation data" in events.SummaryMetadata("confusion").summary_description

    final = EventAccumulator(str(tmp_path / "tensorboard/final")).Reload()
    (content,) = final.PluginTagToContent("hparams").values()  # No run fixes the columns of all.
    keys = set(metadata.parse_session_start_info_plugin_data(content).hparams)
    assert {"logging.level", "solver.hidden", "features.pixel_max"} <= keys
    assert not keys & {"wae.hidden", "ewc.strength", "features.filters", "data.sheet"}
    assert final.Scalars("final_of_method/classes")[0].value == 10


class LogsNaN(pgma_tf.SolverMethod):
    def step(self, x, y, bank, step):
        return super().step(x, y, bank, step) | {"ratio": step.progress / step.progress}


def test_a_nan_that_is_only_logged_does_not_blame_the_rate():
    with pytest.raises(DivergedError, match=r"'ratio'.*how that term is computed") as raised:
        Learner(tiny(method=f"{__name__}:LogsNaN")).learn(*blobs([0, 1]))
    assert "learning_rate" not in str(raised.value)


def test_each_stages_model_is_kept_and_a_folder_of_the_users_is_left_alone(tmp_path):
    config = pgma_tf.get_config("digits")
    config.method, config.train.keep_stages = "ncm", True
    experiment.run(config, tmp_path / "run", lean=True)
    stages = [Learner.load(tmp_path / f"run/stages/{number}") for number in (1, 2)]
    assert [stage.tasks_learned for stage in stages] == [1, 2]
    (tmp_path / "other/stages").mkdir(parents=True)
    with pytest.raises(UserError, match="stages exists"):
        experiment.run(config, tmp_path / "other")


@pytest.mark.parametrize("more", [[], ["--seeds=1"]])
def test_a_run_continues_under_changed_code_if_told_to(
    more, tmp_path, monkeypatch, capsys, jobs_in_process
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    source = "from pgma_tf.methods.baselines import ncm\nclass M(ncm.NearestClassMean):\n    a = "
    flags = ["--config=digits", "--config.method=edited:M", "--workdir=run", *more]
    finish_stage = TaskSequence._finish_stage

    def stop_after_one(*arguments):
        finish_stage(*arguments)
        raise KeyboardInterrupt

    (tmp_path / "edited.py").write_text(source + "1")
    with monkeypatch.context() as patch:
        patch.setattr(TaskSequence, "_finish_stage", stop_after_one)
        assert cli.main(flags) == 130
    del sys.modules["edited"]
    (tmp_path / "edited.py").write_text(source + "200")
    assert cli.main(flags) != 0
    assert "give --accept_changed_code" in capsys.readouterr().err
    assert cli.main([*flags, "--accept_changed_code"]) == 0
    assert "Resuming at step 0 of task 2" in capsys.readouterr().err
    assert cli.main(flags) == 0  # The run now has the new code's hash.
    del sys.modules["edited"]


def test_the_flags_for_tables_have_a_heading_of_their_own(capsys):
    assert cli.main(["--help"]) == 0
    usual, _, for_tables = capsys.readouterr().out.partition("Flags for reading a table")
    assert "--debug" in usual and "--sheet" not in usual and "--sheet" in for_tables


class ReturnsNothing(pgma_tf.SolverMethod):
    def step(self, x, y, bank, step):
        super().step(x, y, bank, step)


class QuitsAtABreakpoint(pgma_tf.SolverMethod):
    def step(self, x, y, bank, step):
        raise bdb.BdbQuit


def test_a_step_that_returns_no_losses_is_told_what_to_return(tmp_path):
    with pytest.raises(UserError, match="must return a dictionary of the losses"):
        experiment.run(config_of(ReturnsNothing), tmp_path / "run")


def test_quitting_the_debugger_stops_as_ctrl_c_does(tmp_path):
    method = f"--config.method={__name__}:QuitsAtABreakpoint"
    assert cli.main([*FLAGS, method, f"--workdir={tmp_path / 'run'}", "--debug"]) == 130


def test_debugging_a_finished_run_says_why_no_step_is_taken(tmp_path, capsys):
    command = ["--config=digits", "--config.method=ncm", f"--workdir={tmp_path}"]
    assert [cli.main(command), cli.main([*command, "--debug"])] == [0, 0]
    assert capsys.readouterr().err.count("To debug it, use a new workdir") == 1


def test_a_failed_import_inside_a_method_is_named_by_its_line(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "misimported.py").write_text("import pgma_tf\nfrom pgma_tf import Nothing\n")
    with pytest.raises(UserError, match=r"at line 2 of .*misimported\.py"):
        Learner(tiny(method="misimported:M"))
