"""The mixture's mathematics against NumPy and SciPy, its bounds, and its use as a method."""

import tracemalloc

import numpy as np
import pytest
import scipy.special
import tensorflow as tf
from helpers import assert_same_arrays, blobs, dotted
from numpy.testing import assert_allclose, assert_array_equal

from pgma_tf import Learner, UserError, experiment, get_config, resolve
from pgma_tf.config import apply_overrides
from pgma_tf.methods.mixture.density import Density
from pgma_tf.methods.mixture.model import MixtureModel
from pgma_tf.methods.mixture.pool import Covariance, Pool, Whitening
from pgma_tf.methods.mixture.statistics import Statistics, WeightedRows
from pgma_tf.reporting.results import title


def config(**changes):
    return apply_overrides(get_config("custom"), dotted(changes))


def settings(**changes):
    return resolve({f"mixture.{name}": value for name, value in changes.items()}).mixture


def learned(*tasks, **changes):
    width = tasks[0][0].shape[1]
    pool = Pool(np.zeros((0, width), np.float32), np.zeros(width, np.float32), 0)
    statistics, rng = Statistics.of_no_class(pool), np.random.default_rng(0)
    for x, y in tasks:
        task = WeightedRows.of(np.float32(x), np.asarray(y))
        statistics = statistics.including(task, settings(**changes), rng)
    return statistics


def full(covariance):
    return covariance.directions.T @ covariance.directions + np.diag(covariance.rest)


def correlated(labels, rows, seed, width=4):
    y, rng = np.repeat(labels, rows), np.random.default_rng(seed)
    mixing = np.random.default_rng(0).normal(size=(width, width))
    return 2 * y[:, None] + rng.normal(size=(len(y), width)) @ mixing, y


@pytest.mark.parametrize("rank", [0, 3, 7])
def test_whitening_gives_the_mahalanobis_distance(rank):
    rng = np.random.default_rng(0)
    covariance, other = (
        Covariance(np.float32(rng.normal(size=(rank, 7))), np.float32(0.1 + rng.random(7)))
        for _ in range(2)
    )
    x, whiten = np.float32(rng.normal(size=(5, 7))), Whitening(covariance)
    white, inverse = whiten(x).numpy(), np.linalg.inv(full(covariance))
    assert_allclose(white @ white.T, x @ inverse @ x.T, atol=1e-3)
    assert whiten.total_variance(other) == pytest.approx(np.trace(inverse @ full(other)), 1e-3)


def test_rows_that_join_give_the_mean_and_covariance_of_all_rows():
    tasks = correlated([0, 1], 55, 1), correlated([0, 1], 50, 2), correlated([1], 40, 3)
    x, y = map(np.concatenate, zip(*tasks, strict=True))
    statistics = learned(*tasks)
    assert statistics.column("count").tolist() == [105, 145]
    assert_allclose(statistics.column("weight"), [2, 3])
    for cluster in statistics.clusters:
        own = x[y == cluster.label]
        assert_allclose(cluster.mean, own.mean(axis=0), atol=1e-5)
        scatter = cluster.directions.T @ cluster.directions
        assert_allclose(scatter, np.cov(own.T, bias=True), atol=1e-4)
    deviations = x - statistics.column("mean")[y]
    assert_allclose(full(statistics.pool), deviations.T @ deviations / 248, atol=1e-4)


def test_clusters_that_merge_keep_the_mean_and_covariance_of_all_rows():
    (near, y), (far, _) = correlated([0], 80, 1), correlated([3], 100, 2)
    (cluster,) = learned((near, y), (far, [0] * 100), clusters=1).clusters
    rows = np.vstack([near, far])
    assert (cluster.count, cluster.weight) == (180, pytest.approx(2))
    assert_allclose(cluster.mean, rows.mean(axis=0), atol=1e-5)
    assert_allclose(cluster.directions.T @ cluster.directions, np.cov(rows.T, bias=True), atol=1e-3)


@pytest.mark.parametrize("scale", [1, 0.2])
def test_a_logit_is_the_log_of_a_sum_of_tempered_student_densities(scale):
    x, y = correlated([0, 1, 2], [130, 40, 14], 1)
    statistics, chosen = learned((x, y)), settings()
    assert statistics.column("label").tolist() == [0, 0, 1, 2]
    pool = full(statistics.pool)
    shrunk = 0.7 * pool + 0.3 * np.trace(pool) / 4 * np.eye(4)
    dimensions = np.trace(np.linalg.solve(shrunk, pool))
    densities = np.zeros((len(x), 3))
    for cluster in statistics.clusters:
        n = cluster.count
        own = 0.8 * n / (n + 10)
        pooled = 1 - own + own * (n * cluster.rest + 5) / (n + 5)
        covariance = pooled * shrunk + own * cluster.directions.T @ cluster.directions
        gaps = x - cluster.mean
        distances = np.sum(gaps * np.linalg.solve(covariance, gaps.T).T, axis=1) / (1 + 1 / n)
        volume = np.linalg.det(covariance) * pooled ** (dimensions - 4)
        tails = (1 + distances / 10) ** (-(10 + dimensions) / 2)
        densities[:, cluster.label] += n / len(y) * (tails / np.sqrt(volume)) ** scale
    density = Density(statistics, 0.3, [0, 0.8], chosen)
    logits = density.logits(np.float32(x), [1, scale])[:, :, 1]
    scores = logits.numpy()[:, 1].T
    expected = scipy.special.log_softmax(np.log(densities), axis=1)
    assert_allclose(scipy.special.log_softmax(scores, axis=1), expected, atol=1e-3)
    assert_allclose(np.exp(density.log_weights), np.array([130, 40, 14]) / 184, rtol=1e-5)


def test_the_evidence_is_the_cross_entropy_of_held_out_rows_under_each_choice():
    (x, y), (held_x, held_y) = correlated([0, 1, 2], 130, 1), correlated([0, 1, 2], 7, 2)
    statistics, chosen = learned((x, y)), settings()
    model = MixtureModel.of_no_class(chosen, statistics.pool)
    losses = model._losses(statistics, WeightedRows.of(np.float32(held_x), held_y))
    density = Density(statistics, chosen.shrinkages[1], [chosen.own_shares[3]], chosen)
    logits = density.logits(np.float32(held_x), [2**-2.5])[:, :, 0]
    for step, factor in enumerate([1, 2**0.5, 2]):
        logs = scipy.special.log_softmax(factor * logits.numpy()[:, 0], axis=0)
        assert losses[1, 3, 2, step] == pytest.approx(-logs[held_y, range(21)].sum(), rel=1e-4)


@pytest.mark.parametrize("rows", [0, 1, 512, 1100])
def test_an_export_predicts_any_number_of_rows_in_chunks(exported, rows):
    learner, model = exported
    x = np.random.default_rng(rows).normal(size=(rows, 4))
    found = model(x)["probabilities"].numpy()
    assert found.shape == (rows, 3)
    if rows:
        assert_allclose(found, learner.predict_proba(x), atol=1e-4)


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    learner, path = Learner().learn(*correlated([0, 1, 2], 130, 1)), tmp_path_factory.mktemp("m")
    learner.export(path / "export")
    return learner, tf.saved_model.load(str(path / "export"))


def test_a_prediction_between_tasks_does_not_hide_the_later_one():
    first, later = correlated([0, 1], 80, 1), correlated([1], 80, 2)
    later = later[0] + 9, later[1]
    asked, silent = Learner().learn(*first), Learner().learn(*first)
    before = asked.decision_function(later[0])
    after = asked.learn(*later).decision_function(later[0])
    assert_array_equal(after, silent.learn(*later).decision_function(later[0]))
    assert (after[:, 1] > before[:, 1] + 1).all()


def test_draws_have_their_classes_mean_and_covariance():
    x, y = correlated([0, 1], 2000, 1)
    density = Density(learned((x, y)), 0.001, [0.95], settings())
    draws = density.draw(np.ones(40000, int), np.random.default_rng(0))
    assert_allclose(draws.mean(axis=0), x[y == 1].mean(axis=0), atol=0.05)
    assert_allclose(np.cov(draws.T), np.cov(x[y == 1].T), atol=0.03 * np.cov(x[y == 1].T).max())


def test_copies_of_a_row_count_only_in_the_weights():
    x, y = correlated([0, 1], 30, 1)
    once, thrice = learned((x, y)), learned((np.tile(x, (3, 1)), np.tile(y, 3)))
    for name, array in once.arrays().items():
        assert_allclose(thrice.arrays()[name], array, atol=1e-5, err_msg=name)


def test_a_class_that_keeps_returning_stays_within_its_limits():
    tasks = [correlated([k], 200, k, width=40)[0] for k in range(12)]
    statistics = learned(*((x, [0] * 200) for x in tasks), pool_rank=30)
    assert len(statistics.clusters) == 10 and statistics.column("count").sum() == 2400
    assert len(statistics.arrays()["directions"]) <= 256 and len(statistics.pool.directions) == 30


@pytest.mark.parametrize(("width", "megabytes"), [(2048, 32), (9216, 128)])
def test_the_limits_bound_ten_classes_on_patches(width, megabytes):
    limits = settings()
    rows = 10 * (limits.class_rank + limits.clusters) + limits.pool_rank + 2
    assert rows * width * 4 < megabytes * 1e6


def test_wide_rows_need_no_square_matrix():
    y = np.arange(80) % 4
    x = np.random.default_rng(0).normal(size=(80, 20000)) + 0.2 * y[:, None]
    learner = Learner()
    tracemalloc.start()
    learner.learn(x[y < 2], y[y < 2]).learn(x[y >= 2], y[y >= 2])
    assert (learner.predict(x) == y).all()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20000**2 // 2  # An eighth of one in float32.


def test_it_saves_its_settings_exports_and_samples(tmp_path):
    learner = Learner(config(mixture__clusters=2), classes=[0, 1, 2, 5]).learn(*blobs([0, 2], 200))
    learner.save(tmp_path / "model")
    loaded = Learner.load(tmp_path / "model")
    assert loaded.config.mixture.clusters == 2
    assert_same_arrays(*(each.learn(*blobs([1])).method.state() for each in (learner, loaded)))
    loaded.export(tmp_path / "export")
    x, y = blobs([0, 1, 2], seed=1)
    exported = tf.saved_model.load(str(tmp_path / "export"))(x)
    assert_allclose(exported["probabilities"], learner.predict_proba(x), atol=1e-5)
    assert_array_equal(exported["prediction"], y)
    assert not learner.predict_proba(x)[:, 3].any() and learner.predict(x[:0]).shape == (0,)
    drawn = learner.method.predict(learner.sample(900)).argmax(axis=1)
    assert_allclose(np.bincount(drawn), [300, 300, 300], atol=50)


def test_a_failed_first_task_leaves_it_ready_for_another():
    learner = Learner()
    with pytest.raises(UserError, match="only 2 sample"):
        learner.learn(np.tile([[1.0, 2.0], [3.0, 5.0]], (9, 1)), [0, 1] * 9)
    assert learner.model.features is None
    x, y = blobs([0, 1])
    assert (learner.learn(x, y).predict(x) == y).all()


@pytest.mark.parametrize("is_secret", [True, False])
def test_only_the_noise_on_tiny_classes_differs_between_runs(is_secret):
    first, second = (
        Learner(config(mixture__secret_noise=is_secret))
        .learn(*blobs([0, 1], [30, 2]))
        .method.state()["mixture/mean"]
        for _ in range(2)
    )
    assert_array_equal(first[0], second[0])
    assert np.array_equal(first[1], second[1]) != is_secret


def test_it_is_the_method_of_custom_and_of_no_other_experiment(tmp_path):
    np.savez(tmp_path / "a.npz", **dict(zip("xy", blobs([0, 1, 2, 3]), strict=True)))
    results = experiment.run(config(data__path=str(tmp_path / "a.npz")), tmp_path / "run")
    assert title(results) == "custom, 2 tasks: Mixture, seed 0"
    assert results["test"]["average_accuracy"] == 1 and not results["keeps"]
    names = ("custom:plus", "custom:compact", "digits", "cifar100", "mnist:patches")
    methods = [resolve(get_config(name)).method for name in names]
    assert methods == ["plus", "pgma", "pgma", "pgma", "plus"]


@pytest.mark.parametrize("change", [{"mixture__folds": 1}, {"mixture__own_shares": ()}])
def test_settings_that_leave_no_choice_are_refused(change):
    with pytest.raises(UserError, match=r"config\.mixture"):
        Learner(config(**change))
