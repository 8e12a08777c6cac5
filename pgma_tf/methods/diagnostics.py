"""What reports show of PGMA. docs/runs.md defines each measure. Training needs none of it."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from pgma_tf.data.dataset import Examples
from pgma_tf.storage import Arrays, with_prefix
from pgma_tf.training.chunks import CHUNK, in_chunks
from pgma_tf.training.method import UNSEEN, Method

_INSPECTED = 512  # Examples.


class Diagnostics(Method):
    """The hooks of `Method` that look into PGMA's three networks."""

    solver: keras.Model
    hypernetwork: keras.Model
    wae: keras.Model

    def replay_generator(self) -> keras.Model:
        """Returns DG."""
        return self.wae

    def generated_weights(self, x: np.ndarray) -> Arrays:
        """Returns Eq. 1's weights."""
        codes = in_chunks(self.wae.encode, x)
        starts = range(0, max(len(codes), 1), CHUNK)
        chunks = [self.hypernetwork(codes[start : start + CHUNK]) for start in starts]
        return {layer: np.concatenate([chunk[layer] for chunk in chunks]) for layer in chunks[0]}

    def metrics(self, x: np.ndarray, y: np.ndarray) -> dict[str, float]:
        """Returns how far the generated weights differ and matter, on some of the examples."""
        if not self.solver.generated_shapes:
            return {}
        examples = Examples(x, y).some(_INSPECTED)
        rows = tf.constant(examples.x)
        own = self.hypernetwork(self.wae.encode(rows))
        others = {name: tf.roll(weights, 1, axis=0) for name, weights in own.items()}
        known = np.flatnonzero(self.logits(rows[:1])[0] > UNSEEN)
        none = {name: 0 * weights for name, weights in own.items()}
        logits = (self.solver(rows, generated=g)[-1].numpy() for g in (own, others, none))
        full, swapped, shared = (each[:, known] for each in logits)
        added, shared = (_size(part) for part in (full - shared, shared))
        variances = np.concatenate([np.var(weights, axis=0).ravel() for weights in own.values()])
        effects = {
            "spread": float(np.sqrt(variances.mean())),
            "share_of_logits": added / ((added + shared) or 1),
            "accuracy_with_own": float(np.mean(known[full.argmax(axis=1)] == examples.y)),
            "accuracy_with_others": float(np.mean(known[swapped.argmax(axis=1)] == examples.y)),
        }
        return with_prefix("generated_weights", effects)

    def final_metrics(self, tasks: Sequence[Examples]) -> dict[str, Any]:
        """Returns, for each generated layer, the average accuracy that is lost when it is zero."""
        if not (layers := list(self.solver.generated_shapes)):
            return {}

        def logits(x: tf.Tensor) -> tf.Tensor:
            own = self.hypernetwork(self.wae.encode(x))
            variants = [own, *(own | {name: 0 * own[name]} for name in layers)]
            return tf.stack([self.solver(x, generated=g)[-1] for g in variants], axis=1)

        accuracies = []
        for task in tasks:
            predicted = in_chunks(logits, task.x).argmax(axis=2)
            accuracies.append(np.mean(predicted == task.y[:, None], axis=0))
        whole, *without = np.mean(accuracies, axis=0).tolist()
        costs = {name: whole - accuracy for name, accuracy in zip(layers, without, strict=True)}
        return {"cost_of_zeroing": costs}


def _size(logits: np.ndarray) -> float:
    """Returns the root mean square, less each row's mean, which no softmax notices."""
    return float(np.sqrt(np.var(logits, axis=1).mean()))
