"""Plain sequential training: the paper's "Adam" baseline, and the base of most others."""

from typing import Any

import keras
import tensorflow as tf

from pgma_tf.config import Config
from pgma_tf.methods import losses
from pgma_tf.models.common import repeatable, require_shape, trained_variables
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
        self.solver = self.new_solver()
        self.solver_weights = trained_variables(self.solver)
        self.networks["solver"] = self.solver
        self.optimizers["solver"] = self.adam(config.solver, self.solver)

    def build_solver(self) -> keras.Model:
        """Returns the solver, as `PGMA.build_solver` does. It is given no generated weights."""
        widths = (self.inputs.width, *self.config.solver.hidden, self.outputs)
        return Solver(widths, (0,) * (len(widths) - 1), self.initializers("solver"))

    def new_solver(self) -> keras.Model:
        """Calls `build_solver`, and creates its weights from the seed."""
        with repeatable(self.config.seed):
            solver = self.build_solver()
            logits = solver(tf.zeros((2, self.inputs.width)), generated={})[-1]
        require_shape("solver's last outputs", logits, (2, self.outputs))
        return solver

    def training_logits(self, x: tf.Tensor, step: Step, **options: Any) -> tf.Tensor:
        """Runs the solver within a step, with dropout."""
        dropout = step.noise.dropout(self.config.solver.keep)
        return self.solver(x, generated={}, dropout=dropout, training=True, **options)[-1]

    def update_solver(self, tape: tf.GradientTape, total: tf.Tensor, step: Step) -> Losses:
        """Takes a step on `total` plus the solver's own regularizers, and returns those."""
        with tape:
            of_layers = losses.of_layers(solver=self.solver)
            total = sum(of_layers.values(), total)
        self.optimizers["solver"].minimize(tape, total, step.progress)
        return of_layers

    def copy_of_solver(self) -> dict[str, tf.Variable]:
        """Returns zeroed variables in the shapes of the solver's."""
        return {name: tf.Variable(tf.zeros_like(v)) for name, v in self.solver_weights.items()}

    def logits(self, x: tf.Tensor) -> tf.Tensor:
        """Runs the solver."""
        return self.solver(x, generated={})[-1]

    def step(self, x: tf.Tensor, y: tf.Tensor, bank: Rows, step: Step) -> Losses:
        """Minimises the cross entropy plus the method's penalties."""
        with tf.GradientTape() as tape:
            if fallback := self.dropout_fallback():
                logits = self.training_logits(x, step, fallback=fallback)
            else:  # A user's solver need not take that argument.
                logits = self.training_logits(x, step)
            terms = {"cross_entropy": losses.cross_entropy(logits, y), **self.penalties(step)}
            total = tf.add_n(list(terms.values()))
        return terms | self.update_solver(tape, total, step)

    def penalties(self, step: Step) -> Losses:
        """Returns the terms, with their weights, that hold the solver near an earlier one."""
        return {}

    def dropout_fallback(self) -> list[tuple[tf.Tensor, tf.Tensor]] | None:
        """Returns the weights with which dropped units compute, if any."""
        return None
