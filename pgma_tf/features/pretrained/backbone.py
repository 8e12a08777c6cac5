"""Copies a user's Keras model, and checks the copy. Keras can lose weights without an error."""

import tempfile
from pathlib import Path

import keras
import numpy as np

from pgma_tf.errors import UserError
from pgma_tf.features.base import Extractor

_COMPARED = 16  # Examples, from all over the first task.
_ADVICE = (
    "Create all of its layers in __init__, return its arguments from get_config, and call it once "
    "before you save it or make the Learner."
)


class Backbone:
    """A Keras model as it was when a learner got it.

    Attributes:
        arrays: What `KerasModel.fit` would return for a file that holds the model.
    """

    def __init__(self, network: keras.Model) -> None:
        """Saves the model."""
        if not isinstance(network, keras.Model):
            raise UserError(f"A backbone must be a keras.Model, not a {type(network).__name__}.")
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "extractor.keras"
            try:
                network.save(path)
            except (NotImplementedError, TypeError, ValueError) as error:
                raise UserError(f"Keras cannot save the backbone: {error} {_ADVICE}") from error
            self.arrays = {"file": np.frombuffer(path.read_bytes(), np.uint8)}
        self._network = network
        self._values = [(weight, weight.numpy()) for weight in network.weights]

    def require_same(self, copy: Extractor, x: np.ndarray) -> None:
        """Refuses a copy that differs from the model as it was. It may have been trained since."""
        present = [(weight, weight.numpy()) for weight, _ in self._values]
        try:
            _assign(self._values)
            require_same_outputs(self._network, copy, x)
        finally:
            _assign(present)


def _assign(values: list[tuple[keras.Variable, np.ndarray]]) -> None:
    for weight, value in values:
        weight.assign(value)


def require_same_outputs(original: keras.Model, copy: Extractor, x: np.ndarray) -> None:
    """Refuses a copy whose features of some of `x` are not the original's outputs."""
    some = x[:: len(x) // _COMPARED + 1].astype(np.float32)
    found = copy.transform(some)
    output = original(keras.ops.convert_to_tensor(some), training=False)
    expected = np.asarray(output, np.float32).reshape(len(some), -1)
    rounding = 1e-3 if output.dtype.size >= 4 else 5e-2  # 16 bits hold two or three digits.
    tolerance = rounding * np.abs(np.nan_to_num(expected)).max()
    if found.shape != expected.shape or not np.allclose(found, expected, 0, tolerance, True):
        raise UserError(
            f"The Keras model gives other outputs once it has been saved and loaded. {_ADVICE}"
        )
