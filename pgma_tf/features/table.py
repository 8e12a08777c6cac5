"""A table's numbers and categories as features."""

from collections.abc import Collection

import numpy as np
import tensorflow as tf

from pgma_tf.config import plugins
from pgma_tf.data import few_rows
from pgma_tf.features import categories, column_scales
from pgma_tf.features.base import Graph, Numbers
from pgma_tf.storage import Arrays, under_prefix

_MANY_COLUMNS = 64
_BAND_SIZES = (1e-1, 1e-2, 1e-3, 1e-4)  # In units of a constant column.


class TableFeatures(Numbers):
    """Scales numbers by the first task, and gives each category a direction of its own.

    `column_scales.py` has the scaling. A column that was constant has shown no scale. So its values
    are squashed twice, and it gets further features, each of which responds to changes of one
    smaller size alone. A missing number counts as the first task's mean, and a missing category as
    none. A column that was empty has an infinite unit and directions of zero, until a task fills it
    with numbers or with categories.
    """

    def fit(self, x: np.ndarray, y: np.ndarray) -> Arrays:
        """Returns each number's scale, and each category's features."""
        rows, categorical = self.flat(x), self.config.features.categorical
        numeric = np.setdiff1d(np.arange(rows.shape[1]), categorical)
        arrays = self._scales(rows, numeric, is_first=True)
        for k in (*categorical, *numeric[np.isinf(arrays["unit"])]):
            directions = categories.directions(rows[:, k], int(k))
            arrays[f"categories/{k}"] = directions * (k in categorical)
        return arrays | {"numeric": numeric}

    def extend(self, x: np.ndarray, categorical: Collection[int]) -> Arrays:
        """Settles each column that was empty until now."""
        if not (is_empty := np.isinf(self._scale["unit"])).any():
            return {}
        found = self._scales(self.flat(x), self._numeric, is_first=False)
        is_coded = np.isin(self._numeric, list(categorical))
        arrays = {
            name: np.where(is_empty & ~is_coded, found[name], self._scale[name])
            for name in ("mean", "unit", "gain", "missing")
        }
        for k in self._numeric[is_coded].tolist():
            arrays[f"categories/{k}"] = categories.directions(np.zeros(0), k)
        return arrays

    def _scales(self, rows: np.ndarray, numeric: np.ndarray, is_first: bool) -> Arrays:
        method = plugins.class_for("method", self.config.method)
        kept = few_rows.for_scales(column_scales.sample_of(rows), is_first)
        return column_scales.fit(kept[:, numeric], method.takes_far_values)

    def restore(self, arrays: Arrays) -> None:
        """Keeps the statistics."""
        self._numeric, self._scale = arrays["numeric"], arrays
        is_constant = arrays["is_constant"]
        self._banded = np.flatnonzero(is_constant & (is_constant.sum() <= _MANY_COLUMNS))
        tables = under_prefix("categories", arrays)
        self._categories = {k: tables[str(k)] for k in sorted(map(int, tables))}
        self.category_values = sum(table.shape[1] for table in tables.values())

    def transform(self, x: np.ndarray) -> np.ndarray:
        """Returns the numbers, and then each column of categories."""
        return self.graph().function(x.astype(np.float64)).numpy()

    def graph(self) -> Graph:
        """Returns that map, which the export shares."""
        scale = self._scale

        def function(rows: tf.Tensor) -> tf.Tensor:
            numbers = tf.gather(rows, self._numeric, axis=1)
            numbers = tf.where(tf.math.is_nan(numbers), scale["missing"], numbers)
            scaled = (numbers - scale["mean"]) / scale["unit"]
            squashed = tf.asinh(scaled)
            if scale["is_constant"].any():
                squashed = tf.where(scale["is_constant"], tf.asinh(squashed), squashed)
            features = scale["gain"] * squashed
            if len(scale.get("ramps", ())):
                features += _ramps(features, scale["ramps"])
            bands = _bands(tf.gather(scaled, self._banded, axis=1))
            parts = [tf.cast(part, tf.float32) for part in (features, *bands)]
            for k, table in self._categories.items():
                parts.append(categories.features(rows[:, k], table))
            return tf.concat(parts, axis=1)

        return self.on_rows(function)


def _ramps(features: tf.Tensor, ramps: np.ndarray) -> tf.Tensor:
    """Returns each column's sum of ramps, which only models of format 3 have.

    A ramp is a column, the values at which it starts and ends, and its slope between them.
    """
    columns, starts, ends, slopes = ramps.T
    places = columns.astype(np.int32)
    within = tf.gather(features, places, axis=1)
    within = tf.clip_by_value(within, np.minimum(starts, ends), np.maximum(starts, ends))
    heights = tf.transpose(slopes * (within - starts))
    return tf.transpose(tf.math.unsorted_segment_sum(heights, places, features.shape[1]))


def _bands(scaled: tf.Tensor) -> list[tf.Tensor]:
    """Returns, for each size, a feature that peaks at a change of that size and then fades."""
    return [size * scaled / (size**2 + scaled**2) for size in _BAND_SIZES]
