"""Text features with no labels: a fixed CNN of width 1 on word vectors, as appendix B allows."""

import numpy as np
import scipy.sparse
import tensorflow as tf

from pgma_tf.config import Setting, rules
from pgma_tf.features.word_vectors import MeanWordVector
from pgma_tf.storage import Arrays
from pgma_tf.training.randomness import stream

_TEXTS = 10000  # That the whitening is fitted to.
_WHITENING_FLOOR = 1e-3  # Of the mean eigenvalue, added to each.
_THRESHOLD = 1.06  # In standard deviations of a response, which is 0.15 with 50 dimensions.


class WordUnits(MeanWordVector):
    """Averages random rectified units of each token's whitened vector, and takes square roots."""

    settings = {
        "units.count": Setting(512, "Features of a text.", rules.COUNT),
        "units.reach": Setting(
            20.0, "Tokens over which a token's weight falls by a factor of e.", rules.POSITIVE
        ),
    }

    def fit(self, x: np.ndarray, y: np.ndarray) -> Arrays:
        """Adds the whitening of the first task's tokens, and the units' directions."""
        arrays = super().fit(x, y)
        super().restore(arrays)
        rng = stream(self.config.features.seed, "word units")
        tokens = np.concatenate([self._known_rows(text) for text in rng.permutation(x)[:_TEXTS]])
        rows, counts = np.unique(tokens, return_counts=True)
        mean = np.average(self._vectors[rows], 0, counts)
        centred = self._vectors[rows] - mean
        values, axes = np.linalg.eigh(centred.T * (counts / counts.sum()) @ centred)
        whitening = axes / np.sqrt(values + (_WHITENING_FLOOR * values.mean() or 1)) @ axes.T
        directions = rng.standard_normal((len(mean), self.config.units.count))
        directions *= len(mean) ** 0.5 / np.linalg.norm(directions, axis=0)
        fitted = {"mean": mean, "whitening": whitening, "directions": directions}
        return arrays | {name: array.astype(np.float32) for name, array in fitted.items()}

    def restore(self, arrays: Arrays) -> None:
        """Keeps those too."""
        super().restore(arrays)
        self._mean, self._whitening = arrays["mean"], arrays["whitening"]
        self._directions = arrays["directions"]

    def transform(self, x: np.ndarray) -> np.ndarray:
        """Works out the units of each distinct token once, and pools them by a sparse product."""
        tokens = [self._known_rows(text) for text in x]
        lengths = np.array([len(each) for each in tokens], int)
        rows, columns = np.unique(np.concatenate([lengths[:0], *tokens]), return_inverse=True)
        starts, texts = np.append(0, lengths.cumsum()), np.repeat(np.arange(len(x)), lengths)
        weights = np.exp((starts[texts] - np.arange(len(texts))) / self.config.units.reach)
        weights = (weights / np.bincount(texts, weights)[texts]).astype(np.float32)
        pooling = scipy.sparse.csr_array((weights, columns, starts), (len(x), len(rows)))
        pooling.sum_duplicates()
        return np.sqrt(pooling @ self._units(self._vectors[rows]).numpy())

    def _pooled(self, texts: tf.RaggedTensor) -> tf.Tensor:
        places = tf.ragged.range(texts.row_lengths()).values
        weights = tf.exp(-tf.cast(places, tf.float32) / self.config.units.reach)[:, None]
        sums, totals = (
            tf.math.unsorted_segment_sum(each, texts.value_rowids(), texts.nrows())
            for each in (weights * self._units(texts.values), weights)
        )
        return tf.sqrt(tf.math.divide_no_nan(sums, totals))

    def _units(self, vectors: tf.Tensor) -> tf.Tensor:
        white = tf.math.l2_normalize(tf.matmul(vectors - self._mean, self._whitening), axis=1)
        return tf.nn.relu(tf.matmul(white, self._directions) - _THRESHOLD)
