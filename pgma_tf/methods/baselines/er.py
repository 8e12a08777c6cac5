"""Experience replay (Chaudhry et al., 2019). Unlike PGMA, it keeps old examples."""

import numpy as np
import tensorflow as tf

from pgma_tf.config import Config, Setting, rules
from pgma_tf.methods import losses
from pgma_tf.methods.solver_method import SolverMethod
from pgma_tf.training import replicas
from pgma_tf.training.method import InputSpec, Losses, Rows, Step, TaskData
from pgma_tf.training.randomness import stream


class ExperienceReplay(SolverMethod):
    """Trains on each batch together with one from a buffer of earlier tasks' examples.

    The buffer is a uniform sample of all finished tasks, as reservoir sampling would give. It
    holds the examples' features, which for pixels are the images themselves.
    """

    reads = (*SolverMethod.reads, "replay.batch_size")
    settings = {
        "er.buffer_size": Setting(200, "Old examples that are kept, in all.", rules.COUNT),
        "er.strength": Setting(1.0, "Weight of their cross entropy.", rules.WEIGHT),
    }

    def __init__(self, config: Config, inputs: InputSpec, outputs: int) -> None:
        """Starts with an empty buffer."""
        super().__init__(config, inputs, outputs)
        self.x = tf.Variable(tf.zeros((config.er.buffer_size, inputs.width)))
        self.y = tf.Variable(tf.zeros(config.er.buffer_size, tf.int32))
        self.seen = tf.Variable(0, dtype=tf.int64)  # The examples of all finished tasks.

    def variables(self) -> dict[str, tf.Variable]:
        """Adds the buffer."""
        return super().variables() | {"er/x": self.x, "er/y": self.y, "er/seen": self.seen}

    def examples_kept(self) -> int:
        """Returns how full the buffer is."""
        return min(int(self.seen.numpy()), self.config.er.buffer_size)

    def begin_task(self, task: TaskData) -> Rows:
        """Returns the buffer."""
        kept = self.examples_kept()
        return {"x": self.x[:kept], "y": self.y[:kept]} if kept else {}

    def step(self, x: tf.Tensor, y: tf.Tensor, bank: Rows, step: Step) -> Losses:
        """Minimises the cross entropy of the batch, plus that of `replay.batch_size` old rows."""
        if not bank:
            return super().step(x, y, bank, step)
        rows = step.noise.integers((self.config.replay.batch_size,), tf.shape(bank["y"])[0])
        old_x = replicas.own(tf.gather(bank["x"], rows))
        old_y = replicas.own(tf.gather(bank["y"], rows))
        with tf.GradientTape() as tape:
            logits = self.training_logits(tf.concat([x, old_x], axis=0), step)
            new, old = tf.split(logits, [x.shape[0], old_x.shape[0]])
            terms = {
                "cross_entropy": losses.cross_entropy(new, y),
                "buffer": losses.cross_entropy(old, old_y),
            }
            total = terms["cross_entropy"] + self.config.er.strength * terms["buffer"]
        return terms | self.update_solver(tape, total, step)

    def end_task(self, task: TaskData) -> None:
        """Makes the buffer a uniform sample of the earlier examples and this task's together."""
        rng = stream(self.config.seed, "buffer", task.index)
        kept, seen, new = self.examples_kept(), int(self.seen.numpy()), len(task.y)
        size = min(seen + new, self.config.er.buffer_size)
        added = rng.choice(new, rng.hypergeometric(new, seen, size), replace=False)
        staying = rng.choice(kept, size - len(added), replace=False)
        for variable, arriving in ((self.x, task.x), (self.y, task.y)):
            values = variable.numpy()
            values[:size] = np.concatenate([values[staying], arriving[added]])
            variable.assign(values)
        self.seen.assign_add(new)
