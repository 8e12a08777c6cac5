"""Each change of `plus`, and the warping of images."""

import numpy as np
import pytest
import tensorflow as tf
from helpers import a_step, assert_same_arrays, blobs, build_method, tiny
from numpy.testing import assert_allclose
from scipy import ndimage

from pgma_tf import Learner, UserError, experiment, get_config
from pgma_tf.config import apply_overrides, freeze
from pgma_tf.config.building import identity
from pgma_tf.config.loading import shipped_experiments
from pgma_tf.methods.mixture import CodeMixture
from pgma_tf.methods.pgma import PGMA
from pgma_tf.reporting.terminal import summary
from pgma_tf.training.method import TaskData
from pgma_tf.training.warping import warp

X, Y = blobs([0, 1])
ALL = {
    "plus__gaussians": 2,
    "plus__feature_noise": 1.0,
    "plus__smoothing": 0.05,
}


@pytest.mark.parametrize("name", shipped_experiments())
def test_pgma_is_the_papers_method_with_its_own_settings_in_every_experiment(name):
    asked, compact = (get_config(f"{name}:{preset}") for preset in ("plus", "compact"))
    assert (asked.method, compact.method) == ("plus", "pgma")
    plus = identity(freeze(asked))
    asked.method = "pgma"
    assert type(build_method(asked)) is PGMA
    assert identity(freeze(asked)) == identity(freeze(compact)) | {"preset": "plus"}
    compact.method = "plus"
    assert identity(freeze(compact)) == plus | {"preset": "compact"}


def test_a_plus_run_is_never_shown_as_the_papers(tmp_path):
    config = apply_overrides(get_config("digits:plus"), {"train.steps_per_task": 150})
    results = experiment.run(config, tmp_path)
    assert results["test"]["average_accuracy"] > 0.9
    results["data"]["name"] = "mnist"
    assert ": plus (" in summary(results) and "Published" not in summary(results)


def test_codes_are_drawn_equally_from_each_classes_gaussian():
    method = build_method(tiny(method="plus", plus__gaussians=1, plus__temperature=6.0))
    method.end_task(TaskData(0, X[:80], Y[:80]))
    z = method.draw_codes(80000, np.random.default_rng(0))
    codes = method.wae.encode(X[:80]).numpy()
    classes = codes[:60], codes[60:]
    means = np.array([own.mean(axis=0) for own in classes])
    within = np.mean([np.cov(own.T, bias=True) for own in classes], axis=0) + 1e-3 * np.eye(3)
    expected = 36 * within + np.cov(means.T, bias=True)
    assert_allclose(z.mean(axis=0), means.mean(axis=0), atol=0.02)
    assert_allclose(np.cov(z.T), expected, atol=0.02 * expected.max())


def test_several_gaussians_find_a_classes_modes_but_none_sits_on_one_example():
    rng, mixture = np.random.default_rng(0), CodeMixture(2)
    codes = np.repeat([[-9, 0], [9, 0], [0, 99]], [300, 100, 1], axis=0)
    mixture.add([codes + rng.standard_normal(codes.shape)], 3, rng)
    z = mixture.draw(9000, 1.0, rng)
    assert np.mean(z[:, 0] < 0) == pytest.approx(0.75, abs=0.02)
    assert abs(z[:, 0]).min() > 3 and z[:, 1].max() < 9


def test_replay_weighs_as_the_old_classes_do_against_the_new():
    method = build_method(tiny(method="plus", plus__gaussians=1))
    method.end_task(TaskData(0, *blobs([0, 1, 2])))
    method.begin_task(TaskData(1, *blobs([2, 3])))
    assert float(method.past(a_step())) == 1.5


def test_the_solver_gets_smoothed_labels():
    method = build_method(tiny(method="plus", plus__smoothing=0.2, solver__keep=1.0))
    codes = method.wae.encode(X)
    total, _ = method.solver_loss(tf.constant(X), tf.constant(Y), codes, {}, a_step())
    logits = method.solver(X, generated=method.hypernetwork(codes))[-1].numpy()
    log_p = logits - np.log(np.exp(logits).sum(1, keepdims=True))
    assert float(total) == pytest.approx(-((0.8 * np.eye(4)[Y] + 0.05) * log_p).sum(1).mean(), 1e-5)


def test_replayed_rows_get_the_reconstruction_error_and_eq_9_stays_clean():
    method, errors = (
        build_method(tiny(method="plus", plus__gaussians=0, plus__feature_noise=0.5)),
        [],
    )
    for index, classes in enumerate(([0, 1], [2, 3])):
        x, y = blobs(classes)
        errors.append(np.mean((method.wae(x).numpy() - x) ** 2, axis=0))
        method.end_task(TaskData(index, x, y))
    bank = method.draw_samples(20000, np.random.default_rng(0))
    noise = np.std(bank["x"] - method.wae.decode(bank["z"]), axis=0)
    assert_allclose(noise, 0.5 * np.sqrt(np.mean(errors, axis=0)), rtol=0.03)
    _, terms, _ = method.wae_loss(tf.constant(X), bank, a_step())
    assert float(terms["eq9"]) == pytest.approx(0, abs=1e-8)


def test_one_class_tasks_and_a_returning_class_survive_saving(tmp_path):
    config = tiny(method="plus", **ALL, train__steps_per_task=100, loss__eq8=0.01, loss__mmd=1.0)
    learner = Learner(config).learn(*blobs([3]))
    for label in (1, 3):
        learner.learn(*blobs([label]))
    learner.save(tmp_path)
    loaded = Learner.load(tmp_path)
    assert_same_arrays(*(each.learn(*blobs([0])).method.state() for each in (learner, loaded)))
    x, y = blobs([0, 1, 3], seed=1)
    assert (loaded.predict(x) == y).mean() > 0.95


def test_warping_is_an_affine_map_about_the_middle():
    images = np.random.default_rng(0).random((3, 6, 8), np.float32)
    warped = warp(tf.constant(images.reshape(3, -1)), (6, 8), 1.5, a_step().noise).numpy()
    moves, middle = 1.5 * (2 * a_step().noise.uniform((6, 3)).numpy() - 1), np.array([2.5, 3.5])
    for image, got, (a, b, c, d, right, down) in zip(images, warped, moves.T, strict=True):
        matrix = np.eye(2) + np.array([[d, c], [b, a]]) / 4
        offset = middle - matrix @ middle + (down, right)
        expected = ndimage.affine_transform(image, matrix, offset, order=1, mode="nearest")
        assert_allclose(got.reshape(6, 8), expected, atol=1e-5)
    with pytest.raises(UserError, match="needs images"):
        build_method(tiny(train__warp=1.0))
