"""Mixed precision for the training step. Weights, losses and predictions stay float32."""

import contextlib
from collections.abc import Iterator

import keras

from pgma_tf.training.method import Method


@contextlib.contextmanager
def as_configured(method: Method) -> Iterator[None]:
    """Makes the method's networks compute in `train.precision` while a step is traced."""
    layers = []
    if method.config.train.precision == "bfloat16":
        # A method may hold a network that it does not save, such as a copy of the old solver.
        for value in (*method.networks.values(), *vars(method).values()):
            if isinstance(value, keras.Model):
                layers += value._flatten_layers()
    before = [layer.dtype_policy for layer in layers]
    for layer in layers:
        layer.dtype_policy = "mixed_bfloat16"
    try:
        yield
    finally:
        for layer, policy in zip(layers, before, strict=True):
            layer.dtype_policy = policy
