"""Learning without forgetting (Li and Hoiem, 2016), with one output layer for all tasks."""

import tensorflow as tf

from pgma_tf.config import Config, Setting, rules
from pgma_tf.methods import losses
from pgma_tf.methods.solver_method import SolverMethod
from pgma_tf.models.common import Initializers, named_variables
from pgma_tf.models.solver import Solver
from pgma_tf.training.method import InputSpec, Losses, Method, Rows, Step, TaskData
from pgma_tf.training.randomness import stream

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
        widths = (inputs.width, *config.solver.hidden, outputs)
        init = Initializers(stream(config.seed, "old solver"))
        self._old_solver = Solver(widths, (0,) * (len(widths) - 1), init)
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
        for name, variable in named_variables(self._old_solver).items():
            variable.assign(self.solver_weights[name])
        self._in_task.assign(tf.reduce_max(tf.one_hot(tf.unique(task.y).y, self.outputs), axis=0))
        return {}

    def step(self, x: tf.Tensor, y: tf.Tensor, bank: Rows, step: Step) -> Losses:
        """Minimises the cross entropy plus the distillation loss."""
        lwf = self.config.lwf
        with tf.GradientTape() as tape:
            logits = self.solver(x, dropout=step.noise.dropout(self.config.solver.keep))[-1]
            # A task has a softmax of its own, as it would with a head of its own. One over a single
            # class teaches nothing, so such a task competes with all classes.
            rivals = self._in_task + tf.cast(tf.reduce_sum(self._in_task) < 2, tf.float32)
            terms = {
                "cross_entropy": losses.cross_entropy(_among(rivals, logits), y),
                "distillation": self.distillation(logits, self._old_solver(x)[-1]),
            }
            total = terms["cross_entropy"] + lwf.strength * terms["distillation"]
        self.optimizers["solver"].minimize(tape, total, step.progress)
        return terms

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
