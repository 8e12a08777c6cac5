"""What `plus` keeps and replays, and its losses against NumPy."""

import numpy as np
import pytest
import tensorflow as tf
from helpers import a_step, assert_same_arrays, blobs, build_method, tiny
from numpy.testing import assert_allclose

from pgma_tf import Learner, experiment, get_config
from pgma_tf.config import apply_overrides, resolve
from pgma_tf.config.loading import shipped_experiments
from pgma_tf.config.stored import settings_read
from pgma_tf.methods.pgma import PGMA
from pgma_tf.methods.plus.summary import Summary
from pgma_tf.reporting.terminal import summary
from pgma_tf.training.method import TaskData

X, Y = blobs([0, 1])


@pytest.mark.parametrize("name", shipped_experiments())
def test_pgma_is_the_papers_method_with_its_own_settings_in_every_experiment(name):
    asked, compact = (get_config(f"{name}:{preset}") for preset in ("plus", "compact"))
    assert (resolve(asked).method, resolve(compact).method) == ("plus", "pgma")
    plus = settings_read(resolve(asked))
    asked.method = "pgma"
    assert type(build_method(asked)) is PGMA
    assert settings_read(resolve(asked)) == settings_read(resolve(compact)) | {"preset": "plus"}
    compact.method = "plus"
    assert settings_read(resolve(compact)) == plus | {"preset": "compact"}


def test_a_plus_run_is_never_shown_as_the_papers(tmp_path):
    config = apply_overrides(get_config("digits:plus"), {"train.steps_per_task": 150})
    results = experiment.run(config, tmp_path)
    assert results["test"]["average_accuracy"] > 0.9
    results["data"]["name"] = "mnist"
    assert ": PGMA plus," in summary(results) and "Published" not in summary(results)


def correlated(labels, counts, width, seed):
    """Classes with their own means and one shared, full covariance."""
    mixing, rng = np.random.default_rng(0).normal(size=(width, width)), np.random.default_rng(seed)
    y = np.repeat(labels, counts)
    return np.float32(3 * y[:, None] + rng.normal(size=(len(y), width)) @ mixing), y


def pooled(*tasks):
    parts = [(x[y == k] - x[y == k].mean(axis=0)) for x, y in tasks for k in np.unique(y)]
    return np.vstack(parts).T @ np.vstack(parts) / sum(map(len, parts))


def summarised(*tasks, size=2):
    summary = Summary(tasks[0][0].shape[1], size)
    for x, y in tasks:
        summary.add(x, y, x[:, :size].__getitem__, 1, np.random.default_rng(0))
    return summary


def covariance_of(summary):
    return (
        summary.covariance.directions.numpy().T @ summary.covariance.directions.numpy()
        + np.diag(summary.covariance.rest.numpy())
    )


def test_the_summary_has_the_exact_means_and_the_pooled_covariance():
    tasks = correlated([0, 1], [300, 100], 5, 1), correlated([1, 2], [50, 700], 5, 2)
    summary = summarised(*tasks)
    assert summary.labels.numpy().tolist() == [0, 1, 1, 2]
    assert summary.counts.numpy().tolist() == [300, 100, 50, 700]
    means = [x[y == k].mean(axis=0) for x, y in tasks for k in np.unique(y)]
    assert_allclose(summary.centres.numpy(), means, atol=1e-4)
    assert_allclose(covariance_of(summary), pooled(*tasks), atol=0.01)


def test_the_covariance_never_spans_the_examples_and_keeps_each_variance():
    x, y = correlated([0], [41], 60, 1)
    summary = summarised((x, y))
    assert len(summary.covariance.directions.numpy()) == 10
    assert_allclose(np.diag(covariance_of(summary)), x.var(axis=0), rtol=1e-3)
    wide = [correlated([k], [400], 150, k) for k in range(3)]
    assert summarised(*wide).covariance.directions.numpy().shape == (128, 150)


def test_corrected_samples_have_the_means_covariance_and_weight_of_the_examples():
    task, rng = correlated([0, 1], [900, 100], 5, 1), np.random.default_rng(0)
    summary = summarised(task)
    draws = summary.draw(80000, 1.0, rng)
    z, groups, weights = draws.codes, draws.groups, draws.weights
    assert np.mean(groups == 1) == pytest.approx(0.25, abs=0.001)  # By the roots of 900 and 100.
    assert weights[groups == 1].sum() / len(z) == pytest.approx(0.1, abs=1e-4)
    assert_allclose(np.cov(z[groups == 0].T), np.cov(task[0][:900, :2].T), rtol=0.05, atol=0.05)
    poor = np.pad(0.3 * z, ((0, 0), (0, 3))) + 7  # A decoder that loses most, and is biased.
    x = summary.corrected(poor, draws, rng)
    assert_allclose(
        [x[groups == k].mean(axis=0) for k in (0, 1)], summary.centres.numpy(), atol=0.06
    )
    assert_allclose(pooled((x, groups)), pooled(task), atol=0.03 * pooled(task).max())


def test_several_gaussians_find_a_classes_modes_but_none_sits_on_one_example():
    rng, summary = np.random.default_rng(0), Summary(2, 2)
    codes = np.repeat([[-9, 0], [9, 0], [0, 99]], [300, 100, 1], axis=0) + rng.normal(size=(401, 2))
    summary.add(np.float32(codes), np.zeros(401), codes.__getitem__, 3, rng)
    z = summary.draw(9000, 1.0, rng).codes
    assert np.mean(z[:, 0] < 0) == pytest.approx(0.75, abs=0.02)
    assert abs(z[:, 0]).min() > 3 and z[:, 1].max() < 9


def test_the_solvers_loss_is_that_of_all_examples_among_the_classes_so_far():
    changes = {"loss.hidden": 0.0, "loss.logits": 0.5, "plus.smoothing": 0.3, "solver.keep": 1.0}
    method = build_method(tiny(method="plus", **changes), outputs=5)
    first, (x, y) = TaskData(0, X[:90], Y[:90]), blobs([3], rows=30)
    method.begin_task(first)
    method.end_task(first)
    bank = method.begin_task(TaskData(1, x, y))
    method.solver.basic_units[-1].bias.assign_add([1.0, 0, 50, 4, 50])
    rows = np.vstack([x, bank["x"]])
    codes = method.wae.encode(rows)
    total, terms = method.solver_loss(tf.constant(x), tf.constant(y), codes, bank, a_step())

    logits = method.solver(rows, generated=method.hypernetwork(codes))[-1].numpy()[:, [0, 1, 3]]
    log_p = logits - np.log(np.exp(logits).sum(1, keepdims=True))
    each = -((0.7 * np.eye(3)[np.r_[[2] * 30, bank["y"]]] + 0.1) * log_p).sum(axis=1)
    replayed = np.mean(bank["weights"] * each[30:])
    assert float(terms["logits"]) == pytest.approx(1, rel=1e-3)  # Class 0's bias alone.
    assert float(total) == pytest.approx(each[:30].mean() + 3 * (replayed + 0.5), rel=1e-4)
    assert set(method.predict(rows).argmax(axis=1)) <= {0, 1, 3}
    assert float(method.wae_loss(tf.constant(x), bank, a_step())[1]["eq9"]) < 1e-8


def test_one_class_tasks_and_a_returning_class_survive_saving(tmp_path):
    learner = Learner(tiny(method="plus", train__steps_per_task=100), range(4)).learn(*blobs([3]))
    for label in (1, 3):
        learner.learn(*blobs([label]))
    learner.save(tmp_path)
    loaded = Learner.load(tmp_path)
    assert_same_arrays(*(each.learn(*blobs([0])).method.state() for each in (learner, loaded)))
    x, y = blobs([0, 1, 3], seed=1)
    assert (loaded.predict(x) == y).mean() > 0.95


def test_a_model_grows_by_its_gaussians_and_means_alone():
    method, sizes = build_method(tiny(method="plus", plus__gaussians=1)), []
    for index, rows in enumerate((60, 60, 6000)):
        method.end_task(TaskData(index, *blobs([index], rows)))
        sizes.append(sum(array.size for array in method.state().values()))
    assert np.diff(sizes).tolist() == [2 + 6 + 2 + 3 + 9] * 2


def test_a_class_of_one_or_two_examples_counts_as_kept():
    method = build_method(tiny(method="plus"))
    method.end_task(TaskData(0, X[:6], np.array([0, 1, 1, 2, 2, 2])))
    assert method.keeps() == "3 examples"


def test_one_class_at_a_time_seldom_builds_the_networks_anew(tmp_path):
    learner, sizes = Learner(tiny(method="plus", train__steps_per_task=60)), []
    for label in range(7):
        sizes.append(learner.learn(*blobs([label])).method.outputs)
    assert sizes == [2, 4, 4, 7, 7, 7, 11]
    learner.save(tmp_path)
    x, y = blobs(range(7), seed=1)
    assert (Learner.load(tmp_path).predict(x) == y).mean() > 0.9
