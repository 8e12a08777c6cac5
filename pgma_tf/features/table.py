"""A table's numbers and categories as features."""

from collections.abc import Collection, Iterator

import numpy as np
import tensorflow as tf

from pgma_tf.features.base import Graph, Numbers
from pgma_tf.own import limits
from pgma_tf.storage import Arrays, under_prefix
from pgma_tf.training.randomness import stream

_LINEAR_RANGE = 3.0  # In standard deviations.
_ROUNDING = 1e-14
_MANY_COLUMNS = 64
_BAND_SIZES = (1e-1, 1e-2, 1e-3, 1e-4)  # In units of a constant column.
_SPARE = (8, 32)  # The fewest and most values that a column keeps for later categories.
_CATEGORY_SIZE = 0.5  # Two categories are then about as far apart as two standard deviations.


class TableFeatures(Numbers):
    """Standardises numbers by the first task, and gives each category a direction of its own.

    Far-out values grow only logarithmically, since later classes may lie far from the first. A
    column that was constant has shown no scale. So its values are squashed twice, and it gets
    further features, each of which responds to changes of one smaller size alone. A missing number
    counts as the first task's mean, and a missing category as none. A column that was empty has an
    infinite unit and directions of zero, until a task fills it with numbers or with categories.
    """

    def fit(self, x: np.ndarray, y: np.ndarray) -> Arrays:
        """Returns each number's mean and unit, and each category's features."""
        rows, categorical = self.flat(x), self.config.features.categorical
        numeric = np.setdiff1d(np.arange(rows.shape[1]), categorical)

        def blocks() -> Iterator[np.ndarray]:
            for block in np.array_split(rows, rows.size // 2**22 + 1):
                yield block[:, numeric].astype(np.float64)

        count = np.maximum(sum((~np.isnan(block)).sum(axis=0) for block in blocks()), 1)
        mean = sum(np.nansum(block, axis=0) for block in blocks()) / count
        variance = sum(np.nansum(np.square(block - mean), axis=0) for block in blocks()) / count
        high, low = (f.reduce(rows, axis=0)[numeric].astype(np.float64) for f in (np.fmax, np.fmin))
        is_constant = ~(high - low > _ROUNDING * np.abs(high))
        unit = np.where(is_constant, np.abs(mean) + (mean == 0), _LINEAR_RANGE * np.sqrt(variance))
        if _share_a_unit((high - low)[~is_constant]):
            unit = np.full_like(unit, _LINEAR_RANGE * np.sqrt(variance[~is_constant].mean()))
        unit[np.isnan(high)], is_constant[np.isnan(high)] = np.inf, False
        arrays = {"numeric": numeric, "mean": mean, "unit": unit, "is_constant": is_constant}
        for k in (*categorical, *numeric[np.isnan(high)]):
            arrays[f"categories/{k}"] = _directions(rows[:, k], int(k)) * (k in categorical)
        return arrays

    def extend(self, x: np.ndarray, categorical: Collection[int]) -> Arrays:
        """Settles each column that was empty until now, and so gave zeros."""
        if not (is_empty := np.isinf(self._unit)).any():
            return {}
        is_coded, found = np.isin(self._numeric, list(categorical)), self.fit(x, x)
        arrays = {
            name: np.where(is_empty & ~is_coded, found[name], old)
            for name, old in (("mean", self._mean), ("unit", self._unit))
        }
        coded = self._numeric[is_coded].tolist()
        return arrays | {f"categories/{k}": _directions(np.zeros(0), k) for k in coded}

    def restore(self, arrays: Arrays) -> None:
        """Keeps the statistics."""
        self._numeric, self._mean, self._unit = arrays["numeric"], arrays["mean"], arrays["unit"]
        self._is_constant = arrays["is_constant"]
        few = self._is_constant.sum() <= _MANY_COLUMNS
        self._banded = np.flatnonzero(self._is_constant & few)
        tables = under_prefix("categories", arrays)
        self._categories = {k: tables[str(k)] for k in sorted(map(int, tables))}

    def transform(self, x: np.ndarray) -> np.ndarray:
        """Returns the numbers, and then each column of categories."""
        return self.graph().function(x.astype(np.float64)).numpy()

    def graph(self) -> Graph:
        """Returns that map, which the export shares."""

        def function(rows: tf.Tensor) -> tf.Tensor:
            numbers = tf.gather(rows, self._numeric, axis=1)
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

        return self.on_rows(function)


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
