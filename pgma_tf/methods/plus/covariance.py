"""The covariance of the inputs about their classes' means, pooled over all classes so far."""

import numpy as np
import tensorflow as tf
from sklearn.utils.extmath import randomized_svd

ROWS_PER_DIMENSION = 4  # Rows for each kept direction, so that the directions never span the rows.
MOST_ROWS = 20000  # That are used of one task.
_USUAL_RANK, _HIGHEST_RANK = 128, 512
_INPUTS_PER_DIRECTION = 16  # Between those two.
_DROPPED_SHARE = 0.3  # Of the last kept direction's variance; see `solve`.


class PooledCovariance:
    """Keeps the leading directions, and each input's remaining variance.

    The covariance is directions.T @ directions + diag(rest).
    """

    def __init__(self, width: int) -> None:
        """Starts at zero, for inputs of `width` values."""
        self.directions = tf.Variable(tf.zeros((0, width)), shape=(None, width))
        self.rest = tf.Variable(tf.zeros(width))
        self.examples = tf.Variable(0.0)  # Those behind it, less one for each mean.

    def variances(self) -> np.ndarray:
        """Returns its diagonal."""
        return np.square(self.directions.numpy()).sum(axis=0) + self.rest.numpy()

    def add(self, deviations: np.ndarray, examples: int, rng: np.random.Generator) -> None:
        """Averages it with that of a task's `examples`, of which `deviations` may be a sample."""
        if not examples:
            return
        task_share = float(examples / self.examples.assign_add(examples).numpy())
        old = (1 - task_share) ** 0.5 * self.directions.numpy()
        new = (task_share / len(deviations)) ** 0.5 * deviations
        rows = np.vstack([old, new])  # rows.T @ rows is the average, without the old rest.
        variances = (1 - task_share) * self.rest.numpy() + np.square(rows).sum(axis=0)

        allowed = np.clip(rows.shape[1] // _INPUTS_PER_DIRECTION, _USUAL_RANK, _HIGHEST_RANK)
        rank = min(len(old) + examples // ROWS_PER_DIMENSION, allowed, *rows.shape)
        directions = rows[:0]
        if rank:
            seed = rng.integers(2**31)
            # Without a normaliser, float32 loses the small directions.
            _, sizes, axes = randomized_svd(
                rows, rank, n_iter=2, power_iteration_normalizer="LU", random_state=seed
            )
            directions = sizes[:, None] * axes
        self.directions.assign(directions)
        self.rest.assign((variances - np.square(directions).sum(axis=0)).clip(0))

    def solve(self, vectors: np.ndarray) -> np.ndarray:
        """Returns rows times its inverse. It is shrunk towards a sphere first."""
        variances = self.variances().astype(np.float64)
        shrinkage = self._shrinkage()
        directions = (1 - shrinkage) ** 0.5 * self.directions.numpy().astype(np.float64)
        floor = 1e-3 * (variances.mean() or 1)
        if 0 < len(directions) < len(variances):
            # The next directions vary nearly as much as the last one kept, which `rest` hides.
            floor += _DROPPED_SHARE * np.square(directions[-1]).sum()
        diagonal = (1 - shrinkage) * self.rest.numpy() + shrinkage * variances.mean() + floor
        # Woodbury's identity needs a solve only among the directions.
        scaled = directions / diagonal
        among = np.eye(len(directions)) + scaled @ directions.T
        return vectors / diagonal - np.linalg.solve(among, scaled @ vectors.T).T @ scaled

    def _shrinkage(self) -> float:
        """Returns about how much of its shape is chance: the OAS estimate of Chen et al. (2010)."""
        directions = self.directions.numpy().astype(np.float64)
        variances = self.variances().astype(np.float64)
        along = np.square(directions).sum(axis=0)
        off_diagonal = np.square(directions @ directions.T).sum() - np.square(along).sum()
        trace_of_square = off_diagonal + np.square(variances).sum()
        squared_trace = variances.sum() ** 2
        shape = trace_of_square - squared_trace / len(variances)
        chance = (trace_of_square + squared_trace) / (float(self.examples.numpy()) + 1)
        return chance / shape if chance < shape else 1.0
