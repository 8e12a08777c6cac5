"""Incremental moment matching (Lee et al., 2017)."""

import numpy as np
import tensorflow as tf

from pgma_tf.config import Config
from pgma_tf.data.dataset import Examples
from pgma_tf.errors import UserError
from pgma_tf.methods.baselines.fisher import task_fisher
from pgma_tf.methods.solver_method import SolverMethod
from pgma_tf.models.solver import Solver
from pgma_tf.storage import with_prefix
from pgma_tf.training.method import InputSpec, Losses, Rows, Step, TaskData

_MIN_FISHER = 1e-12  # Where no task has any information, mode-IMM falls back to the mean.
_SHARES = 1 / (1 + np.exp(-np.linspace(-4, 4, 33)))  # From 0.02 to 0.98.


class IMM(SolverMethod):
    """Trains a solver for each task, and predicts with sum(a F theta) / sum(a F) of them all.

    F is the Fisher information for mode-IMM and 1 for mean-IMM. The output layer is merged like
    every other. After task t the new solver gets a share of `a` and the older ones keep their
    proportions, so two running sums stand in for all the solvers.

    That share is 1 / t, or, given validation data of the tasks so far, the one that scores best.
    """

    reads = (*SolverMethod.reads, "imm", "fisher")
    tunes_on_validation = True

    def __init__(self, config: Config, inputs: InputSpec, outputs: int) -> None:
        """Adds the last unmerged weights and the two sums."""
        super().__init__(config, inputs, outputs)
        self.unmerged = self.copy_of_solver()
        self.numerator = self.copy_of_solver()
        self.denominator = self.copy_of_solver()

    def variables(self) -> dict[str, tf.Variable]:
        """Between tasks, the solver itself holds the merged weights."""
        return (
            super().variables()
            | with_prefix("unmerged", self.unmerged)
            | with_prefix("numerator", self.numerator)
            | with_prefix("denominator", self.denominator)
        )

    def begin_task(self, task: TaskData) -> Rows:
        """Weight-transfer: starts from the last task's unmerged weights."""
        if task.index:
            for name, weight in self.solver_weights.items():
                weight.assign(self.unmerged[name])
        return {}

    def penalties(self, step: Step) -> Losses:
        """L2-transfer: lambda |theta - theta_previous|^2, from the second task on."""
        if not self.config.imm.l2_transfer:
            return {}
        sums = [
            tf.reduce_sum(tf.square(weight - self.unmerged[name]))
            for name, weight in self.solver_weights.items()
        ]
        strength = self.config.imm.l2_transfer * tf.sign(step.finished_tasks)
        return {"l2_transfer": strength * tf.add_n(sums)}

    def dropout_fallback(self) -> list[tuple[tf.Tensor, tf.Tensor]] | None:
        """Drop-transfer. In the first task these weights are zero, which is plain dropout."""
        if not self.config.imm.drop_transfer:
            return None
        if not isinstance(self.solver, Solver):
            raise UserError("config.imm.drop_transfer needs our own solver. Set it to False.")
        old = {name: weight.read_value() for name, weight in self.unmerged.items()}
        return [(old[u.kernel.path], old[u.bias.path]) for u in self.solver.basic_units[:-1]]

    def end_task(self, task: TaskData) -> None:
        """Merges the new solver into the old ones."""
        if self.config.imm.merge == "mode":
            fisher = task_fisher(self.solver, task, self.config)
            precision = {name: value + _MIN_FISHER for name, value in fisher.items()}
        else:
            precision = {name: tf.ones_like(v) for name, v in self.solver_weights.items()}
        for name, weight in self.solver_weights.items():
            self.unmerged[name].assign(weight)

        share = 1 / (task.index + 1)
        if task.index and task.validation:
            scores = [self._score(precision, float(a), task.validation) for a in _SHARES]
            share = float(_SHARES[np.argmax(scores)])
        for name, (numerator, denominator) in self._merge(precision, share).items():
            self.numerator[name].assign(numerator)
            self.denominator[name].assign(denominator)

    def _merge(
        self, precision: dict[str, tf.Tensor], share: float
    ) -> dict[str, tuple[tf.Tensor, tf.Tensor]]:
        """Sets the solver to the merge in which the new task has `share`, and returns its sums."""
        sums = {}
        for name, weight in self.solver_weights.items():
            new = share * precision[name]
            numerator = (1 - share) * self.numerator[name] + new * self.unmerged[name]
            denominator = (1 - share) * self.denominator[name] + new
            weight.assign(numerator / denominator)
            sums[name] = numerator, denominator
        return sums

    def _score(self, precision: dict[str, tf.Tensor], share: float, validation: Examples) -> float:
        self._merge(precision, share)
        return float(np.mean(self.predict(validation.x).argmax(axis=1) == validation.y))
