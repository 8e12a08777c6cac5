"""Weighs the solver's logits and the summary's discriminant, by rows that each task holds out."""

import numpy as np
import scipy.special
import tensorflow as tf

from pgma_tf.data.dataset import Examples
from pgma_tf.methods.summary import Summary

_PLENTY = 100  # Examples for each input.
_MOST_HELD_OUT = 2000
_FEWEST_OF_A_CLASS = 5  # A class with fewer rows needs them all.
# The weights that are tried. That of the solver is one over its temperature.
_SOLVER_WEIGHTS = 2.0 ** np.arange(-4, 0.5, 1 / 3)
_DISCRIMINANT_WEIGHTS = np.array([0, *2.0 ** np.arange(-6, 0.1, 0.5)])
_SOLVER_ALONE = (1.0, 0.0)
# Rows of the newest task are easier than those of older ones, so the weights that suit them are too
# sure. This factor was chosen on validation data.
_FOR_OLD_CLASSES = 0.85


def is_needed(examples: float, width: int) -> bool:
    """With very many examples for each input, the solver's own confidence is the better one."""
    return examples < _PLENTY * width


def held_out_rows(y: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    """Returns a mask of about the same share of each class."""
    share = min(share, _MOST_HELD_OUT / len(y))
    is_held = np.zeros(len(y), bool)
    for label in np.unique(y):
        rows = rng.permutation(np.flatnonzero(y == label))
        if len(rows) >= _FEWEST_OF_A_CLASS:
            count = min(round(share * len(rows)), len(rows) // 2)
            is_held[rows[:count]] = True
    return is_held


def _discriminant(
    summary: Summary, centres: np.ndarray, outputs: int
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the kernel and the bias of the linear discriminant, with the groups at `centres`."""
    counts = summary.counts.numpy().astype(np.float64)
    rows_by_class_and_group = np.equal.outer(np.arange(outputs), summary.labels.numpy()) * counts
    totals = rows_by_class_and_group.sum(axis=1).clip(1)
    origin = np.average(centres, axis=0, weights=counts)
    means = rows_by_class_and_group @ (centres - origin) / totals[:, None]
    kernel = summary.covariance.solve(means)
    bias = np.log(totals) - (kernel * (means / 2 + origin)).sum(axis=1)
    return kernel.T.astype(np.float32), bias.astype(np.float32)


def _centres_without(held_out: Examples, summary: Summary, new_groups: int) -> np.ndarray:
    """Returns the groups' means as they would be if the last task had lacked some rows."""
    labels, counts, centres = (
        summary.labels.numpy(),
        summary.counts.numpy(),
        summary.centres.numpy(),
    )
    for group in range(len(labels) - new_groups, len(labels)):
        rows = held_out.x[held_out.y == labels[group]]
        centres[group] -= (rows - centres[group]).sum(axis=0) / (counts[group] - len(rows))
    return centres


class Calibration:
    """The last stage of a prediction."""

    def __init__(self, width: int, outputs: int) -> None:
        """Starts with the solver's logits as they are."""
        self.kernel = tf.Variable(tf.zeros((width, outputs)))
        self.bias = tf.Variable(tf.zeros(outputs))
        self.weights = tf.Variable(_SOLVER_ALONE)
        # The cross entropy of the held-out rows so far, for each pair of weights.
        self.evidence = tf.Variable(tf.zeros((len(_SOLVER_WEIGHTS), len(_DISCRIMINANT_WEIGHTS))))

    def __call__(self, x: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        """Returns calibrated logits, from the solver's."""
        return self.weights[0] * logits + self.weights[1] * (tf.matmul(x, self.kernel) + self.bias)

    def update(
        self, summary: Summary, new_groups: int, held_out: Examples, logits: np.ndarray
    ) -> None:
        """Follows a task that has added `new_groups`. `logits` are the solver's for `held_out`."""
        width, outputs = self.kernel.shape
        if not is_needed(summary.counts.numpy().sum(), width):
            self.weights.assign(_SOLVER_ALONE)
            return
        kernel, bias = _discriminant(summary, summary.centres.numpy(), outputs)
        self.kernel.assign(kernel)
        self.bias.assign(bias)
        if not len(held_out.y):
            return

        centres = _centres_without(held_out, summary, new_groups)
        kernel, bias = _discriminant(summary, centres, outputs)
        scores = held_out.x @ kernel + bias
        classes = np.unique(summary.labels.numpy()).astype(int)
        y = np.searchsorted(classes, held_out.y)
        self._weigh(logits[:, classes], scores[:, classes], y, len(classes) > new_groups)

    def _weigh(
        self, logits: np.ndarray, scores: np.ndarray, y: np.ndarray, has_old_classes: bool
    ) -> None:
        """Adds held-out rows to the evidence, and takes the weights that it favours."""
        evidence = self.evidence.numpy()
        for i, j in np.ndindex(evidence.shape):
            mixed = _SOLVER_WEIGHTS[i] * logits + _DISCRIMINANT_WEIGHTS[j] * scores
            evidence[i, j] -= scipy.special.log_softmax(mixed, axis=1)[np.arange(len(y)), y].sum()
        self.evidence.assign(evidence)
        # With little evidence, the temperature stays near 2 and the discriminant has little say.
        prior = np.square(np.log2(2 * _SOLVER_WEIGHTS))[:, None] / 4 + _DISCRIMINANT_WEIGHTS
        i, j = np.unravel_index((evidence + prior).argmin(), evidence.shape)
        factor = _FOR_OLD_CLASSES if has_old_classes else 1
        self.weights.assign([factor * _SOLVER_WEIGHTS[i], factor * _DISCRIMINANT_WEIGHTS[j]])
