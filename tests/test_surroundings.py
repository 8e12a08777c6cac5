"""What a user's program or machine brings: NumPy's types, forks and Keras' settings."""

import ast
import logging
import multiprocessing
import pickle
import sys
import zipfile

import keras
import numpy as np
import pytest
from helpers import ROOT, blobs, short_digits, tiny
from numpy.testing import assert_array_equal
from packaging.requirements import Requirement
from sklearn.model_selection import cross_val_score
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator
from tensorboard.plugins.hparams import metadata

from pgma_tf import ContinualClassifier, Learner, UserError, experiment, get_config
from pgma_tf.config import resolve
from pgma_tf.reporting.tensorboard import Board

X, Y = blobs([0, 1])


def test_numpys_scalars_act_as_pythons():
    plain, numpys = get_config("digits"), get_config("digits")
    order = np.random.default_rng(0).permutation(10)
    plain.seed, plain.data.class_order, plain.loss.mmd = 3, order.tolist(), 0.5
    numpys.seed, numpys.data.class_order, numpys.loss.mmd = np.int64(3), order, np.float32(0.5)
    plain.solver.hidden, numpys.solver.hidden = (9, 9), (np.int32(9), np.uint8(9))
    assert repr(resolve(numpys).to_dict()) == repr(resolve(plain).to_dict())
    fitted = (ContinualClassifier("ridge", {"ridge.width": t(64)}, t(3)) for t in (int, np.int64))
    assert_array_equal(*(model.fit(X, Y).predict_proba(X) for model in fitted))


def test_the_estimators_notice_names_the_label(capsys):
    ContinualClassifier("lda").fit(X[57:], Y[57:] + 7)
    assert "teach a class poorly: 7." in capsys.readouterr().err


def test_many_models_bring_no_warning_of_retracing(caplog):
    logger = logging.getLogger("tensorflow")
    logger.addHandler(caplog.handler)
    with caplog.at_level(logging.WARNING, "tensorflow"):
        cross_val_score(ContinualClassifier("adam", {"train.steps_per_task": 1}), X, Y, cv=7)
    logger.removeHandler(caplog.handler)
    assert "retracing" not in caplog.text


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.skipif(sys.platform != "linux", reason="forks")
@pytest.mark.process
def test_a_forked_child_gets_an_error_and_no_hang():
    model = ContinualClassifier("lda").fit(X, Y)
    packed, (ours, theirs) = pickle.dumps(model), multiprocessing.Pipe()

    def child():
        for call in (model.score, pickle.loads(packed).score, ContinualClassifier("lda").fit):
            try:
                call(X, Y)
            except UserError as error:
                theirs.send(str(error))

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    said = [ours.recv() for _ in range(3) if ours.poll(30)]
    process.kill()
    assert len(said) == 3 and all("spawn" in message for message in said)


@pytest.mark.parametrize(("name", "value"), [("floatx", "float64"), ("dtype_policy", "float16")])
def test_another_type_in_keras_is_named(name, value):
    change = getattr(keras.config, f"set_{name}")
    keras.config.dtype_policy()  # It would otherwise follow `floatx` for good.
    change(value)
    try:
        with pytest.raises(UserError, match="computes in float32"):
            Learner(tiny()).learn(X, Y)
    finally:
        change("float32")


def test_a_model_that_does_not_open_names_the_true_cause(tmp_path, monkeypatch):
    class Doubling(keras.Layer):
        def call(self, x):
            return 2 * x

    with keras.saving.custom_object_scope({"Doubling": Doubling}):
        backbone = keras.Sequential([keras.Input((6,)), Doubling()])
        Learner(tiny(method="lda"), backbone=backbone).learn(X, Y).save(tmp_path)
    with pytest.raises(UserError, match=r"^backbone.keras needs 'Doubling'"):
        Learner.load(tmp_path)
    for error, message in (
        (MemoryError, "too little free memory"),
        (PermissionError, "permission"),
    ):

        def fail(*_, error=error):
            raise error

        monkeypatch.setattr(zipfile, "ZipFile", fail)
        with pytest.raises(UserError, match=message):
            Learner.load(tmp_path)


def events(folder):
    return EventAccumulator(str(folder), tensor_size_guidance={"scalars": 0}).Reload()


def test_tensorboard_shows_each_step_once_after_a_resume(tmp_path, monkeypatch):
    config, losses = short_digits(method="adam", train__steps_per_call=10), Board.losses

    def stopping(board, step, values):
        losses(board, step, values)
        board.flush()
        if step == 96:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Board, "losses", stopping)
        experiment.run(config, tmp_path)
    experiment.run(config, tmp_path)
    steps = [event.step for event in events(tmp_path / "tensorboard").Tensors("loss/cross_entropy")]
    assert steps == sorted(set(steps)) and {10, 60, 96, 120} <= set(steps)


def test_runs_in_folders_of_one_name_get_a_row_each(tmp_path, capsys):
    names = set()
    for workdir in (tmp_path / "a/lda/seed0", tmp_path / "b/lda/seed0"):
        experiment.run(short_digits(method="lda", lda__frequencies=0), workdir)
        content = events(workdir / "tensorboard/final").PluginTagToContent("hparams")
        info = metadata.parse_session_start_info_plugin_data(
            content[metadata.SESSION_START_INFO_TAG]
        )
        names.add(info.group_name)
    assert len(names) == 2 and "Computing on " in capsys.readouterr().err


@pytest.mark.parametrize(
    ("platform", "package", "version", "allowed"),
    [
        ("linux", "numpy", "2.6.0", False),
        ("linux", "numpy", "2.1.3", True),
        ("linux", "tensorflow", "2.21.0", True),
        ("darwin", "tensorflow", "2.21.0", False),
        ("darwin", "tensorflow", "2.22.1", True),
    ],
)
def test_versions_that_are_known_to_fail_are_not_installed(platform, package, version, allowed):
    call = ast.parse((ROOT / "setup.py").read_text()).body[-1].value
    listed = next(each.value for each in call.keywords if each.arg == "install_requires")
    bounds = [
        requirement.specifier
        for requirement in map(Requirement, ast.literal_eval(listed))
        if requirement.name == package
        and (not requirement.marker or requirement.marker.evaluate({"sys_platform": platform}))
    ]
    assert all(version in bound for bound in bounds) == allowed
