"""DER++ (Buzzega et al., 2020), a replay method with a buffer.

From this folder: pgma --config=digits --config.method=der:DERPlusPlus --config.data.num_tasks=5

The paper fills its buffer at every step. This one is filled at the end of each task, so it holds
the logits of that moment.
"""

from typing import Any

import numpy as np
import tensorflow as tf

import pgma_tf
from pgma_tf.config import rules
from pgma_tf.training import replicas
from pgma_tf.training.randomness import stream


class DERPlusPlus(pgma_tf.SolverMethod):
    """Replays kept examples, against their old logits and against their labels."""

    settings = {
        "der.size": pgma_tf.Setting(200, "Examples in the buffer.", rules.COUNT),
        "der.alpha": pgma_tf.Setting(0.1, "Weight of the squared change in their logits."),
        "der.beta": pgma_tf.Setting(0.5, "Weight of their cross entropy."),
    }

    def __init__(self, *arguments: Any) -> None:
        """Makes room for the buffer."""
        super().__init__(*arguments)
        size = self.config.der.size
        self.buffer = {
            "x": tf.Variable(tf.zeros((size, self.inputs.width))),
            "y": tf.Variable(tf.zeros(size, tf.int32)),
            "logits": tf.Variable(tf.zeros((size, self.outputs))),
        }
        self.seen = tf.Variable(0)

    def variables(self) -> dict[str, tf.Variable]:
        """Adds the buffer to what is saved."""
        buffer = {f"buffer/{name}": column for name, column in self.buffer.items()}
        return super().variables() | buffer | {"seen": self.seen}

    def examples_kept(self) -> int:
        """Returns how full the buffer is."""
        return min(int(self.seen), self.config.der.size)

    def begin_task(self, task: Any) -> dict[str, tf.Tensor]:
        """Hands the filled part of the buffer to the steps."""
        kept = self.examples_kept()
        return {name: column[:kept] for name, column in self.buffer.items()} if kept else {}

    def step(self, x: tf.Tensor, y: tf.Tensor, bank: Any, step: Any) -> dict[str, tf.Tensor]:
        """Learns from the batch, and from two independent batches of the buffer."""

        def draw(target: str) -> tuple[tf.Tensor, tf.Tensor]:
            shape = (self.config.train.batch_size,)
            rows = replicas.own(step.noise.integers(shape, bank["x"].shape[0]))
            logits = self.training_logits(tf.gather(bank["x"], rows), step)
            return logits, tf.gather(bank[target], rows)

        with tf.GradientTape() as tape:
            total = _cross_entropy(self.training_logits(x, step), y)
            terms = {"cross_entropy": total}
            if bank:
                logits, old_logits = draw("logits")
                terms["old_logits"] = tf.reduce_mean(tf.square(logits - old_logits))
                terms["old_labels"] = _cross_entropy(*draw("y"))
                total += self.config.der.alpha * terms["old_logits"]
                total += self.config.der.beta * terms["old_labels"]
        return terms | self.update_solver(tape, total, step)

    def end_task(self, task: Any) -> None:
        """Reservoir sampling: every example so far is equally likely to be kept."""
        rng = stream(self.config.seed, "reservoir", task.index)
        size, seen = self.config.der.size, int(self.seen)
        chosen = {}  # For each place in the buffer, the row that came to it last.
        for row in range(len(task.y)):
            place = seen + row if seen + row < size else rng.integers(seen + row + 1)
            if place < size:
                chosen[place] = row
        places, rows = list(chosen), list(chosen.values())
        logits = np.asarray(self.logits(tf.constant(task.x[rows])))
        for name, new in {"x": task.x[rows], "y": task.y[rows], "logits": logits}.items():
            column = self.buffer[name].numpy()
            column[places] = new
            self.buffer[name].assign(column)
        self.seen.assign_add(len(task.y))


def _cross_entropy(logits: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
    return tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(y, logits))
