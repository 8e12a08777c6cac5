"""Fingerprints of what a method holds in Python, to name the state that it forgets to save."""

import collections
from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from pgma_tf import storage
from pgma_tf.training.method import Method

Fingerprints = dict[str, Any]

_NOT_THE_METHODS = ("config", "inputs", "strategy", "optimizers")
_DEPTH = 6  # Objects may refer to each other.


def of_instance(method: Method) -> Fingerprints:
    """Returns a fingerprint of each attribute."""
    own = {name: value for name, value in vars(method).items() if name not in _NOT_THE_METHODS}
    return {f"self.{name}": _fingerprint(value) for name, value in own.items()}


def of_class(method: type[Method]) -> Fingerprints:
    """Returns a fingerprint of each attribute that all instances share."""
    return {
        f"{base.__name__}.{name}": _fingerprint(value)
        for base in method.__mro__
        for name, value in vars(base).items()
        if not name.startswith("__")
    }


def differing(first: Fingerprints, second: Fingerprints) -> list[str]:
    """Returns the names whose values differ, or that only one side has."""
    return [name for name in first | second if first.get(name) != second.get(name)]


def _fingerprint(value: Any, depth: int = _DEPTH) -> Any:
    """Returns something that is equal for equal content, or None for what holds no state."""
    if isinstance(value, str | bytes | int | float | np.generic):
        return repr(value)
    if not depth or isinstance(value, Method) or tf.is_symbolic_tensor(value):
        return None
    if isinstance(value, tf.Tensor | tf.Variable | keras.Variable):
        value = np.asarray(value.numpy())
    if isinstance(value, np.ndarray) and value.dtype != object:
        return storage.digest(value)
    return [_fingerprint(part, depth - 1) for part in _parts(value)] or None


def _parts(value: Any) -> list[Any]:
    if isinstance(value, keras.Layer | keras.Optimizer):
        return list(value.variables)
    if isinstance(value, np.random.Generator):
        return [value.bit_generator.state]
    if isinstance(value, np.random.RandomState):
        return list(value.get_state())
    if isinstance(value, Mapping):
        return [part for pair in value.items() for part in pair]
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    if isinstance(value, np.ndarray):
        return list(value.flat)
    if isinstance(value, list | tuple | collections.deque):
        return list(value)
    return [] if callable(value) else list(getattr(value, "__dict__", {}).values())
