"""Where and in which type a step computes."""

import numpy as np
import pytest
import tensorflow as tf
from helpers import a_step, bank_of, blobs, build_method, tiny
from numpy.testing import assert_allclose

from pgma_tf import Learner, runtime
from pgma_tf.features.pretrained.extractors import _resizer
from pgma_tf.training import precision
from pgma_tf.training.randomness import Noise

CONV = {"wae__kind": "conv", "wae__hidden": (4, 4), "wae__batch_norm": True}


def product_types(function):
    graph = tf.function(function, autograph=False).get_concrete_function().graph
    products = [op for op in graph.get_operations() if "MatMul" in op.type]
    return {op.get_attr("T") for op in products if "layer_" in op.name}


def test_only_the_step_computes_in_bfloat16():
    method = build_method(tiny(train__precision="bfloat16"))
    x, y = tf.ones((32, 6)), tf.zeros(32, tf.int32)
    bank, losses = bank_of(method, tf.ones((50, 3))), {}
    with precision.as_configured(method):
        types = product_types(lambda: losses.update(method.step(x, y, bank, a_step())))
    assert types == {tf.bfloat16}
    kept = (*losses.values(), *method.variables().values())
    assert {each.dtype for each in kept} == {tf.float32}
    assert product_types(lambda: method.logits(x)) == {tf.float32}


@pytest.mark.parametrize(
    "changes",
    [
        {},
        # Rounding can turn the axes of this method's noise, so only means over many rows agree.
        {"method": "plus", "hypernetwork__keep": 0.8, "plus__gaussians": 1}
        | {"replay__bank_size": 4000, "replay__batch_size": 4000},
        {"method": "gr"},
        {"method": "lwf"},
        {"method": "imm", "imm__drop_transfer": True},
        CONV | {"features__kind": "pixels"},
    ],
    ids=str,
)
def test_bfloat16_gives_the_losses_of_float32_but_for_rounding(changes):
    def losses(kind):
        config = tiny(train__precision=kind, train__steps_per_task=2, **changes)
        learner, reports = Learner(config, range(4)), []
        for classes in ([0, 1], [2, 3]):
            x, y = blobs(classes)
            if "wae__kind" in changes:
                x = np.clip(128 + 12 * x[:, :, None] + x[:, None], 0, 255).astype(np.uint8)
            learner.learn(x, y, validation=(x, y), on_progress=reports.append)
        return [value for report in reports for value in report.losses.values()]

    mixed, plain = losses("bfloat16"), losses("float32")
    assert mixed != plain
    assert_allclose(mixed, plain, rtol=0.1, atol=0.03)


def test_seeds_are_made_on_the_host():
    def draw(key):
        with tf.device("/device:GPU:0"):
            return Noise(key, key).repeated().normal((2,))

    graph = tf.function(draw).get_concrete_function(tf.TensorSpec((), tf.int32)).graph
    devices = {op.type: op.device for op in graph.get_operations()}
    assert devices["Pack"] == "/device:CPU:0"
    assert devices["StatelessRandomNormalV2"] == "/device:GPU:0"


@pytest.mark.parametrize("side", [5, 30])
def test_two_products_resize_as_tensorflow_does(side):
    image = np.random.default_rng(0).random((9, 14), np.float32)
    expected = tf.image.resize(image[..., None], (side, side), "bicubic", antialias=True)[..., 0]
    assert_allclose(_resizer(9, side) @ image @ _resizer(14, side).T, expected, atol=1e-5)


@pytest.mark.parametrize(("share", "expected"), [("", 16), ("0", 16), ("4", 4), ("64", 16)])
def test_pools_follow_the_cores_that_a_process_has(share, expected, monkeypatch):
    monkeypatch.setattr(runtime, "usable_cores", lambda: 16)
    monkeypatch.setenv("TF_NUM_INTRAOP_THREADS", share)
    assert runtime.own_cores() == expected


def test_a_network_that_is_only_in_networks_computes_in_bfloat16_too():
    method = build_method(tiny(method="adam", train__precision="bfloat16"))
    solver = vars(method).pop("solver")
    with precision.as_configured(method):
        assert solver.compute_dtype == "bfloat16"
    assert solver.compute_dtype == "float32"
