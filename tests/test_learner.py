"""`pgma_tf.Learner`, as a user calls it."""

import copy
import errno
import json
import weakref

import numpy as np
import pytest
from helpers import assert_same_arrays, blobs, tiny
from numpy.testing import assert_allclose, assert_array_equal

import pgma_tf
from pgma_tf import DivergedError, Learner, UserError
from pgma_tf.config.plugins import METHODS
from pgma_tf.training.chunks import CHUNK

FIRST, SECOND = blobs([0, 1]), blobs([2, 3])
TEST = blobs([0, 1, 2, 3], seed=1)


def accuracy(learner, classes):
    x, y = blobs(classes, seed=1)
    return np.mean(learner.predict(x) == y)


@pytest.fixture(scope="module")
def trained():
    return Learner(tiny(train__steps_per_task=200)).learn(*FIRST).learn(*SECOND)


@pytest.fixture
def saved(trained, tmp_path):
    trained.save(tmp_path / "model")
    return tmp_path / "model"


def test_pgma_keeps_the_first_task(trained):
    assert min(accuracy(trained, [0, 1]), accuracy(trained, [2, 3])) > 0.95


@pytest.mark.parametrize("shares", [(0, 0, 1), (1, 1, 0)])
def test_a_layer_may_be_generated_whole(shares):
    learner = Learner(tiny(solver__generated=shares)).learn(*FIRST).learn(*SECOND)
    assert accuracy(learner, [0, 1, 2, 3]) > 0.8


def test_an_example_gets_the_same_logits_in_any_batch(trained):
    x, y = TEST
    mixed = trained.decision_function(x)
    assert_allclose(trained.decision_function(x[y < 2]), mixed[y < 2], atol=1e-5)
    for row in (0, 100, 239):
        assert_allclose(trained.decision_function(x[[row]])[0], mixed[row], atol=1e-5)


def test_every_example_is_predicted_once(trained):
    rows = np.arange(2 * CHUNK + 7) % len(TEST[1])
    assert_array_equal(trained.predict(TEST[0][rows]), trained.predict(TEST[0])[rows])
    assert trained.predict(TEST[0][:0]).shape == (0,)


def test_probabilities_follow_the_classes(trained):
    probabilities = trained.predict_proba(TEST[0])
    assert_allclose(probabilities.sum(axis=1), 1, rtol=1e-5)
    assert_array_equal(trained.classes_[probabilities.argmax(axis=1)], trained.predict(TEST[0]))


def test_predicting_and_drawing_replay_change_no_variable(trained):
    before = trained.method.state(mid_task=True)
    trained.predict(TEST[0])
    trained.method.draw_samples(5, np.random.default_rng(0))
    assert_same_arrays(trained.method.state(mid_task=True), before)


def test_the_bank_holds_the_outputs_of_the_model_from_before_the_task(tmp_path):
    learner = Learner(tiny(), classes=range(4)).learn(*FIRST)
    learner.save(tmp_path)
    method, banks = learner.method, []
    begin_task = method.begin_task
    method.begin_task = lambda task: banks.append(begin_task(task)) or banks[-1]
    learner.learn(*SECOND)

    (bank,), old = banks, Learner.load(tmp_path).method
    assert_allclose(old.wae.decode(bank["z"]), bank["x"], atol=1e-5)
    assert_allclose(old.predict(bank["x"].numpy()), bank["logits"], atol=1e-4)
    assert not np.allclose(method.predict(bank["x"].numpy()), bank["logits"], atol=0.01)


def test_nothing_of_a_later_task_reaches_the_scaling(trained):
    assert_allclose(trained.extract(FIRST[0]).mean(axis=0), 0, atol=1e-5)
    assert trained.extract(FIRST[0]).std() == pytest.approx(1, rel=1e-5)


@pytest.mark.parametrize("method", [name for name in METHODS if name != "joint"])
def test_a_loaded_model_predicts_and_learns_on_as_the_original(method, tmp_path):
    config = tiny(method=method, train__reset_adam=method != "gr")
    learner = Learner(config).learn(*FIRST)
    learner.save(tmp_path / "a")
    loaded = Learner.load((tmp_path / "a").rename(tmp_path / "moved"))
    assert_array_equal(loaded.decision_function(TEST[0]), learner.decision_function(TEST[0]))
    assert_same_arrays(loaded.learn(*SECOND).method.state(), learner.learn(*SECOND).method.state())


@pytest.mark.parametrize("declared", [None, [0, 1]])
@pytest.mark.parametrize("method", ["pgma", "lda"])
def test_growing_the_head_leaves_old_logits(method, declared):
    learner = Learner(tiny(method=method), declared).learn(*FIRST)
    before = learner.decision_function(TEST[0])
    learner.model.add_classes([2, 3, 4])
    after = learner.decision_function(TEST[0])
    assert after.shape[1] == 5
    assert_allclose(after[:, :2], before, rtol=1e-5, atol=1e-5)
    assert (after[TEST[1] < 2].argmax(axis=1) < 2).all()


def test_labels_come_back_as_given():
    names = np.array(["007", "7", "b", "a"])
    learner = Learner(tiny(method="lda")).learn(FIRST[0], names[FIRST[1]])
    learner.learn(SECOND[0], list(names[SECOND[1]]))
    assert learner.classes_.tolist() == ["007", "7", "a", "b"]
    assert_array_equal(learner.predict(TEST[0]), names[TEST[1]])


def test_the_default_learner_takes_raw_images():
    learner = Learner()
    images = np.random.default_rng(0).integers(0, 256, (10, 5, 5), np.uint8)
    learner.fit_features(images, np.arange(10) % 2)
    assert_allclose(learner.extract(images[..., None]), images.reshape(10, 25) / 255, rtol=1e-6)


def test_later_changes_to_the_config_do_not_reach_the_learner():
    config = pgma_tf.get_config("mnist")
    learner = Learner(config)
    config.data.num_tasks = 5
    assert learner.config.data.num_tasks == 2


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        (np.zeros((3, 5)), [0, 1, 0], r"shape \(5,\), but this model takes \(6,\)"),
        (np.zeros((3, 6)), [0, 1], "one label for each example"),
        (np.zeros((0, 6)), [], "no examples"),
        (np.zeros(6), [0], "one example a row"),
        ([[0] * 6, [-np.inf] * 6], [0, 1], r"x\[1\] holds an infinity"),
        (np.full((2, 6), 1e300), [0, 1], "an infinity"),
        (np.zeros((2, 6), complex), [0, 1], "complex"),
        ([[0] * 6, [0] * 5], [0, 1], "one shape"),
        (["a", "b"], [0, 1], "take numbers, not texts"),
        (["a", None], [0, 1], r"x\[1\] is None"),
        (np.zeros((2, 6)), [0.5, 1], "all ints or all strings"),
        (np.zeros((2, 6)), [0, "a"], "all ints or all strings"),
        (np.zeros((2, 6)), ["a", "b"], "all ints or all strings"),
    ],
)
def test_bad_input_is_named_and_leaves_the_model(trained, x, y, message):
    before = trained.method.state()
    with pytest.raises(UserError, match=message):
        trained.learn(x, y)
    assert (trained.tasks_learned, trained.classes_.tolist()) == (2, [0, 1, 2, 3])
    assert_same_arrays(trained.method.state(), before)


def test_predicting_before_learning_is_refused():
    with pytest.raises(UserError, match="learned nothing"):
        Learner().predict(TEST[0])


def test_a_nan_loss_is_named_and_leaves_the_model():
    learner = Learner(tiny(loss__eq9=1e38), classes=range(4)).learn(*FIRST)
    before = learner.method.state()
    with pytest.raises(DivergedError, match=r"step \d+ of task 2 the loss '\w+'"):
        learner.learn(SECOND[0] * 1e3, SECOND[1])
    assert_same_arrays(learner.method.state(), before)


def test_an_interrupted_task_takes_back_its_new_classes(saved):
    def interrupt(progress):
        raise KeyboardInterrupt

    learner = Learner.load(saved)
    before = learner.predict_proba(TEST[0])
    with pytest.raises(KeyboardInterrupt):
        learner.learn(*blobs([4]), on_progress=interrupt)
    assert_array_equal(learner.predict_proba(TEST[0]), before)


def test_a_full_disk_leaves_the_saved_model(trained, saved, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    before = {path.name: path.read_bytes() for path in saved.iterdir()}
    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(UserError, match="No space left"):
        trained.save(saved)
    assert {path.name: path.read_bytes() for path in saved.iterdir()} == before


def test_growing_frees_the_outgrown_networks():
    learner = Learner(tiny(method="adam")).learn(*blobs([0, 1]))
    old = [weakref.ref(part) for part in (learner.method, *learner.method.variables().values())]
    learner.learn(*blobs([2]))
    assert not any(reference() is not None for reference in old)


def test_saving_again_replaces_our_files_and_no_others(trained, saved):
    (saved / "model-notes.npz").touch()
    trained.save(saved)
    assert len(list(saved.glob("[!.]*"))) == 3


def test_missing_damaged_and_newer_models_are_named(saved):
    with pytest.raises(UserError, match=r"has no model\.json"):
        Learner.load(saved.parent)
    (weights,) = saved.glob("*.npz")
    weights.write_bytes(weights.read_bytes()[:1000])
    with pytest.raises(UserError, match=f"{weights.name} is missing or damaged"):
        Learner.load(saved)
    (saved / "model.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(UserError, match="Upgrade pgma_tf"):
        Learner.load(saved)


@pytest.mark.parametrize("value", [0.5, -1, 17])
def test_pixels_on_another_scale_are_refused(value):
    with pytest.raises(UserError, match="takes them from 0 to 16"):
        Learner("digits").learn(np.full((4, 8, 8), value), [0, 1, 0, 1])


def test_joint_refuses_a_second_task():
    with pytest.raises(UserError, match="one learn call"):
        Learner(tiny(method="joint")).learn(*FIRST).learn(*SECOND)


def test_imm_refuses_validation_data_of_a_later_task():
    with pytest.raises(UserError, match="in no task so far"):
        Learner(tiny(method="imm")).learn(*FIRST, validation=TEST)


def test_a_shallow_copy_learns_apart_from_its_original():
    learner = Learner(tiny(method="ncm")).learn(*FIRST)
    assert copy.copy(learner).learn(*SECOND).tasks_learned == 2
    assert learner.tasks_learned == 1 and learner.classes_.tolist() == [0, 1]
