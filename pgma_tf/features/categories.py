"""The features of a column of categories."""

import numpy as np
import tensorflow as tf

from pgma_tf.own import limits
from pgma_tf.training.randomness import stream

_SPARE = (8, 32)  # The fewest and most values that a column keeps for later categories.
_CATEGORY_SIZE = 0.5  # Two categories are then about as far apart as two standard deviations.


def directions(column: np.ndarray, number: int) -> np.ndarray:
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


def features(column: tf.Tensor, table: np.ndarray) -> tf.Tensor:
    """Looks up a column's categories in what `directions` returned."""
    none = len(table) - 1.0
    places = tf.where((column >= 0) & (column < none), column, none)
    return tf.gather(table, tf.cast(places, tf.int32))
