"""The discriminants of `plus`, and their weights."""

import numpy as np
import pytest
import scipy.stats
from helpers import blobs, tiny
from numpy.testing import assert_allclose, assert_array_equal

from pgma_tf import Learner, UserError
from pgma_tf.methods.plus.covariance import PooledCovariance
from pgma_tf.methods.plus.discriminants import Discriminants
from pgma_tf.methods.plus.summary import Summary


def discriminants_of(x, y):
    summary, found = Summary(x.shape[1], x.shape[1]), Discriminants(x.shape[1], x.shape[1], 3)
    summary.add(x, y, lambda rows: x[rows], 1, np.random.default_rng(0))
    found.follow(summary)
    return found


def test_the_quadratic_discriminant_is_the_log_density_of_widened_gaussians():
    x, y = blobs([0, 1])
    x[y == 1] *= 2
    own = [np.cov(x[y == label].T, bias=True) + 1e-3 * np.eye(6) for label in (0, 1)]
    usual = np.mean(own, axis=0)
    expected = []
    for label in (0, 1):
        widened = 0.7 * own[label] + 0.3 * usual + 0.2 * usual.trace() / 6 * np.eye(6)
        expected.append(scipy.stats.multivariate_normal(x[y == label].mean(0), widened).logpdf(x))
    scores = discriminants_of(x, y).quadratic(x).numpy()
    assert_allclose(scores[:, 1] - scores[:, 0], expected[1] - expected[0], rtol=1e-3)
    assert scores[:, 2].max() < -1e29


def test_the_linear_discriminant_gives_the_true_log_odds_of_two_gaussians():
    rng, y = np.random.default_rng(0), np.arange(20000) % 2
    x = np.float32(rng.normal(size=(20000, 2)) * [1, 2] + np.outer(y, [1, 2]))
    scores = discriminants_of(x, y).linear(x[:50]).numpy()
    assert_allclose(scores[:, 1] - scores[:, 0], x[:50] @ [1, 0.5] - 1, atol=0.15)


def test_small_directions_survive_beside_very_large_ones():
    rng, sizes = np.random.default_rng(0), np.geomspace(100, 0.1, 100)
    axes = np.linalg.qr(rng.normal(size=(300, 100)))[0].T
    rows = np.float32(rng.normal(size=(5000, 100)) * sizes @ axes)
    covariance = PooledCovariance(300)
    covariance.add(rows, len(rows), rng)
    assert_allclose(np.linalg.norm(covariance.directions, axis=1)[:100], sizes, rtol=0.06)


def test_a_prediction_is_the_weighted_sum_once_the_summary_has_every_class():
    x, y = blobs([0, 1])
    found, logits = discriminants_of(x, y), np.float32(np.arange(360).reshape(120, 3))
    found.weights.assign([0.5, 2, 0.25])
    expected = 0.5 * logits + 2 * found.linear(x) + 0.25 * found.quadratic(x)
    assert_allclose(found.blended(logits, x, x, [1.0, 1, 0]), expected, rtol=1e-4, atol=1e-3)
    assert_allclose(found.blended(logits, x, x, [1.0, 1, 1]), logits)


@pytest.mark.parametrize("weights", [(1.0, 0.5), (0.0, 0.0, 0.0)])
def test_weights_that_make_no_prediction_are_refused(weights):
    with pytest.raises(UserError, match="one weight each"):
        Learner(tiny(method="plus", plus__weights=weights))


def test_classes_that_differ_in_spread_alone_are_told_apart_and_stay_so_when_saved(tmp_path):
    rng, y = np.random.default_rng(0), np.arange(1200) % 2
    x = rng.normal(size=(1200, 20)) * (1 + y[:, None])
    config = tiny(method="plus", plus__weights=(0.1, 0, 1), wae__hidden=(), wae__latent_size=20)
    learner = Learner(config).learn(x[:400], y[:400])
    assert np.mean(learner.predict(x[400:]) == y[400:]) > 0.85
    learner.save(tmp_path / "model")
    assert_array_equal(Learner.load(tmp_path / "model").predict_proba(x), learner.predict_proba(x))
