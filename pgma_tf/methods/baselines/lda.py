"""Streaming linear discriminant analysis: a simple, strong baseline that the paper lacks."""

import numpy as np
import scipy.linalg
import tensorflow as tf

from pgma_tf.config import Config
from pgma_tf.errors import UserError
from pgma_tf.methods.baselines.closed_form import BLOCK, ClosedForm
from pgma_tf.training.chunks import in_chunks
from pgma_tf.training.method import UNSEEN, InputSpec, TaskData
from pgma_tf.training.randomness import stream


class LDA(ClosedForm):
    """Keeps each class's mean and one shared covariance, and takes no gradient step.

    Pixels are first expanded into the cosines and sines of random projections.
    """

    reads = ("lda",)

    def __init__(self, config: Config, inputs: InputSpec, outputs: int) -> None:
        """Draws the projections and starts with empty statistics."""
        super().__init__(config, inputs, outputs)
        count = config.lda.frequencies if inputs.is_pixels else 0
        draws = stream(config.seed, "lda").standard_normal((inputs.width, count), np.float32)
        width = 2 * count or inputs.width
        self.frequencies = tf.Variable(config.lda.frequency_scale * draws)
        self.counts = tf.Variable(tf.zeros(outputs, tf.float64))
        self.means = tf.Variable(tf.zeros((width, outputs)))
        self.scatter = tf.Variable(tf.zeros((width, width)))  # Its upper triangle alone.
        # Distances from here are small, so they keep their digits even if the inputs vary little.
        self.origin = tf.Variable(tf.zeros(width))
        self.kernel = tf.Variable(tf.zeros((width, outputs)))

    def variables(self) -> dict[str, tf.Variable]:
        """Returns the projections, the statistics and the classifier solved from them."""
        names = ("frequencies", "counts", "means", "scatter", "origin", "kernel")
        return {f"lda/{name}": getattr(self, name) for name in names}

    def parameter_counts(self) -> dict[str, int]:
        """Counts what prediction uses."""
        used = (self.frequencies, self.means, self.kernel)
        return {"lda": sum(variable.shape.num_elements() for variable in used)}

    def logits(self, x: tf.Tensor) -> tf.Tensor:
        """Returns m' S^-1 x - m' S^-1 m / 2 for each class's mean m; classes are equally likely."""
        means = self.means - self.origin[:, None]
        bias = -tf.reduce_sum(means * self.kernel, axis=0) / 2
        scores = tf.matmul(self._expand(x) - self.origin, self.kernel)
        return scores + tf.where(self.counts > 0, bias, UNSEEN)

    def end_task(self, task: TaskData) -> None:
        """Adds the task's examples to the statistics, and solves for the classifier."""
        counts, means = self.counts.numpy(), self.means.numpy()
        scatter = np.asfortranarray(self.scatter.numpy())
        for label in np.unique(task.y):
            rows = np.flatnonzero(task.y == label)
            for start in range(0, len(rows), BLOCK):
                block = in_chunks(self._expand, task.x[rows[start : start + BLOCK]])
                mean, total = block.mean(axis=0), counts[label] + len(block)
                shift = mean - means[:, label]
                # Two groups' scatters add up, plus a term for the gap between their means.
                gap = np.float32(np.sqrt(counts[label] * len(block) / total)) * shift
                deviations = np.vstack([block - mean, gap])
                scatter = scipy.linalg.blas.ssyrk(1, deviations.T, 1, scatter, overwrite_c=True)
                means[:, label] += shift * len(block) / total
                counts[label] = total
        self.counts.assign(counts)
        self.means.assign(means)
        self.scatter.assign(scatter)
        origin = means[:, counts > 0].mean(axis=1)
        self.origin.assign(origin)
        centred = np.where(counts > 0, means - origin[:, None], 0)
        self.kernel.assign(self._solve(scatter, centred) * np.float32(counts.sum()))

    def _solve(self, scatter: np.ndarray, means: np.ndarray) -> np.ndarray:
        """Returns (shrunk scatter)^-1 means, and overwrites `scatter`."""
        ridge = self.config.lda.shrinkage * (scatter.diagonal().mean() or 1)
        scatter[np.diag_indices_from(scatter)] += ridge
        try:
            factor = scipy.linalg.cho_factor(scatter, overwrite_a=True, check_finite=False)
        except scipy.linalg.LinAlgError as error:
            raise UserError("LDA's covariance is singular. Raise config.lda.shrinkage.") from error
        return scipy.linalg.cho_solve(factor, means, check_finite=False)

    def _expand(self, x: tf.Tensor) -> tf.Tensor:
        if not self.frequencies.shape[1]:
            return x
        angles = tf.matmul(x, self.frequencies)
        return tf.concat([tf.cos(angles), tf.sin(angles)], axis=1)
