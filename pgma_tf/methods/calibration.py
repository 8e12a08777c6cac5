"""Weighs the solver's logits and the summary's discriminants, by rows that each task holds out."""

import numpy as np
import scipy.special
import tensorflow as tf

from pgma_tf.methods.discriminants import Discriminants

_MOST_HELD_OUT = 2000
_FEWEST_OF_A_CLASS = 5  # A class with fewer rows needs them all.
_SOLVER_ALONE = (1.0, 0.0, 0.0)
# The weights are a blend times a scale, which is one over the temperature. A blend is the solver
# alone, or the solver and one discriminant, which then weighs so many times as much.
_RATIOS = 2.0 ** np.arange(-4, 5)
_WITH_LINEAR = [(1, ratio, 0) for ratio in _RATIOS]
_WITH_QUADRATIC = [(1, 0, ratio / 2) for ratio in _RATIOS]
_BLENDS = np.array([_SOLVER_ALONE, *_WITH_LINEAR, *_WITH_QUADRATIC], np.float32)
_BLENDS /= _BLENDS.sum(axis=1, keepdims=True)
_LOG_SCALES = np.linspace(-3, 1, 13, dtype=np.float32)  # To the base 2.
# These were chosen on validation data. The solver knows the newest task best, so that task's rows
# overrate it. Once there are old classes, the ratio is doubled so many times.
_DOUBLINGS = 2
# A few held-out rows say little, so the scale has a prior. From so many examples for each input on,
# a model is about as sure as it should be. With fewer it is too sure, above all of old classes.
_PLENTY = 100
_PRIOR_WITH_PLENTY = 12 * np.square(_LOG_SCALES)
# Huber's loss lets a few rows show that a model is far too sure.
_PRIOR_WITH_FEW = 6 * scipy.special.huber(0.7, _LOG_SCALES - np.log2(0.65))
_FOR_OLD_CLASSES = 0.9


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


class Calibration:
    """The last stage of a prediction: a weighted sum of the solver's and the summary's scores."""

    def __init__(self, width: int, code_size: int, outputs: int) -> None:
        """Starts with the solver's logits as they are."""
        self.discriminants = Discriminants(width, code_size, outputs)
        self.weights = tf.Variable(_SOLVER_ALONE)
        # For each blend and scale, the cross entropy of all held-out rows so far.
        self.evidence = tf.Variable(tf.zeros((len(_BLENDS), len(_LOG_SCALES))))

    def variables(self) -> dict[str, tf.Variable]:
        """Returns what is saved. The discriminants follow from the summary."""
        return {"weights": self.weights, "evidence": self.evidence}

    def scores(self, x: tf.Tensor, codes: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
        """Returns (examples, classes, 3): the solver's `logits`, and the two discriminants'."""
        linear, quadratic = self.discriminants.linear(x), self.discriminants.quadratic(codes)
        return tf.stack([logits, linear, quadratic], axis=2)

    def weighted(self, scores: tf.Tensor) -> tf.Tensor:
        """Returns calibrated logits."""
        return tf.reduce_sum(scores * self.weights, axis=2)

    def add_evidence(self, scores: np.ndarray, y: np.ndarray, known: np.ndarray) -> None:
        """Adds held-out rows to the evidence.

        The rows are all of the newest task, so against old classes they would reward any bias
        towards that task. So they choose only among its own classes, unless it has just one.

        Args:
            scores: What `scores` gives for the rows.
            y: Their labels.
            known: All classes so far.
        """
        own = np.unique(y)
        rivals = own if len(own) > 1 else known
        scores, y = scores[:, rivals], np.searchsorted(rivals, y)
        losses = np.zeros(self.evidence.shape, np.float32)
        for blend, scale in np.ndindex(losses.shape):
            logits = 2 ** _LOG_SCALES[scale] * scores @ _BLENDS[blend]
            log_probabilities = scipy.special.log_softmax(logits, axis=1)
            losses[blend, scale] = -log_probabilities[np.arange(len(y)), y].sum()
        if len(own) == 1:  # Codes drift, which gives the quadratic discriminant that very bias.
            losses[_BLENDS[:, 2] > 0] = losses[0]
        self.evidence.assign_add(losses)

    def choose(self, examples_per_input: float, has_old_classes: bool) -> None:
        """Takes the weights that the evidence favours, if there is any."""
        losses = self.evidence.numpy()
        if not losses.any():
            return
        share_of_discriminant = 1 - _BLENDS[:, 0]  # It breaks near ties in the solver's favour.
        blend = int(np.argmin(losses.min(axis=1) + share_of_discriminant))
        if has_old_classes and blend > 0:
            highest_of_its_kind = len(_RATIOS) if blend <= len(_RATIOS) else 2 * len(_RATIOS)
            blend = min(blend + _DOUBLINGS, highest_of_its_kind)

        has_plenty = examples_per_input >= _PLENTY
        prior = _PRIOR_WITH_PLENTY if has_plenty else _PRIOR_WITH_FEW
        posterior = scipy.special.softmax(-losses[blend] - prior)
        scale = 2 ** float(posterior @ _LOG_SCALES)
        if has_old_classes and not has_plenty:
            scale *= _FOR_OLD_CLASSES
        self.weights.assign(scale * _BLENDS[blend])

    def trust_solver(self) -> None:
        """Leaves the solver's logits as they are, while the summary lacks a task's classes."""
        self.weights.assign(_SOLVER_ALONE)
