"""The networks behave as Keras models, and a Keras model can be the backbone."""

import os
import subprocess
import sys

import keras
import numpy as np
import pytest
from helpers import blobs, tiny
from numpy.testing import assert_allclose

from pgma_tf import Learner, UserError
from pgma_tf.models.common import named_variables

IMAGES = np.random.default_rng(0).integers(0, 256, (8, 6, 6), np.uint8)
ROWS = IMAGES.reshape(8, 36).astype(np.float32) / 255


@pytest.fixture(scope="module", params=["dense", "conv"])
def trained_method(request):
    config = tiny(wae__kind=request.param, wae__hidden=(4, 3), train__steps_per_task=2)
    config.wae.batch_norm = request.param == "conv"
    config.hypernetwork.rows_per_tnet = 3
    return Learner(config, classes=range(2)).learn(IMAGES, np.arange(8) % 2).method


def test_summaries_show_every_shape(trained_method):
    method = trained_method
    shapes = {
        method.solver: "(None, 24)",
        method.hypernetwork: "(None, 3, 2)",
        method.wae: "(None, 36)",
        method.wae.encoder: "(None, 3)",
    }
    for model, shape in shapes.items():
        lines = []
        model.summary(print_fn=lambda text, lines=lines, **_: lines.append(text), line_length=100)
        text = "\n".join(lines)
        assert shape in text and "?" not in text and "unbuilt" not in text


def test_loaded_keras_files_predict_as_the_method_does(trained_method, tmp_path):
    method, loaded = trained_method, []
    for model in (method.wae, method.hypernetwork, method.solver):
        model.save(tmp_path / "model.keras")
        loaded.append(keras.saving.load_model(tmp_path / "model.keras"))
        assert named_variables(loaded[-1]).keys() == named_variables(model).keys()
    wae, hypernetwork, solver = loaded
    generated = hypernetwork.predict(wae.encoder.predict(ROWS, verbose=0), verbose=0)
    assert_allclose(
        solver.predict((ROWS, generated), verbose=0)[-1], method.predict(ROWS), atol=1e-5
    )
    assert_allclose(wae.predict(ROWS, verbose=0), method.wae(ROWS), atol=1e-5)
    zeros = {name: 0 * weights for name, weights in generated.items()}
    assert_allclose(
        solver.predict(ROWS, verbose=0)[-1], solver(ROWS, generated=zeros)[-1], atol=1e-5
    )


def test_a_backbone_in_memory_is_frozen_and_saved_with_the_model(tmp_path):
    backbone = keras.Sequential([keras.Input((6,)), keras.layers.Dense(4)])
    (kernel, bias), (x, y) = backbone.get_weights(), blobs([0, 1])
    learner = Learner(tiny(method="lda"), backbone=backbone)
    backbone.set_weights([0 * kernel, bias])
    learner.learn(x, y).save(tmp_path)
    assert_allclose(
        Learner.load(tmp_path).model.features.extractor.transform(x), x @ kernel, atol=1e-5
    )
    with pytest.raises(UserError, match=r"must be a keras\.Model"):
        Learner(backbone="resnet")


@pytest.mark.multiprocess
def test_a_graph_that_returns_a_generated_hidden_layer_can_be_optimised():
    script = """
import pgma_tf, numpy as np, tensorflow as tf
from pgma_tf.models.common import Initializers
from pgma_tf.models.solver import Solver
solver = Solver((6, 5, 2), (0.5, 0), Initializers(np.random.default_rng(0)))
tf.function(lambda x, p: solver(x, generated={"layer_0": p}))(tf.ones((4, 6)), tf.ones((4, 3, 5)))
"""
    talkative = os.environ | {"TF_CPP_MIN_LOG_LEVEL": "0"}
    done = subprocess.run(
        [sys.executable, "-c", script], env=talkative, capture_output=True, text=True, check=True
    )
    assert "remapper failed" not in done.stderr
