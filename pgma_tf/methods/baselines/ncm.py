"""The nearest class mean: it has no settings, so it checks a pipeline against published figures."""

import numpy as np
import tensorflow as tf

from pgma_tf.config import Config
from pgma_tf.methods.baselines.closed_form import ClosedForm
from pgma_tf.training.method import UNSEEN, InputSpec, TaskData

_SHARPNESS = 30.0  # Turns cosines into logits. It changes no prediction.


class NearestClassMean(ClosedForm):
    """Predicts the class whose mean has the highest cosine with an example.

    As in the literature, angles are those of an extractor's own output, before it was centred.
    """

    reads = ()

    def __init__(self, config: Config, inputs: InputSpec, outputs: int) -> None:
        """Starts with no example."""
        super().__init__(config, inputs, outputs)
        self.counts = tf.Variable(tf.zeros(outputs))
        self.sums = tf.Variable(tf.zeros((inputs.width, outputs)))

    def variables(self) -> dict[str, tf.Variable]:
        """Returns each class's count and sum."""
        return {"ncm/counts": self.counts, "ncm/sums": self.sums}

    def parameter_counts(self) -> dict[str, int]:
        """Counts the means."""
        return {"ncm": self.sums.shape.num_elements()}

    def examples_kept(self) -> int:
        """The mean of a class with one example is that example."""
        return int(np.sum(self.counts.numpy() == 1))

    def end_task(self, task: TaskData) -> None:
        """Adds the task's examples to their classes' sums."""
        sums = self.sums.numpy()
        for label in np.unique(task.y):
            uncentred = task.x[task.y == label] - self.inputs.zero
            sums[:, label] += uncentred.sum(axis=0, dtype=np.float64)
        self.sums.assign(sums)
        self.counts.assign_add(np.bincount(task.y, minlength=self.outputs).astype(np.float32))

    def logits(self, x: tf.Tensor) -> tf.Tensor:
        """Returns a multiple of the cosines."""
        directions = tf.math.l2_normalize(x - self.inputs.zero, axis=1)
        cosines = tf.matmul(directions, tf.math.l2_normalize(self.sums, axis=0))
        return tf.where(self.counts > 0, _SHARPNESS * cosines, UNSEEN)
