"""The features of a column of categories."""

import numpy as np
import tensorflow as tf

from pgma_tf.data.few_rows import common
from pgma_tf.storage.columns import MOST_CATEGORIES
from pgma_tf.training.randomness import stream

_SPARE = (8, 32)  # The fewest and most values that a column keeps for other categories.
_CATEGORY_SIZE = 0.5  # Two categories are then about as far apart as two standard deviations.
_WAVES = 2.0**40  # So many that the nearest two hashes get unrelated sines.


def directions(column: np.ndarray, number: int) -> np.ndarray:
    """Returns a row for every category that may ever be named, and a last row of zeros for none.

    The common ones of the first task are one-hot. So are the next few, in spare values that the
    rest share as random directions. The more rows have rare ones, as in a small batch, the more
    values are spare. The table shows nothing else of those.
    """
    seen = common(column[(column >= 0) & (column < MOST_CATEGORIES)]).astype(int)
    later = np.setdiff1d(np.arange(MOST_CATEGORIES), seen)
    filled = column[~np.isnan(column)]
    rare_share = np.isin(filled, seen, invert=True).sum() / max(len(filled), 1)
    spare = int(np.clip(max(len(seen), rare_share * _SPARE[1]), *_SPARE))
    random = stream(0, "categories", number).standard_normal((len(later), spare))
    random[:spare] = np.eye(spare)[: len(later)]
    table = np.zeros((MOST_CATEGORIES + 1, len(seen) + spare), np.float32)
    table[seen, np.arange(len(seen))] = 1
    table[later, len(seen) :] = random / np.linalg.norm(random, axis=1, keepdims=True)
    return _CATEGORY_SIZE * table


def features(column: tf.Tensor, table: np.ndarray) -> tf.Tensor:
    """Returns the directions of a column's positions and hashes, given what `directions` did."""
    none = len(table) - 1.0
    places = tf.where((column >= 0) & (column < none), column, none)
    return tf.gather(table, tf.cast(places, tf.int32)) + _of_hashes(column, table)


def _of_hashes(column: tf.Tensor, table: np.ndarray) -> tf.Tensor:
    """Returns a random direction for each hash, which lies between -1 and 0, and else zeros.

    Its values are sines of the hash. The last category's row gives their frequencies, since it is
    random in the spare values and zero in the others.
    """
    hashes = tf.where((column > -1) & (column < 0), column, tf.zeros_like(column))
    frequencies = _WAVES * table[-2].astype(np.float64)
    sines = tf.cast(tf.sin(hashes[:, None] * frequencies), tf.float32)
    return _CATEGORY_SIZE * tf.math.l2_normalize(sines, axis=1)
