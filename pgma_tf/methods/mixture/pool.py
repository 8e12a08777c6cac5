"""The covariance that all clusters share, and the leading directions of some rows."""

import dataclasses
import math

import numpy as np
import tensorflow as tf
from sklearn.utils.extmath import randomized_svd

from pgma_tf.config import Config

_ONE_ROWS_SHARE = 0.49  # Of a direction. From there on, it rests on one row or on two.
_LARGEST_SQUARE = 2048  # The side of the largest matrix that is decomposed whole.
_ROUNDING = 1e-7  # Of the largest variance, in float32.


@dataclasses.dataclass(frozen=True)
class Covariance:
    """The matrix directions.T @ directions + diag(rest), which is never formed."""

    directions: np.ndarray
    rest: np.ndarray

    @property
    def variances(self) -> np.ndarray:
        """Its diagonal."""
        return np.square(self.directions).sum(axis=0) + self.rest

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Returns normal noise with this covariance."""
        along = rng.standard_normal((count, len(self.directions)), np.float32) @ self.directions
        return along + np.sqrt(self.rest) * rng.standard_normal(along.shape, np.float32)


@dataclasses.dataclass(frozen=True)
class Pool(Covariance):
    """The covariance of all rows so far about their clusters' means."""

    count: float  # Those rows, less one for each mean.

    def including(
        self, deviations: np.ndarray, count: float, settings: Config, rng: np.random.Generator
    ) -> "Pool":
        """Returns the pool with more deviations, which have `count` degrees of freedom."""
        if not count:
            return self
        total = self.count + count
        old = math.sqrt(self.count) * self.directions
        rows = np.vstack([old, deviations])
        rank = allowed_rank(len(old), count, total, settings.pool_rank, settings)
        directions = leading_blends(rows, len(old), rank, rng) @ rows
        lost = np.einsum("ij,ij->j", rows, rows) - np.square(directions).sum(axis=0)
        rest = (self.count * self.rest + lost.clip(0)) / total
        return Pool(directions / math.sqrt(total), rest, total)

    def shrunk(self, shrinkage: float, settings: Config) -> Covariance:
        """Returns it mixed with a sphere of the same mean variance."""
        rest = self.rest
        if 0 < len(self.directions) < len(rest):
            # The next directions vary nearly as much as the last one kept, which `rest` hides.
            rest = rest + settings.next_direction * np.square(self.directions[-1]).sum()
        sphere = self.variances.mean() or 1.0
        directions = math.sqrt(1 - shrinkage) * self.directions
        return Covariance(directions, (1 - shrinkage) * rest + shrinkage * sphere)


class Whitening:
    """A linear map that takes rows of some covariance to rows with the identity.

    Divided by the roots of its `rest`, the covariance is I + U.T U. If L L.T is I + U U.T, the map
    is I - (L⁻¹ U).T (L + I)⁻¹ U (Andrews, 1968). So it solves among the directions alone.
    """

    def __init__(self, covariance: Covariance) -> None:
        """Finds the map's two factors."""
        self._gains = 1 / np.sqrt(covariance.rest)
        scaled = (covariance.directions * self._gains).astype(np.float64)
        identity = np.eye(len(scaled))
        root = tf.linalg.cholesky(identity + scaled @ scaled.T)
        self._inward = tf.cast(tf.linalg.triangular_solve(root, scaled), tf.float32)
        self._outward = tf.cast(tf.linalg.triangular_solve(root + identity, scaled), tf.float32)

    def __call__(self, rows: np.ndarray | tf.Tensor) -> tf.Tensor:
        """Returns whitened rows."""
        scaled = tf.multiply(rows, self._gains)
        return scaled - tf.matmul(tf.matmul(scaled, self._inward, transpose_b=True), self._outward)

    def total_variance(self, covariance: Covariance) -> float:
        """Returns the mean squared length, once whitened, of rows with another covariance."""
        diagonal_of_inverse = np.square(self._gains) * (1 - np.square(self._inward).sum(axis=0))
        along = np.square(self(covariance.directions)).sum()
        return float(along + covariance.rest @ diagonal_of_inverse)


def allowed_rank(old: int, new_rows: float, all_rows: float, most: int, settings: Config) -> int:
    """Returns how many directions may be kept. They never span all rows, nor the new ones."""
    each = settings.rows_per_direction
    return int(min(all_rows // each, old + math.ceil(new_rows / each), most))


def leading_blends(rows: np.ndarray, old: int, rank: int, rng: np.random.Generator) -> np.ndarray:
    """Returns the blends of some rows that give their leading directions, the largest first.

    The first `old` rows are earlier directions, and the others are examples. A direction that is
    mostly one example is left out.
    """
    rank = min(rank, *rows.shape)
    if not rank or not rows.any():
        return np.zeros((0, len(rows)), np.float32)
    blends = _left_singular_vectors(rows, rank, rng)
    largest_share = np.square(blends[:, old:]).max(axis=1, initial=0)
    return blends[largest_share < _ONE_ROWS_SHARE]


def _left_singular_vectors(rows: np.ndarray, rank: int, rng: np.random.Generator) -> np.ndarray:
    """Returns up to `rank` of them as rows, with none whose singular value is only rounding."""
    if min(rows.shape) > min(3 * rank, _LARGEST_SQUARE):
        seed = rng.integers(2**31)
        left, sizes, _ = randomized_svd(
            rows, rank, n_iter=2, power_iteration_normalizer="LU", random_state=seed
        )
        return left.T[np.square(sizes) > _ROUNDING * sizes[0] ** 2]

    is_tall = len(rows) > rows.shape[1]
    square = rows.T @ rows if is_tall else rows @ rows.T
    variances, vectors = np.linalg.eigh(square.astype(np.float64))
    kept = np.flatnonzero(variances > _ROUNDING * variances[-1])[::-1][:rank]
    if is_tall:
        return (vectors[:, kept] / np.sqrt(variances[kept])).T.astype(np.float32) @ rows.T
    return vectors[:, kept].T.astype(np.float32)
