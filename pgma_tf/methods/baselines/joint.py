"""Training on all tasks at once: the upper bound, and no continual method."""

from pgma_tf.methods.solver_method import SolverMethod
from pgma_tf.training.method import task_lengths


class Joint(SolverMethod):
    """The plain solver, to which an experiment hands all of its tasks as one."""

    learns_all_tasks_at_once = True

    def num_steps(self, task_index: int, examples: int) -> int:
        """Returns the steps that the other methods have for all tasks together."""
        return sum(task_lengths(self.config, examples))
