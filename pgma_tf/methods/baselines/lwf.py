"""Learning without forgetting (Li and Hoiem, 2016), with one output layer for all tasks."""

import tensorflow as tf

from pgma_tf.config import Config, Setting, rules
from pgma_tf.methods import losses
from pgma_tf.methods.solver_method import SolverMethod
from pgma_tf.training.method import InputSpec, Losses, Method, Rows, Step, TaskData

_ABSENT = -1e9  # The logit of a class that a softmax leaves out.


class LearningWithoutForgetting(SolverMethod):
    """Keeps the old solver's answers among the old classes, on the new task's inputs."""

    settings = {
        "lwf.strength": Setting(1.0, "Weight of the distillation loss.", rules.WEIGHT),
        "lwf.temperature": Setting(2.0, "Divides both solvers' logits in it.", rules.POSITIVE),
    }

    def __init__(self, config: Config, inputs: InputSpec, outputs: int) -> None:
        """Adds a second solver, which holds the old weights for the length of a task."""
        super().__init__(config, inputs, outputs)
        self._old_solver = self.new_solver()
        self._in_task = tf.Variable(tf.zeros(outputs))
        self.learned = tf.Variable(tf.zeros(outputs))  # 1 for each class of a finished task.

    def variables(self) -> dict[str, tf.Variable]:
        """Adds which classes are old."""
        return super().variables() | {"lwf/learned": self.learned}

    def inherit(self, old: Method, has_spare: bool) -> None:
        """The added classes are not learned yet."""
        super().inherit(old, has_spare)
        added = self.outputs - old.outputs
        self.learned.assign(tf.pad(self.learned[: old.outputs], [[0, added]]))

    def begin_task(self, task: TaskData) -> Rows:
        """Copies the solver."""
        self._old_solver.set_weights(self.solver.get_weights())
        self._in_task.assign(tf.reduce_max(tf.one_hot(tf.unique(task.y).y, self.outputs), axis=0))
        return {}

    def step(self, x: tf.Tensor, y: tf.Tensor, bank: Rows, step: Step) -> Losses:
        """Minimises the cross entropy plus the distillation loss."""
        lwf = self.config.lwf
        with tf.GradientTape() as tape:
            logits = self.training_logits(x, step)
            old_logits = self._old_solver(x, generated={})[-1]
            # A task has a softmax of its own, as it would with a head of its own. One over a single
            # class teaches nothing, so such a task competes with all classes.
            rivals = self._in_task + tf.cast(tf.reduce_sum(self._in_task) < 2, tf.float32)
            terms = {
                "cross_entropy": losses.cross_entropy(_among(rivals, logits), y),
                "distillation": self.distillation(logits, old_logits),
            }
            total = terms["cross_entropy"] + lwf.strength * terms["distillation"]
        return terms | self.update_solver(tape, total, step)

    def distillation(self, logits: tf.Tensor, old_logits: tf.Tensor) -> tf.Tensor:
        """Returns T^2 KL(old, new) of the softmaxes at temperature T over the old classes."""
        temperature = self.config.lwf.temperature
        new, old = (
            tf.nn.log_softmax(_among(self.learned, each / temperature))
            for each in (logits, tf.stop_gradient(old_logits))
        )
        divergence = tf.reduce_sum(self.learned * tf.exp(old) * (old - new), axis=1)
        return temperature**2 * tf.reduce_mean(divergence)

    def end_task(self, task: TaskData) -> None:
        """The task's classes are old from now on."""
        self.learned.assign(tf.maximum(self.learned, self._in_task))


def _among(classes: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
    return tf.where(classes > 0, logits, _ABSENT)
