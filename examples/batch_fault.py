"""The first fault in the authors' code, within `compact`: python examples/batch_fault.py [DIR].

That code joins the outputs of its eight T-nets along the batch axis, so an example's weights are
generated from other examples. This prints MNIST's test accuracy with that fault, for test batches
that hold one task each, as in that code, and for batches that mix the tasks.
"""

import json
import sys
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

import pgma_tf
from pgma_tf import experiment
from pgma_tf.datasets import load_dataset

PARTS = 8


class AcrossTheBatch(keras.Model):
    """Stacks a batch's first eighths, then its second ones, and so on, and deals them out again."""

    def __init__(self, hypernetwork: keras.Model, batch_size: int) -> None:
        """Each `batch_size` examples are one batch, so real and replayed ones stay apart."""
        super().__init__()
        self.hypernetwork, self.batch_size = hypernetwork, batch_size

    def call(self, z: tf.Tensor, dropout: Any = None) -> dict[str, tf.Tensor]:
        """Returns the generated weights, at the wrong examples."""
        count = tf.shape(z)[0]
        example = tf.range(count)[:, None]
        start = example // self.batch_size * self.batch_size
        size = tf.minimum(self.batch_size, count - start)
        place = PARTS * (example - start) + tf.range(PARTS)
        source = PARTS * (start + place % size) + place // size
        return {
            layer: tf.reshape(tf.gather(tf.reshape(p, (PARTS * count, -1)), source), tf.shape(p))
            for layer, p in self.hypernetwork(z, dropout=dropout).items()
        }


class WithFault(pgma_tf.PGMA):
    """Its answer for an example depends on the others in the batch. Do not use it otherwise."""

    def build_hypernetwork(self) -> keras.Model:
        """Wraps the usual one."""
        return AcrossTheBatch(super().build_hypernetwork(), self.config.train.batch_size)


def measure(tasks: int, seed: int, folder: Path) -> dict[str, float]:
    """Returns the average test accuracy over the tasks, for each kind of batch."""
    config, workdir = pgma_tf.get_config("mnist"), folder / f"{tasks}-tasks" / f"seed{seed}"
    config.method, config.data.num_tasks, config.seed = f"{__name__}:WithFault", tasks, seed
    results = experiment.run(config, workdir)
    learner = pgma_tf.Learner.load(workdir / "model", allow=[__name__])
    test = load_dataset(learner.config.data).test
    test = test.select(np.random.default_rng(0).permutation(len(test.y)))
    is_right = learner.predict(test.x) == test.y
    mixed = np.mean([is_right[np.isin(test.y, task)].mean() for task in results["tasks"]])
    return {"one task": results["test"]["average_accuracy"], "mixed": float(mixed)}


if __name__ == "__main__":
    folder = Path(sys.argv[1] if sys.argv[1:] else "runs/batch_fault")
    figures = {tasks: [measure(tasks, seed, folder) for seed in range(3)] for tasks in (2, 5)}
    print(json.dumps(figures, indent=1))
