"""Synaptic intelligence (Zenke et al., 2017), a method whose state changes in every step.

From this folder: pgma --config=shuffled_mnist --config.method=si:SI
"""

from typing import Any

import numpy as np
import tensorflow as tf

import pgma_tf


class SI(pgma_tf.SolverMethod):
    """Holds each weight in place by how much it has lowered the loss of earlier tasks."""

    settings = {
        "si.strength": pgma_tf.Setting(10.0, "Weight of the penalty: the paper's c."),
        "si.damping": pgma_tf.Setting(0.1, "Added to a weight's squared move: the paper's xi."),
    }

    def __init__(self, *arguments: Any) -> None:
        """Adds, for each weight, its start, its credit in this task, and its importance."""
        super().__init__(*arguments)
        self.start = self.copy_of_solver()
        self.credit = self.copy_of_solver()
        self.importance = self.copy_of_solver()
        for name, weight in self.solver_weights.items():
            self.start[name].assign(weight)

    def variables(self) -> dict[str, tf.Variable]:
        """Saves the credit too, since a run may stop within a task."""
        parts = {"start": self.start, "credit": self.credit, "importance": self.importance}
        own = {f"{part}/{name}": v for part in parts for name, v in parts[part].items()}
        return super().variables() | own

    def step(self, x: tf.Tensor, y: tf.Tensor, bank: Any, step: Any) -> dict[str, tf.Tensor]:
        """Takes a step, and credits each weight with its move times the task's own gradient."""
        weights = self.solver_weights
        with tf.GradientTape(persistent=True) as tape:
            logits = self.training_logits(x, step)
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(y, logits))
            moves = {name: tf.square(w - self.start[name]) for name, w in weights.items()}
            penalty = tf.add_n([tf.reduce_sum(self.importance[n] * moves[n]) for n in weights])
            total = loss + self.config.si.strength * penalty
        gradients = tape.gradient(loss, weights)
        before = {name: tf.identity(weight) for name, weight in weights.items()}
        terms = self.update_solver(tape, total, step)
        for name, weight in weights.items():
            self.credit[name].assign_sub(gradients[name] * (weight - before[name]))
        return terms | {"cross_entropy": loss, "si": penalty}

    def end_task(self, task: Any) -> None:
        """Turns the credit into importance, by the distance that each weight has come."""
        for name, weight in self.solver_weights.items():
            distance = tf.square(weight - self.start[name]) + self.config.si.damping
            self.importance[name].assign_add(self.credit[name] / distance)
            self.credit[name].assign(tf.zeros_like(weight))
            self.start[name].assign(weight)

    def metrics(self, x: np.ndarray, y: np.ndarray) -> dict[str, float]:
        """Reports the total importance after each task."""
        total = sum(float(tf.reduce_sum(each)) for each in self.importance.values())
        return super().metrics(x, y) | {"importance": total}

    @classmethod
    def check(cls, config: Any) -> None:
        """Refuses several replicas, each of which would credit its own part of a batch."""
        if config.train.distribute != "none":
            raise pgma_tf.UserError("SI runs on one device. Leave out config.train.distribute.")
