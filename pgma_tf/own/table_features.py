"""A table's numbers and categories as features."""

import math
from collections.abc import Iterator

import numpy as np
import tensorflow as tf

from pgma_tf.features.base import Graph, Numbers
from pgma_tf.own import limits
from pgma_tf.storage import Arrays
from pgma_tf.training.randomness import stream

_LINEAR_RANGE = 3.0  # In standard deviations.
_MANY_COLUMNS = 64
_BAND_SIZES = (1e-1, 1e-2, 1e-3, 1e-4)  # In units of a constant column.
_SPARE = (8, 32)  # The fewest and most values that a column keeps for later categories.
_CATEGORY_SIZE = 0.5  # Two categories are then about as far apart as two standard deviations.


class TableFeatures(Numbers):
    """Standardises numbers by the first task, and gives each category a direction of its own.

    Far-out values grow only logarithmically, since later classes may lie far from the first. A
    column that was constant has shown no scale. So its values are squashed twice, and it gets
    further features, each of which responds to changes of one smaller size alone. A missing number
    counts as the first task's mean, and a missing category as none. A column of numbers that was
    empty has an infinite unit, until a task fills it.
    """

    def fit(self, x: np.ndarray, y: np.ndarray) -> Arrays:
        """Returns each number's mean and unit, and each category's features."""
        rows, categorical = x.reshape(len(x), -1), self.config.features.categorical
        numeric = np.setdiff1d(np.arange(rows.shape[1]), categorical)

        def blocks() -> Iterator[np.ndarray]:
            for block in np.array_split(rows, rows.size // 2**22 + 1):
                yield block[:, numeric].astype(np.float32).astype(np.float64)

        count = np.maximum(sum((~np.isnan(block)).sum(axis=0) for block in blocks()), 1)
        mean = sum(np.nansum(block, axis=0) for block in blocks()) / count
        variance = sum(np.nansum(np.square(block - mean), axis=0) for block in blocks()) / count
        high, low = (f.reduce(rows, axis=0)[numeric].astype(np.float32) for f in (np.fmax, np.fmin))
        is_constant = ~(high > low)
        unit = np.where(is_constant, np.abs(mean) + (mean == 0), _LINEAR_RANGE * np.sqrt(variance))
        if _share_a_unit((high.astype(np.float64) - low)[~is_constant]):
            unit = np.full_like(unit, _LINEAR_RANGE * np.sqrt(variance[~is_constant].mean()))
        unit[np.isnan(high)], is_constant[np.isnan(high)] = np.inf, False
        arrays = {"numeric": numeric, "mean": mean, "unit": unit, "is_constant": is_constant}
        return arrays | {f"categories/{k}": _directions(rows[:, k], k) for k in categorical}

    def extend(self, x: np.ndarray) -> Arrays:
        """Takes the mean and unit of each column that was empty until now, and so gave zeros."""
        if not (is_open := np.isinf(self._unit)).any():
            return {}
        found = self.fit(x, x)
        mean = np.where(is_open, found["mean"], self._mean)
        return {"mean": mean, "unit": np.where(is_open, found["unit"], self._unit)}

    def restore(self, arrays: Arrays) -> None:
        """Keeps the statistics."""
        self._numeric, self._mean, self._unit = arrays["numeric"], arrays["mean"], arrays["unit"]
        self._is_constant = arrays["is_constant"]
        few = self._is_constant.sum() <= _MANY_COLUMNS
        self._banded = np.flatnonzero(self._is_constant & few)
        others = np.setdiff1d(np.arange(math.prod(self.example_shape)), self._numeric)
        self._categories = {int(k): arrays[f"categories/{k}"] for k in others}

    def transform(self, x: np.ndarray) -> np.ndarray:
        """Returns the numbers, and then each column of categories."""
        return self.graph().function(x.astype(np.float32)).numpy()

    def graph(self) -> Graph:
        """Returns that map, which the export shares."""
        flat = super().graph().function

        def function(x: tf.Tensor) -> tf.Tensor:
            rows = flat(x)
            numbers = tf.cast(tf.gather(rows, self._numeric, axis=1), tf.float64)
            numbers = tf.where(tf.math.is_nan(numbers), self._mean, numbers)
            scaled = (numbers - self._mean) / self._unit
            numbers = tf.where(self._is_constant, tf.asinh(tf.asinh(scaled)), tf.asinh(scaled))
            bands = _bands(tf.gather(scaled, self._banded, axis=1))
            parts = [tf.cast(part, tf.float32) for part in (numbers, *bands)]
            for k, table in self._categories.items():
                none = len(table) - 1.0
                places = tf.where((rows[:, k] >= 0) & (rows[:, k] < none), rows[:, k], none)
                parts.append(tf.gather(table, tf.cast(places, tf.int32)))
            return tf.concat(parts, axis=1)

        return self.on_numbers(function)


def _bands(scaled: tf.Tensor) -> list[tf.Tensor]:
    """Returns, for each size, a feature that peaks at a change of that size and then fades."""
    return [size * scaled / (size**2 + scaled**2) for size in _BAND_SIZES]


def _directions(column: np.ndarray, number: int) -> np.ndarray:
    """Returns a row for every category that there may ever be, and a last row of zeros for none.

    Those of the first task are one-hot. So are the next few, in spare values that the rest share
    as random directions.
    """
    seen = np.unique(column[(column >= 0) & (column < limits.CATEGORIES)]).astype(int)
    later = np.setdiff1d(np.arange(limits.CATEGORIES), seen)
    spare = int(np.clip(len(seen), *_SPARE))
    random = stream(0, "categories", number).standard_normal((len(later), spare))
    random[:spare] = np.eye(spare)[: len(later)]
    table = np.zeros((limits.CATEGORIES + 1, len(seen) + spare), np.float32)
    table[seen, np.arange(len(seen))] = 1
    table[later, len(seen) :] = random / np.linalg.norm(random, axis=1, keepdims=True)
    return _CATEGORY_SIZE * table


def _share_a_unit(ranges: np.ndarray) -> bool:
    """Tells whether there are many columns with like ranges, as pixels and embeddings have.

    Scaling each of those apart would blow up the ones that are nearly constant.
    """
    return len(ranges) >= _MANY_COLUMNS and ranges.max() <= 10 * np.quantile(ranges, 0.1)
