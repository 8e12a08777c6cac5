"""What the networks share: seeded initial weights, the dropout hook, and named variables."""

import json
from collections.abc import Callable
from typing import Any, Self

import keras
import numpy as np
import tensorflow as tf

# The caller supplies dropout, since it knows the random stream and which rows are replayed.
Dropout = Callable[[tf.Tensor], tf.Tensor]


class Initializers:
    """Makes truncated normal initializers, each with its own seed."""

    def __init__(self, rng: np.random.Generator, scale: float | None = None) -> None:
        """Uses `scale` for every kernel, or its gain times sqrt(1 / fan-in) if it is None."""
        self._rng = rng
        self._scale = scale

    def __call__(self, fan_in: int, gain: float = 1.0) -> keras.Initializer:
        """Returns the initializer of one kernel."""
        stddev = self._scale or gain * fan_in**-0.5
        return keras.initializers.TruncatedNormal(0, stddev, int(self._rng.integers(1, 2**30)))


class Rebuildable(keras.Model):
    """A model that a `.keras` file can rebuild from its constructor's plain arguments."""

    def __init__(self, name: str, **arguments: Any) -> None:
        """Keeps the subclass's arguments, apart from `init`."""
        super().__init__(name=name)
        self._arguments = json.dumps(arguments)

    def get_config(self) -> dict[str, Any]:
        """Returns those arguments."""
        return json.loads(self._arguments)

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> Self:
        """Builds the model with arbitrary initial weights, which loading then replaces."""
        return cls(**config, init=Initializers(np.random.default_rng(0)))


def named_variables(*models: keras.Model) -> dict[str, tf.Variable]:
    """Returns the weights of built models by path. Saved models use these names."""
    return {weight.path: weight.value for model in models for weight in model.weights}


def trained_variables(*models: keras.Model) -> dict[str, tf.Variable]:
    """Returns `named_variables` without the statistics of batch norm."""
    return {weight.path: weight.value for model in models for weight in model.trainable_weights}


def count_parameters(*models: keras.Model) -> int:
    """Returns the number of values in the models' trainable weights."""
    return sum(int(np.prod(w.shape)) for model in models for w in model.trainable_weights)
