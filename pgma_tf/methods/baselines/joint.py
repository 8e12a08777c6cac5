"""Training on all tasks at once: the upper bound, and no continual method."""

import math

from pgma_tf.methods.solver_method import SolverMethod
from pgma_tf.training.length import task_length


class Joint(SolverMethod):
    """The plain solver, to which an experiment hands all of its tasks as one."""

    learns_all_tasks_at_once = True

    def num_steps(self, task_index: int, examples: int) -> int:
        """Returns the steps that the other methods have for all tasks together."""
        tasks = self.config.data.num_tasks
        examples_a_task = math.ceil(examples / tasks)
        return sum(task_length(self.config, index, examples_a_task) for index in range(tasks))
