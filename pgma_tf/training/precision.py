"""Mixed precision for the training step. Weights, losses and predictions stay float32."""

import contextlib
from collections.abc import Iterator

import keras

from pgma_tf.training.method import Method


@contextlib.contextmanager
def as_configured(method: Method) -> Iterator[None]:
    """Makes the method's networks compute in `train.precision` while a step is traced."""
    models = [value for value in vars(method).values() if isinstance(value, keras.Model)]
    is_mixed = method.config.train.precision == "bfloat16"
    layers = [layer for model in models if is_mixed for layer in model._flatten_layers()]
    before = [layer.dtype_policy for layer in layers]
    for layer in layers:
        layer.dtype_policy = "mixed_bfloat16"
    try:
        yield
    finally:
        for layer, policy in zip(layers, before, strict=True):
            layer.dtype_policy = policy
