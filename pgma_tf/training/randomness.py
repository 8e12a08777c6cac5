"""Randomness derived from the seed, the task and the step.

Nothing here has a state that outlives a step. So a resumed run draws what the unbroken one would
have drawn, and evaluating or logging more often changes no result.
"""

import zlib
from collections.abc import Callable, Sequence

import numpy as np
import tensorflow as tf

from pgma_tf.models.common import Dropout
from pgma_tf.training import replicas

# Random kernels read their seed on the host, so one made on a GPU would be copied for each draw.
HOST = "/device:CPU:0"


def stream(seed: int, purpose: str, task: int = 0) -> np.random.Generator:
    """Returns a generator that is independent of every other purpose's and task's."""
    return np.random.default_rng([seed, zlib.crc32(purpose.encode()), task])


def batch_indices(rng: np.random.Generator, examples: int, steps: int, size: int) -> np.ndarray:
    """Returns (steps, size) row numbers that pass through the examples in shuffled epochs."""
    epochs = steps * size // examples + 1
    order = np.concatenate([rng.permutation(examples).astype(np.int32) for _ in range(epochs)])
    return order[: steps * size].reshape(steps, size)


def independent_batches(
    rng: np.random.Generator, examples: int, steps: int, size: int
) -> np.ndarray:
    """Returns (steps, size) row numbers. Each batch is a draw of its own, without replacement."""
    draws = [rng.choice(examples, size, replace=size > examples) for _ in range(steps)]
    return np.array(draws, np.int32)


BATCHES = {"epochs": batch_indices, "independent": independent_batches}  # By `train.batches`.


class Noise:
    """The random draws of one compiled step. Each call gives an independent draw.

    Every replica gets the same draws; `for_rows` gives each its share.
    """

    def __init__(self, key: tf.Tensor, step: tf.Tensor) -> None:
        """Takes the task's key and the step's number, both integers."""
        with tf.device(HOST):
            self._key = tf.cast(key, tf.int64)
            self._step = tf.cast(step, tf.int64)
        self._draws = 0

    def _seed(self) -> tf.Tensor:
        self._draws += 1
        with tf.device(HOST):
            return tf.stack([self._key + self._draws, self._step])

    def repeated(self) -> "Noise":
        """Returns draws that are independent of these, but the same each time within the step."""
        with tf.device(HOST):
            return Noise(self._key + 2**32, self._step)

    def normal(self, shape: Sequence[int]) -> tf.Tensor:
        """Draws from N(0, I)."""
        return tf.random.stateless_normal(shape, self._seed())

    def truncated_normal(self, shape: Sequence[int]) -> tf.Tensor:
        """Draws from N(0, I) within two standard deviations."""
        return tf.random.stateless_truncated_normal(shape, self._seed())

    def uniform(self, shape: Sequence[int]) -> tf.Tensor:
        """Draws from [0, 1)."""
        return tf.random.stateless_uniform(shape, self._seed())

    def integers(self, shape: Sequence[int], limit: int | tf.Tensor) -> tf.Tensor:
        """Draws from 0 to `limit` - 1."""
        return tf.random.stateless_uniform(shape, self._seed(), 0, limit, tf.int32)

    def distinct_integers(self, count: int, limit: int | tf.Tensor) -> tf.Tensor:
        """Draws from 0 to `limit` - 1 without replacement."""
        return tf.math.top_k(self.uniform((limit,)), count).indices

    @staticmethod
    def for_rows(draw: Callable[[Sequence[int]], tf.Tensor], shape: Sequence[int]) -> tf.Tensor:
        """Draws for this replica's rows what one replica would draw for them in a whole batch."""
        return replicas.own(draw((shape[0] * replicas.count(), *shape[1:])))

    def dropout(self, keep: float, rows: int | None = None) -> Dropout | None:
        """Returns dropout for the first `rows` rows of a batch, or for all of them."""

        def drop(x: tf.Tensor) -> tf.Tensor:
            batch, *row = x.shape
            dropped = batch if rows is None else rows
            mask = tf.cast(self.for_rows(self.uniform, (dropped, *row)) < keep, x.dtype) / keep
            return x * tf.concat([mask, tf.ones((batch - dropped, *row), x.dtype)], axis=0)

        return drop if keep < 1 else None
