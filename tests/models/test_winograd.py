"""Winograd's convolutions, against sums written out in NumPy."""

import itertools

import keras
import numpy as np
import pytest
import tensorflow as tf
from helpers import build_method, tiny

from pgma_tf.benchmark import arithmetic
from pgma_tf.config import freeze
from pgma_tf.errors import UserError
from pgma_tf.methods.pgma import PGMA
from pgma_tf.models import winograd
from pgma_tf.training.method import InputSpec

CONV = {"wae__kind": "conv", "wae__hidden": (16, 32), "wae__kernel_size": 4}


def derivatives(fine, kernel, coarse):
    """Of the sum of coarse[i, j] kernel[s, t] fine[2i + s - 1, 2j + t - 1], by each factor.

    These are a convolution, its transpose and their kernel's gradient.
    """
    by_fine, by_kernel, by_coarse = (np.zeros(a.shape) for a in (fine, kernel, coarse))
    for i, j, s, t in itertools.product(*map(range, (*coarse.shape[1:3], 4, 4))):
        u, v = 2 * i + s - 1, 2 * j + t - 1
        if 0 <= u < fine.shape[1] and 0 <= v < fine.shape[2]:
            by_fine[:, u, v] += coarse[:, i, j] @ kernel[s, t].T
            by_kernel[s, t] += fine[:, u, v].T @ coarse[:, i, j]
            by_coarse[:, i, j] += fine[:, u, v] @ kernel[s, t]
    return by_fine, by_kernel, by_coarse


def relative_error(ours, expected):
    return np.linalg.norm(ours - expected) / np.linalg.norm(expected)


@pytest.mark.parametrize("is_transposed", [False, True])
@pytest.mark.parametrize("sides", [(1, 2), (3, 5), (7, 7), (14, 14), (28, 16), (11, 30)], ids=str)
def test_outputs_and_gradients_are_those_of_the_sums(sides, is_transposed):
    halves = [(side + 1) // 2 for side in sides]
    sides = [2 * half for half in halves] if is_transposed else sides
    rng = np.random.default_rng(0)
    fine, kernel, coarse = (
        rng.normal(size=shape) for shape in [(3, *sides, 4), (4, 4, 4, 6), (3, *halves, 6)]
    )
    by_fine, by_kernel, by_coarse = derivatives(fine, kernel, coarse)
    x, upstream = (coarse, fine) if is_transposed else (fine, coarse)
    y, by_x = (by_fine, by_coarse) if is_transposed else (by_coarse, by_fine)
    kind = keras.layers.Conv2DTranspose if is_transposed else keras.layers.Conv2D
    layer, bias = kind(y.shape[-1], 4, 2, "same"), rng.normal(size=y.shape[-1])
    layer.build(x.shape)
    layer.set_weights([kernel, bias])
    assert winograd.suits(layer)

    x = tf.Variable(x, dtype=tf.float32)
    with tf.GradientTape() as tape:
        output = winograd.apply(layer, x)
    gradients = tape.gradient(output, [x, layer.kernel.value], tf.constant(upstream, tf.float32))
    for ours, expected in zip([output, *gradients], [y + bias, by_x, by_kernel], strict=True):
        assert relative_error(ours, expected) < 5e-5


@pytest.mark.parametrize("batch_norm", [False, True])
def test_the_key_saves_arithmetic_in_training_and_leaves_prediction_alone(batch_norm):
    def outcome(is_on):
        config = tiny(**CONV, wae__winograd=is_on, wae__batch_norm=batch_norm)
        method = PGMA(freeze(config), InputSpec((14, 14, 1), True), 4)
        x = tf.constant(np.random.default_rng(0).random((32, 196), np.float32))
        logits = method.logits(x).numpy()
        trained = method.wae.decode(method.wae.encode(x, training=True), training=True).numpy()
        return logits, trained - trained.mean(axis=0), arithmetic.of_step(method, {})

    (logits, trained, work), (plain_logits, plain_trained, plain_work) = map(outcome, (True, False))
    assert np.array_equal(logits, plain_logits)
    assert 0 < relative_error(trained, plain_trained) < 1e-3
    assert work < 0.8 * plain_work


@pytest.mark.parametrize(
    "change", [{"wae__kind": "dense"}, {"wae__kernel_size": 2}, {"train__precision": "bfloat16"}]
)
def test_settings_that_it_cannot_serve_are_refused(change):
    with pytest.raises(UserError, match=r"config\.wae\.winograd needs"):
        build_method(tiny(**CONV | change, wae__winograd=True))
