"""Plain sequential training: the paper's "Adam" baseline, and the base of most others."""

import tensorflow as tf

from pgma_tf.config import Config
from pgma_tf.methods import losses
from pgma_tf.models.common import named_variables
from pgma_tf.models.solver import Solver
from pgma_tf.training.method import InputSpec, Losses, Method, Rows, Step


class SolverMethod(Method):
    """Trains PGMA's solver, with no generated rows, and does nothing against forgetting."""

    reads = (
        *Method.reads,
        *("solver.hidden", "solver.keep", "solver.init_scale"),
        *("solver.learning_rate", "solver.clip_norm"),
    )

    def __init__(self, config: Config, inputs: InputSpec, outputs: int) -> None:
        """Builds the solver and its optimizer."""
        super().__init__(config, inputs, outputs)
        widths = (inputs.width, *config.solver.hidden, outputs)
        self.solver = Solver(widths, (0,) * (len(widths) - 1), self.initializers("solver"))
        self.solver_weights = named_variables(self.solver)
        self.networks["solver"] = self.solver
        self.optimizers["solver"] = self.adam(config.solver, self.solver)

    def copy_of_solver(self) -> dict[str, tf.Variable]:
        """Returns zeroed variables in the shapes of the solver's."""
        return {name: tf.Variable(tf.zeros_like(v)) for name, v in self.solver_weights.items()}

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

    def dropout_fallback(self) -> list[tuple[tf.Tensor, tf.Tensor]] | None:
        """Returns the weights with which dropped units compute, if any."""
        return None
