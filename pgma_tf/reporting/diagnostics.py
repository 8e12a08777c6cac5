"""Measures what PGMA's generated weights and its replay do. docs/runs.md defines each measure."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from pgma_tf.data.dataset import Examples
from pgma_tf.methods.pgma import PGMA
from pgma_tf.training.chunks import in_chunks
from pgma_tf.training.method import UNSEEN


def generated_weights(method: PGMA, x: np.ndarray) -> np.ndarray:
    """Returns all layers' generated weights as one row for each example."""
    layers = method.hypernetwork(method.wae.encode(tf.constant(x))).values()
    return np.concatenate([layer.numpy().reshape(len(x), -1) for layer in layers], axis=1)


def effect_of_weights(method: PGMA, examples: Examples) -> dict[str, float]:
    """Returns how far the generated weights differ and matter, on examples in random order."""
    x = tf.constant(examples.x)
    own = method.hypernetwork(method.wae.encode(x))
    others = {name: tf.roll(weights, 1, axis=0) for name, weights in own.items()}
    known = np.flatnonzero(method.logits(x[:1])[0] > UNSEEN)
    none = {name: 0 * weights for name, weights in own.items()}
    logits = (method.solver(x, generated=g)[-1].numpy() for g in (own, others, none))
    full, swapped, shared = (each[:, known] for each in logits)
    added, shared = (_size(part) for part in (full - shared, shared))
    variances = np.concatenate([np.var(weights, axis=0).ravel() for weights in own.values()])
    return {
        "spread": float(np.sqrt(variances.mean())),
        "share_of_logits": added / ((added + shared) or 1),
        "accuracy_with_own": float(np.mean(known[full.argmax(axis=1)] == examples.y)),
        "accuracy_with_others": float(np.mean(known[swapped.argmax(axis=1)] == examples.y)),
    }


def cost_of_zeroing(method: PGMA, tasks: Sequence[Examples]) -> dict[str, float]:
    """Returns, for each generated layer, the average accuracy that is lost when it is all zeros."""
    layers = list(method.solver.generated_shapes)

    def logits(x: tf.Tensor) -> tf.Tensor:
        own = method.hypernetwork(method.wae.encode(x))
        variants = [own, *(own | {name: 0 * own[name]} for name in layers)]
        return tf.stack([method.solver(x, generated=g)[-1] for g in variants], axis=1)

    accuracies = []
    for task in tasks:
        predicted = in_chunks(logits, task.x).argmax(axis=2)
        accuracies.append(np.mean(predicted == task.y[:, None], axis=0))
    whole, *without = np.mean(accuracies, axis=0)
    return {name: float(whole - accuracy) for name, accuracy in zip(layers, without, strict=True)}


def replay_shares(
    samples: np.ndarray, predicted: np.ndarray, tasks: Sequence[Examples], by_class: bool
) -> np.ndarray:
    """Returns the share of samples that belongs to each task.

    A sample belongs to the task of its predicted class or, where tasks share their classes, to
    the task whose mean input is nearest.
    """
    if by_class:
        return np.array([np.isin(predicted, task.y).mean() for task in tasks])
    distances = [np.square(samples - task.x.mean(axis=0)).sum(axis=1) for task in tasks]
    return np.bincount(np.argmin(distances, axis=0), minlength=len(tasks)) / len(samples)


def _size(logits: np.ndarray) -> float:
    """Returns the root mean square, less each row's mean, which no softmax notices."""
    return float(np.sqrt(np.var(logits, axis=1).mean()))
