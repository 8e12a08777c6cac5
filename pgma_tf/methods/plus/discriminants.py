"""The two classifiers that follow from the summary of `plus` alone, with no training."""

import numpy as np
import scipy.linalg
import tensorflow as tf

from pgma_tf.methods.plus.summary import Summary
from pgma_tf.training.method import UNSEEN

# A Gaussian's covariance is mixed with the mean of all, and widened by a share of its variance.
_OWN_SHARE = 0.7
_WIDENING = 0.2
_MOST_BY_CHANCE = 0.7  # Of the squared distances between the classes' means.
SOLVER_ALONE = (1.0, 0.0, 0.0)


class Discriminants:
    """A linear discriminant of the inputs, and a quadratic one of their codes."""

    def __init__(self, width: int, code_size: int, outputs: int) -> None:
        """Starts with scores of 0."""
        self.weights = tf.Variable(SOLVER_ALONE)  # Of the solver's logits, and of these two.
        self._known = tf.Variable(tf.zeros(outputs))  # 1 for each class in the summary.
        self._code_size, self._outputs = code_size, outputs
        self._kernel = tf.Variable(tf.zeros((width, outputs)))
        self._bias = tf.Variable(tf.zeros(outputs))
        # For each Gaussian in turn: the affine map that takes its codes to N(0, I), its score at
        # its mean, and its class.
        self._whitening = tf.Variable(tf.zeros((code_size, code_size)), shape=(code_size, None))
        self._offsets = tf.Variable(tf.zeros(code_size), shape=(None,))
        self._peaks = tf.Variable(tf.zeros(1), shape=(None,))
        self._labels = tf.Variable(tf.zeros(1, tf.int32), shape=(None,))

    def blended(
        self, logits: tf.Tensor, x: tf.Tensor, codes: tf.Tensor, seen: tf.Variable
    ) -> tf.Tensor:
        """Adds both to the solver's logits, unless the summary still lacks a class that is seen."""
        scores = tf.stack([logits, self.linear(x), self.quadratic(codes)], axis=2)
        weights = tf.where(tf.reduce_all(self._known == seen), self.weights, SOLVER_ALONE)
        return tf.reduce_sum(scores * weights, axis=2)

    def linear(self, x: tf.Tensor) -> tf.Tensor:
        """Scores each class by its mean and the pooled covariance."""
        return tf.matmul(x, self._kernel) + self._bias

    def quadratic(self, codes: tf.Tensor) -> tf.Tensor:
        """Scores each class by the log-likelihood of the likeliest of its Gaussians."""
        white = tf.matmul(codes, self._whitening) + self._offsets
        white = tf.reshape(white, (-1, tf.size(self._peaks), self._code_size))
        of_gaussians = self._peaks - tf.reduce_sum(tf.square(white), axis=2) / 2
        best = tf.math.unsorted_segment_max(tf.transpose(of_gaussians), self._labels, self._outputs)
        return tf.maximum(tf.transpose(best), UNSEEN)

    def follow(self, summary: Summary) -> None:
        """Solves for both, if the summary holds a group whose count is known."""
        if summary.counts.numpy().any():
            self._known.assign(np.isin(range(self._outputs), summary.labels.numpy()))
            self._solve_linear(summary)
            self._solve_quadratic(summary)

    def _solve_linear(self, summary: Summary) -> None:
        counts, centres = summary.counts.numpy().astype(np.float64), summary.centres.numpy()
        is_of_class = np.equal.outer(np.arange(self._outputs), summary.labels.numpy())
        totals = (is_of_class @ counts).clip(1)
        origin = np.average(centres, axis=0, weights=counts)
        means = (is_of_class * counts) @ (centres - origin) / totals[:, None]
        kernel = summary.covariance.solve(means)
        # Means of few rows in many inputs lie apart by chance too. Only the rest is evidence.
        by_chance = centres.shape[1] * np.sum(1 / totals[is_of_class.any(axis=1)])
        kernel *= 1 - by_chance / max(np.sum(kernel * means), by_chance / _MOST_BY_CHANCE)
        bias = np.log(totals) - (kernel * (means / 2 + origin)).sum(axis=1)
        self._kernel.assign(kernel.T.astype(np.float32))
        self._bias.assign(bias.astype(np.float32))

    def _solve_quadratic(self, summary: Summary) -> None:
        factors = summary.factors.numpy().astype(np.float64)
        covariances = factors @ factors.transpose(0, 2, 1)
        usual = covariances.mean(axis=0)
        identity = np.eye(self._code_size)
        shared = (1 - _OWN_SHARE) * usual + _WIDENING * usual.diagonal().mean() * identity
        widened = np.linalg.cholesky(_OWN_SHARE * covariances + shared)
        inverses = [scipy.linalg.solve_triangular(each, identity, lower=True) for each in widened]

        groups = summary.groups.numpy().astype(int)
        examples = summary.counts.numpy()[groups] * summary.shares.numpy()
        log_volumes = np.log(np.diagonal(widened, axis1=1, axis2=2)).sum(axis=1)
        centres = np.einsum("gij,gj->gi", inverses, summary.means.numpy())
        self._whitening.assign(np.concatenate(inverses, dtype=np.float32).T)
        self._offsets.assign(-centres.ravel().astype(np.float32))
        self._peaks.assign((np.log(examples) - log_volumes).astype(np.float32))
        self._labels.assign(summary.labels.numpy().astype(np.int32)[groups])
