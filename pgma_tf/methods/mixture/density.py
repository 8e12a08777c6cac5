"""The clusters' densities, as scores for rows and as draws."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from pgma_tf.config import Config
from pgma_tf.methods.mixture.clusters import hiding_variance
from pgma_tf.methods.mixture.pool import Whitening
from pgma_tf.methods.mixture.statistics import Statistics


class Density:
    """Student-t densities under one shrinkage of the pool, and under each of some own shares.

    With S the shrunk pool and A a cluster's directions, its covariance is pooled S + own A.T A.

    Attributes:
        labels: The classes that have clusters, in ascending order.
        log_weights: How common each of them is.
        dimensions: Those in which rows vary. Constant inputs would favour the narrowest cluster.
    """

    def __init__(
        self,
        statistics: Statistics,
        shrinkage: float,
        own_shares: Sequence[float],
        settings: Config,
    ) -> None:
        """Solves for all that does not depend on the rows to be scored."""
        self._statistics, self._freedom = statistics, settings.freedom
        self._covariance = statistics.pool.shrunk(shrinkage, settings)
        self._whiten = Whitening(self._covariance)
        self.dimensions = self._whiten.total_variance(statistics.pool) or 1.0
        counts, weights, means = (statistics.column(name) for name in ("count", "weight", "mean"))
        self.labels, self._class_of = np.unique(statistics.column("label"), return_inverse=True)
        class_weights = np.bincount(self._class_of, weights)
        self.log_weights = np.log(class_weights / class_weights.sum()).astype(np.float32)
        self._shares_of_class = weights / class_weights[self._class_of]
        self._weights = (weights / weights.sum()).astype(np.float32).reshape(-1, 1, 1, 1)

        deviations = np.sqrt(statistics.pool.variances)
        reach = settings.reach * (deviations + (deviations.mean() or 1))
        self._bounds = means.min(axis=0) - reach, means.max(axis=0) + reach

        # A small cluster is trusted less. These have a row for each cluster, and a column a share.
        for_shape, for_size = settings.shape_prior, settings.size_prior
        rest = (counts * statistics.column("rest") + for_size) / (counts + for_size)
        self._own = np.outer(counts / (counts + for_shape), own_shares)
        self._pooled = 1 - self._own + self._own * rest[:, None]
        # The error in a mean adds to every distance from it.
        widening = 1 + 1 / counts + hiding_variance(counts, settings)
        self._divisors = (self._freedom * self._pooled * widening[:, None]).astype(np.float32)

        self._means = self._whiten(means)
        self._axes, variances = self._principal_axes()
        self._offsets = tf.einsum("kad,kd->ka", self._axes, self._means)
        ratios = (self._own / self._pooled)[:, :, None]
        self._discounts = np.float32(ratios / (1 + ratios * variances[:, None]))
        log_volumes = np.log1p(ratios * variances[:, None]).sum(axis=2)
        log_volumes += self.dimensions * np.log(self._pooled)
        self._peaks = (-log_volumes / 2).astype(np.float32)

    def _principal_axes(self) -> tuple[tf.Tensor, np.ndarray]:
        """Returns each cluster's whitened directions, made orthogonal, and their variances."""
        directions = [cluster.directions for cluster in self._statistics.clusters]
        ranks = np.array([len(each) for each in directions])
        padded = np.zeros((len(ranks), max(ranks.max(), 1), self._means.shape[1]), np.float32)
        padded[np.arange(padded.shape[1]) < ranks[:, None]] = self._whiten(np.vstack(directions))
        products = tf.matmul(padded, padded, transpose_b=True).numpy()
        variances, rotations = np.linalg.eigh(products.astype(np.float64))
        return tf.matmul(np.float32(rotations), padded, transpose_a=True), variances.clip(0)

    def __call__(self, x: np.ndarray | tf.Tensor) -> tf.Tensor:
        """Returns log densities, less a constant, as (clusters, own shares, rows)."""
        clusters, rank, width = self._axes.shape
        white = self._whiten(tf.clip_by_value(x, *self._bounds))
        along = tf.matmul(tf.reshape(self._axes, (-1, width)), white, transpose_b=True)
        along = tf.reshape(along, (clusters, rank, -1)) - self._offsets[:, :, None]
        explained = tf.matmul(self._discounts, tf.square(along))  # (clusters, own shares, rows)
        distances = tf.nn.relu(_squared_distances(self._means, white)[:, None] - explained)
        tails = tf.math.log1p(distances / self._divisors[:, :, None])
        return self._peaks[:, :, None] - (self._freedom + self.dimensions) / 2 * tails

    def logits(self, x: np.ndarray | tf.Tensor, scales: np.ndarray) -> tf.Tensor:
        """Returns the classes' logits, as (labels, own shares, scales, rows).

        A scale tempers each cluster before a class sums them. So a row between two clusters of a
        class gets the support of both, where the nearer one alone would otherwise decide.
        """
        log_densities = self(x)[:, :, None]  # With an axis for the scales.
        count = len(self.labels)
        by_scale = np.asarray(scales, np.float32)[:, None]
        highest = tf.math.unsorted_segment_max(log_densities, self._class_of, count)
        gaps = log_densities - tf.gather(highest, self._class_of)
        weighted = tf.exp(gaps * by_scale) * self._weights
        sums = tf.math.unsorted_segment_sum(weighted, self._class_of, count)
        return highest * by_scale + tf.math.log(sums)

    def draw(self, labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Returns a row for each label, from normal clusters with the first own share."""
        numbers = np.zeros(len(labels), int)
        for label in np.unique(labels):
            shares = self._shares_of_class * (self.labels[self._class_of] == label)
            numbers[labels == label] = rng.choice(len(shares), np.sum(labels == label), p=shares)
        x = self._covariance.draw(len(labels), rng)
        for number in np.unique(numbers):
            cluster, rows = self._statistics.clusters[number], np.flatnonzero(numbers == number)
            noise = rng.standard_normal((len(rows), len(cluster.directions)), np.float32)
            x[rows] *= np.sqrt(self._pooled[number, 0])
            x[rows] += cluster.mean + np.sqrt(self._own[number, 0]) * (noise @ cluster.directions)
        return x


def _squared_distances(means: tf.Tensor, rows: tf.Tensor) -> tf.Tensor:
    """Returns (means, rows). In float32, classes far from the origin would be lost in rounding."""
    means, rows = tf.cast(means, tf.float64), tf.cast(rows, tf.float64)
    lengths = tf.reduce_sum(tf.square(means), 1)[:, None] + tf.reduce_sum(tf.square(rows), 1)
    return tf.cast(lengths - 2 * tf.matmul(means, rows, transpose_b=True), tf.float32)
