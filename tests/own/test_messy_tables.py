"""Tables with wild cells, heavy tails, far-off classes, or many columns for their rows."""

import numpy as np
import pytest
import tensorflow as tf
from helpers import blobs, build_method, tiny
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import RandomForestClassifier

from pgma_tf import Learner
from pgma_tf.methods.plus import method as plus
from pgma_tf.methods.plus.covariance import PooledCovariance
from pgma_tf.methods.plus.summary import Summary
from pgma_tf.training.method import TaskData


def one_wild_cell(rng):
    y = rng.integers(0, 2, 2000)
    x = rng.normal(size=(2000, 4)) + np.outer(y, [5, 0, 0, 0])
    x[5, 0] = 9999
    return x, y, 1


def heavy_tails(rng):
    y = rng.integers(0, 4, 3000)
    return np.exp(3 * (rng.normal(size=(3000, 6)) + 3 * np.eye(6)[y])), y, 2


def later_classes_far_away(rng):
    y = rng.integers(0, 4, 2000)
    return rng.normal(size=(2000, 3)) + np.outer(np.array([0, 6, 500, 506])[y], [1, 0, 0]), y, 2


def taught(x, y, tasks):
    learner = Learner()
    for classes in np.array_split(np.unique(y), tasks):
        learner.learn(x[np.isin(y, classes)], y[np.isin(y, classes)])
    return learner


@pytest.mark.parametrize("make", [one_wild_cell, heavy_tails, later_classes_far_away])
def test_the_default_model_is_within_two_points_of_a_forest(make):
    x, y, tasks = make(np.random.default_rng(0))
    half = len(y) // 2
    forest = RandomForestClassifier(random_state=0).fit(x[:half], y[:half])
    right = taught(x[:half], y[:half], tasks).predict(x[half:]) == y[half:]
    assert right.mean() > forest.score(x[half:], y[half:]) - 0.02


def test_many_noisy_columns_are_learned_with_a_confidence_that_fits():
    rng = np.random.default_rng(0)
    y = rng.integers(0, 6, 3000)
    x = rng.normal(size=(3000, 300)) + 2.2 * np.eye(300)[y]
    probabilities = taught(x[:600], y[:600], 3).predict_proba(x[600:])
    accuracy = np.mean(probabilities.argmax(axis=1) == y[600:])
    assert accuracy > 0.6 and probabilities.max(axis=1).mean() == pytest.approx(accuracy, abs=0.05)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_far_cluster_keeps_its_differences_and_changes_no_old_feature(sign, tmp_path):
    x, y, _ = later_classes_far_away(np.random.default_rng(0))
    x *= sign
    learner = Learner().learn(x[y < 2], y[y < 2])
    old = learner.extract(x[y < 2])
    learner.learn(x[y >= 2], y[y >= 2]).export(tmp_path)
    assert_array_equal(learner.extract(x[y < 2]), old)
    far, further = learner.extract(sign * np.array([[500.0, 0, 0], [506, 0, 0]]))[:, 0]
    assert sign * (further - far) > 1
    in_a_graph = tf.function(learner.model.fitted_features.graph().function)
    assert_array_equal(in_a_graph(x), learner.extract(x))  # So far out, the last bit counts.
    exported = tf.saved_model.load(str(tmp_path))(x)["probabilities"]
    assert_allclose(exported, learner.predict_proba(x), atol=1e-4)


def test_a_wild_cell_in_a_column_of_mostly_zeros_spoils_no_scale():
    x = np.c_[np.arange(400) % 20 == 0, np.arange(400)].astype(float)
    x[1, 0] = 99999
    learner = Learner()
    learner.fit_features(x, np.arange(400) % 2)
    off, on = learner.extract(np.array([[0.0, 0], [1, 0]]))[:, 0]
    assert on - off > 1


def test_a_wide_banks_size_follows_the_old_examples(monkeypatch):
    monkeypatch.setattr(plus, "_BANK_VALUES", 6 * 50)
    method = build_method(tiny(method="plus"))
    sizes = []
    for index, rows in enumerate((3, 17, 900)):
        method.end_task(TaskData(index, *blobs([index], rows)))
        sizes.append(len(method.begin_task(TaskData(index + 1, *blobs([3])))["x"]))
    assert sizes == [50, 200, 300]


def test_huge_codes_on_a_line_still_give_a_gaussian():
    rng, summary = np.random.default_rng(0), Summary(3, 3)
    x = np.float32(np.outer(rng.normal(size=20), [1, 1, 1]))
    summary.add(x, np.zeros(20), lambda rows: 1e9 * x[rows], 1, rng)
    assert np.isfinite(summary.draw(100, 1.0, rng).codes).all()


def test_the_covariance_solves_as_numpy_does():
    rng, covariance = np.random.default_rng(0), PooledCovariance(5)
    deviations = np.float32(rng.normal(size=(45, 5)) @ rng.normal(size=(5, 5)))
    covariance.add(deviations, 45, rng)
    full = deviations.T @ deviations / 45
    trace, of_square = np.trace(full), np.trace(full @ full)
    share = (of_square + trace**2) / (46 * (of_square - trace**2 / 5))
    shrunk = (1 - share) * full + (share + 1e-3) * trace / 5 * np.eye(5)
    vectors = rng.normal(size=(2, 5))
    assert_allclose(covariance.solve(vectors), np.linalg.solve(shrunk, vectors.T).T, atol=1e-4)
