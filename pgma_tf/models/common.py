"""What the networks share: seeded initial weights, the dropout hook, and named variables."""

import contextlib
import itertools
import json
import random
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Self

import keras
import numpy as np
import psutil
import tensorflow as tf
from keras.src.backend.common import global_state

from pgma_tf.errors import UserError, out_of_room
from pgma_tf.storage import Arrays

_NAME_COUNTS = "object_name_uids"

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


@contextlib.contextmanager
def repeatable(seed: int) -> Iterator[None]:
    """Gives the layers that are made within it the same names and seeds in every process.

    Keras numbers unnamed layers by how many the process has made, and seeds them from `random`.
    """
    counts, state = global_state.get_global_attribute(_NAME_COUNTS), random.getstate()
    global_state.set_global_attribute(_NAME_COUNTS, None)
    random.seed(seed)
    try:
        yield
    finally:
        global_state.set_global_attribute(_NAME_COUNTS, counts)
        random.setstate(state)


def require_room(weights: int) -> None:
    """Refuses a network that cannot be trained. Linux may grant the memory, and then kill."""
    if 4 * weights > psutil.virtual_memory().total / 3:
        raise out_of_room(MemoryError())


def require_shape(what: str, tensor: tf.Tensor | None, shape: tuple[int, ...]) -> None:
    """Refuses what a user's network returned for two examples, unless it has the right shape."""
    found = getattr(tensor, "shape", "nothing")
    if found != shape:
        raise UserError(f"For 2 examples, the {what} must have the shape {shape}, not {found}.")


def weights_of(*widths: int) -> int:
    """Returns the weights of a perceptron, without its biases."""
    return sum(a * b for a, b in itertools.pairwise(widths))


def named_variables(*models: keras.Model) -> dict[str, tf.Variable]:
    """Returns the whole state of built models by path. Saved models use these names."""
    return _by_path(variable for model in models for variable in model.variables)


def trained_variables(*models: keras.Model) -> dict[str, tf.Variable]:
    """Returns `named_variables` without the statistics of batch norm and the like."""
    return _by_path(weight for model in models for weight in model.trainable_weights)


def _by_path(variables: Iterable[keras.Variable]) -> dict[str, tf.Variable]:
    named: dict[str, tf.Variable] = {}
    for variable in variables:  # A user's layers may share a name.
        name = f"{variable.path}_{len(named)}" if variable.path in named else variable.path
        named[name] = variable.value
    return named


def count_parameters(*models: keras.Model) -> int:
    """Returns the number of values in the models' trainable weights."""
    return sum(int(np.prod(w.shape)) for model in models for w in model.trainable_weights)


def values_of(variables: Mapping[str, tf.Variable]) -> Arrays:
    """Returns a copy of named variables."""
    return {name: variable.numpy() for name, variable in variables.items()}


def assign(variables: Mapping[str, tf.Variable], arrays: Arrays) -> None:
    """Undoes `values_of`."""
    for name, variable in variables.items():
        variable.assign(arrays[name])
