"""`ridge`, `patches`, the scikit-learn estimator, and the defaults of the learn command."""

import copy
import pickle

import numpy as np
import pytest
import tensorflow as tf
from helpers import blobs, tiny
from numpy.testing import assert_allclose, assert_array_equal
from scipy.linalg import lapack
from sklearn.datasets import load_digits, load_wine
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from pgma_tf import ContinualClassifier, Learner, cli, get_config
from pgma_tf.config import apply_overrides, resolve
from pgma_tf.config.resolving import with_defaults
from pgma_tf.features.patches import Patches
from pgma_tf.methods.baselines import gram
from pgma_tf.storage.model_files import Manifest

DIGITS = load_digits()


def custom(**changes):
    settings = {key.replace("__", "."): value for key, value in changes.items()}
    return apply_overrides(get_config("custom"), {"method": "ridge"} | settings)


@pytest.mark.parametrize("columns", [64, 33])
def test_any_order_and_grouping_give_numpys_solution_on_all_the_data(columns):
    x, y = DIGITS.data[:700, :columns], DIGITS.target[:700]
    scores = []
    for tasks in ([[0, 1], range(2, 10)], [[0, 1], [9], [4, 2, 7], [8, 3], [6, 5]]):
        learner = Learner(custom(ridge__width=200))
        for classes in tasks:
            learner.learn(x[np.isin(y, classes)], y[np.isin(y, classes)])
        scores.append(learner.decision_function(x)[:, np.argsort(learner.classes_)])
    assert_allclose(*scores, atol=2e-3)

    method, rows = learner.method, learner.extract(x).astype(np.float64)
    u = rows - rows[y < 2].mean(axis=0)
    u /= np.sqrt(np.square(u[y < 2]).sum(axis=1).mean())
    angles = u @ method.frequencies.numpy()
    h = np.hstack([np.cos(angles) / 10, np.sin(angles) / 10, 0.3 * u, np.ones((len(u), 1))])
    penalty = float(method.penalty) * np.eye(h.shape[1])
    weights = np.linalg.solve(h.T @ h + penalty, h.T @ np.eye(10)[y])
    assert_allclose(scores[1], float(method.sharpness) * h @ weights, atol=2e-3)
    hat = np.trace(np.linalg.solve(h.T @ h + penalty, h.T @ h))
    error = np.square(h @ weights - np.eye(10)[y]).sum() / 700 / (1 - 1.2 * hat / 700) ** 2
    assert float(method.sharpness) == pytest.approx(1.65 * np.sqrt(10 * 0.9 / error), rel=0.02)


def test_rectified_units_are_ranpacs_head_on_the_extractors_own_output():
    images, y = 15 * DIGITS.images[:400], DIGITS.target[:400]
    settings = {"ridge__units": "relu", "ridge__width": 300, "ridge__penalty": 0.01}
    learner = Learner(custom(features__kind="patches", patches__filters=8, **settings))
    learner.learn(images[y < 5], y[y < 5]).learn(images[y >= 5], y[y >= 5])

    raw = learner.model.features.extractor.transform(images).astype(np.float64)
    projection = learner.method.frequencies.numpy()
    assert projection.shape[1] == 300 and projection.std() == pytest.approx(1, abs=0.02)
    length = np.sqrt(np.square(raw[y < 5]).sum(axis=1).mean())
    h = np.hstack([np.maximum(raw @ projection, 0) / length / 300**0.5, np.ones((400, 1))])
    weights = np.linalg.solve(h.T @ h + 0.01 * np.eye(301), h.T @ np.eye(10)[y])
    scores = learner.decision_function(images) / float(learner.method.sharpness)
    assert_allclose(scores, h @ weights, atol=1e-3)


def test_the_penalty_minimises_generalised_cross_validation():
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=400)
    h = np.hstack([rng.standard_normal((400, 99)) + 0.2 * np.eye(99)[y], np.ones((400, 1))])
    targets, sums = np.eye(3)[y], gram.added(np.zeros(gram.size(100)), h)
    assert_allclose(np.triu(lapack.dtfttr(100, sums)[0]), np.triu(h.T @ h), atol=1e-9)

    def error(penalty):
        hat = h @ np.linalg.solve(h.T @ h + penalty * np.eye(100), h.T)
        return np.square(targets - hat @ targets).sum() / 400 / (1 - 1.2 * np.trace(hat) / 400) ** 2

    fit = gram.solve(sums, h.T @ targets, 400, 400, None)
    assert fit.penalty == pytest.approx(min(10 ** (np.arange(-10, 9) / 2), key=error))
    assert fit.error(400) == pytest.approx(error(fit.penalty), rel=0.01)


def two_blobs(labels, rng):
    return rng.normal(size=(len(labels), 4)) + np.outer(labels, [4, 0, 0, 0]), labels


@pytest.mark.parametrize(("method", "first_rows"), [("ridge", 300), ("plus", 300), ("ridge", 1)])
def test_a_second_blob_is_learned(method, first_rows):
    rng, learner = np.random.default_rng(0), Learner(custom(method=method))
    learner.learn(*two_blobs([0] * first_rows, rng))
    learner.learn(*two_blobs([0] * (300 - first_rows) + [1] * 300, rng))
    x, y = two_blobs([0, 1] * 1000, rng)
    assert (learner.predict(x) == y).mean() >= (0.97 if first_rows > 1 else 0.9)


def test_a_column_that_was_constant_does_not_swamp_the_others():
    rng = np.random.default_rng(0)
    centres, y = 0.4 * rng.standard_normal((4, 96)), np.arange(4000) % 4
    x = np.c_[centres[y] + rng.standard_normal((4000, 96)), (y > 1) * rng.normal(0, 1e4, 4000)]
    learner, is_test = Learner(custom()), np.arange(4000) >= 2000
    for task in (y < 2, y > 1):
        learner.learn(x[task & ~is_test], y[task & ~is_test])
    assert (learner.predict(x[is_test]) == y[is_test]).mean() > 0.97


def test_its_size_does_not_grow_with_the_data():
    learner = Learner(custom(ridge__width=64)).learn(*blobs([0, 1], rows=600))
    sizes = {name: array.shape for name, array in learner.method.state().items()}
    learner.learn(*blobs([0, 1], rows=3000))
    assert {name: array.shape for name, array in learner.method.state().items()} == sizes


def test_patch_features_against_numpy():
    images = np.random.default_rng(0).integers(0, 256, (20, 7, 6, 3), np.uint8)
    config = custom(features__kind="patches", patches__filters=5, patches__side=3, patches__grid=2)
    extractor = Patches(with_defaults(resolve(config)), images.shape[1:])
    arrays = extractor.fit(images, None)
    extractor.restore(arrays)
    patches = np.array(
        [images[0, i : i + 3, j : j + 3].ravel() for i in range(5) for j in range(4)]
    )
    patches = (patches - patches.mean(1, keepdims=True)) / np.sqrt(
        patches.var(1, keepdims=True) + 10
    )
    a = patches @ arrays["kernel"] + arrays["bias"]
    down = np.array([[7, 9, 5, 1, 0], [0, 1, 5, 9, 7]]) / 22
    right = np.array([[3, 3, 1, 0], [0, 1, 3, 3]]) / 7
    responses = np.maximum(np.hstack([a, -a]) - 0.5, 0).reshape(5, 4, 10)
    expected = np.sqrt(np.einsum("pi,qj,ijf->pqf", down, right, responses)).ravel()
    plain = extractor.transform(images) / arrays["gain"]
    assert_allclose(plain[0], expected, atol=1e-3)
    variance = plain.var(axis=0)
    assert_allclose(arrays["gain"], (variance + 0.1 * variance.mean()) ** -0.5, rtol=1e-3)


def test_a_stride_takes_every_other_patch():
    images = np.random.default_rng(0).integers(0, 256, (3, 8, 9), np.uint8)
    config = custom(features__kind="patches", patches__side=3, patches__stride=2, patches__grid=1)
    extractor = Patches(with_defaults(resolve(config)), images.shape[1:])
    arrays = extractor.fit(images, None)
    extractor.restore(arrays)
    patches = np.array([images[0, i : i + 3, j : j + 3] for i in (0, 2, 4) for j in (0, 2, 4, 6)])
    patches = patches.reshape(12, 9)
    patches = (patches - patches.mean(1)[:, None]) / np.sqrt(patches.var(1)[:, None] + 10)
    a = patches @ arrays["kernel"] + arrays["bias"]
    window = np.outer([2, 3, 2], [5, 7, 7, 5]).ravel() / (7 * 24)
    expected = np.sqrt(window @ np.maximum(np.hstack([a, -a]) - 0.5, 0))
    assert_allclose(extractor.transform(images)[0] / arrays["gain"], expected, atol=2e-3)


def test_learn_takes_mixture_and_patches_unless_it_is_told_otherwise(tmp_path):
    images = (DIGITS.images[:300].repeat(2, 1).repeat(2, 2) * 15).astype(np.uint8)
    np.savez(tmp_path / "a.npz", x=images, y=DIGITS.target[:300])
    short = "--config.train.steps_per_task=2"
    cases = {
        "plain": ([], "mixture", "patches"),
        "plus": (["--config.method=plus", short], "plus", "patches"),
        "small": (["--config.method=ridge", "--config.patches.filters=8"], "ridge", "patches"),
        "paper": (["--config.method=pgma", short], "pgma", "pixels"),
        "named": (["--config.method=lda", "--config.lda.frequencies=9"], "lda", "pixels"),
    }
    for name, (flags, method, kind) in cases.items():
        given = [f"--model={tmp_path / name}", f"--data={tmp_path / 'a.npz'}"]
        assert cli.main(["learn", *given, *flags]) == 0
        config = Manifest.read(tmp_path / name).config
        assert (config.method, config.features.kind) == (method, kind)
    learner = Learner.load(tmp_path / "small")
    learner.export(tmp_path / "out")
    out = tf.saved_model.load(str(tmp_path / "out"))(images.astype(np.float32))
    assert_allclose(out["probabilities"], learner.predict_proba(images), atol=1e-3)


@pytest.mark.parametrize("method", ["ridge", "plus"])
def test_a_copied_or_pickled_learner_is_the_same_and_apart(method):
    learner = Learner(tiny(method=method, train__steps_per_task=5))
    copy.deepcopy(learner)
    x, y = blobs([0, 1])
    before = learner.learn(x, y).predict_proba(x)
    for twin in (copy.deepcopy(learner), pickle.loads(pickle.dumps(learner))):
        assert_array_equal(twin.predict_proba(x), before)
        assert twin.learn(*blobs([2])).classes_.tolist() == [0, 1, 2]
    assert_array_equal(learner.predict_proba(x), before)


def test_the_estimator_passes_scikit_learns_checks():
    reason = "It wants 7 equal digits, and some processors round float32 by a row's place."
    rounding = ("check_methods_sample_order_invariance", "check_methods_subset_invariance")
    check_estimator(
        ContinualClassifier("ridge", settings={"ridge.width": 64}),
        on_skip=None,
        expected_failed_checks=dict.fromkeys(rounding, reason),
    )


def test_the_estimator_sorts_its_classes_and_works_in_a_pipeline():
    x, y = load_wine(return_X_y=True)
    names = np.array(["c", "a", "b"])[y]
    estimator = ContinualClassifier("ridge", {"ridge.width": 512})
    for label in range(3):
        estimator.partial_fit(x[y == label], names[y == label])
    assert estimator.classes_.tolist() == ["a", "b", "c"]
    assert (estimator.classes_[estimator.predict_proba(x).argmax(axis=1)] == names).mean() > 0.97
    pipeline = make_pipeline(StandardScaler(), ContinualClassifier("lda"))
    assert cross_val_score(pipeline, x, names, cv=3, scoring="roc_auc_ovr").min() > 0.97
