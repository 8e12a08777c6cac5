"""Elastic weight consolidation (Kirkpatrick et al., 2017)."""

import tensorflow as tf

from pgma_tf.config import Config
from pgma_tf.methods.baselines.fisher import task_fisher
from pgma_tf.methods.solver_method import SolverMethod
from pgma_tf.storage import with_prefix
from pgma_tf.training.method import InputSpec, Losses, Step, TaskData


class EWC(SolverMethod):
    """Penalises (lambda / 2) sum_tasks F_task (theta - theta_task)^2.

    A sum of quadratics is one quadratic plus a constant. So only the summed F and the F-weighted
    mean of the old weights are kept, which gives the same gradients at a fixed cost.
    """

    reads = (*SolverMethod.reads, "ewc", "fisher")

    def __init__(self, config: Config, inputs: InputSpec, outputs: int) -> None:
        """Starts with no Fisher information, and so with no penalty."""
        super().__init__(config, inputs, outputs)
        self.fisher = self.copy_of_solver()
        self.anchor = self.copy_of_solver()

    def variables(self) -> dict[str, tf.Variable]:
        """Adds the Fisher information and the weights that it holds on to."""
        kept = with_prefix("fisher", self.fisher) | with_prefix("anchor", self.anchor)
        return super().variables() | kept

    def penalties(self, step: Step) -> Losses:
        """Returns EWC's penalty."""
        sums = [
            tf.reduce_sum(self.fisher[name] * tf.square(weight - self.anchor[name]))
            for name, weight in self.solver_weights.items()
        ]
        return {"ewc": self.config.ewc.strength / 2 * tf.add_n(sums)}

    def end_task(self, task: TaskData) -> None:
        """Folds the finished task's quadratic into the kept one."""
        for name, new in task_fisher(self.solver, task, self.config).items():
            total = self.fisher[name].assign_add(new)
            move = self.solver_weights[name] - self.anchor[name]
            self.anchor[name].assign_add(tf.math.divide_no_nan(new, total) * move)
