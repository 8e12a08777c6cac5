"""Plain sequential training, the paper's "Adam" baseline."""

import itertools

import psutil
import tensorflow as tf

from pgma_tf.config import Config
from pgma_tf.errors import out_of_room
from pgma_tf.methods import losses
from pgma_tf.models.common import Initializers, count_parameters, named_variables
from pgma_tf.models.solver import Solver
from pgma_tf.training.adam import Adam
from pgma_tf.training.method import InputSpec, Losses, Method, Rows, Step, task_lengths
from pgma_tf.training.randomness import stream


class SolverMethod(Method):
    """Trains the solver on each task and does nothing against forgetting. Others build on it."""

    generates_weights = False

    def __init__(self, config: Config, inputs: InputSpec, outputs: int) -> None:
        """Builds the solver and its optimizer."""
        super().__init__(config, inputs, outputs)
        hidden = config.solver.hidden
        # Linux may grant the memory, and kill the process once it is used.
        if 4 * self.step_size(config, inputs, outputs)[0] > psutil.virtual_memory().total / 3:
            raise out_of_room(MemoryError())
        shares = config.solver.generated if self.generates_weights else (0,) * (len(hidden) + 1)
        init = Initializers(stream(config.seed, "solver"), config.solver.init_scale)
        self.solver = Solver((inputs.width, *hidden, outputs), shares, init)
        self.solver_weights = named_variables(self.solver)
        self.optimizers["solver"] = self.adam(self.solver_weights, config.solver)

    @classmethod
    def operations(cls, config: Config, inputs: InputSpec, outputs: int, examples: int) -> float:
        """Counts six operations for each weight and row: two forward and four backward."""
        weights, rows = cls.step_size(config, inputs, outputs)
        return 6 * weights * rows * sum(task_lengths(config, examples))

    @classmethod
    def step_size(cls, config: Config, inputs: InputSpec, outputs: int) -> tuple[int, float]:
        """Returns the weights that a step uses, and the rows that it has on average."""
        return weights_of(inputs.width, *config.solver.hidden, outputs), config.train.batch_size

    def adam(self, variables: dict[str, tf.Variable], section: Config) -> Adam:
        """Returns an optimizer with the rate and clipping of a config section."""
        train = self.config.train
        return Adam(
            variables, section.learning_rate, train.decay_floor, train.adam_beta1, section.clip_norm
        )

    def copy_of_solver(self) -> dict[str, tf.Variable]:
        """Returns zeroed variables in the shapes of the solver's."""
        return {name: tf.Variable(tf.zeros_like(v)) for name, v in self.solver_weights.items()}

    def variables(self) -> dict[str, tf.Variable]:
        """Returns the solver's weights."""
        return dict(self.solver_weights)

    def parameter_counts(self) -> dict[str, int]:
        """Counts the solver's shared weights."""
        return {"solver": count_parameters(self.solver)}

    def logits(self, x: tf.Tensor) -> tf.Tensor:
        """Runs the solver."""
        return self.solver(x)[-1]

    def step(self, x: tf.Tensor, y: tf.Tensor, bank: Rows, step: Step) -> Losses:
        """Minimises the cross entropy plus the method's penalties."""
        with tf.GradientTape() as tape:
            dropout = step.noise.dropout(self.config.solver.keep)
            logits = self.solver(x, dropout=dropout, fallback=self.dropout_fallback())[-1]
            terms = {"cross_entropy": losses.cross_entropy(logits, y), **self.penalties(step)}
            total = tf.add_n(list(terms.values()))
        self.optimizers["solver"].minimize(tape, total, step.progress)
        return terms

    def penalties(self, step: Step) -> Losses:
        """Returns the terms, with their weights, that hold the solver near an earlier one."""
        return {}

    def dropout_fallback(self) -> list[tf.Tensor] | None:
        """Returns the kernels that dropped units use in place of zeros, if any."""
        return None


def weights_of(*widths: int) -> int:
    """Returns the weights of a perceptron, without its biases."""
    return sum(a * b for a, b in itertools.pairwise(widths))
