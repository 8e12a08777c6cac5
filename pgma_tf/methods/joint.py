"""Training on all tasks at once: the upper bound, and no continual method."""

import math

from pgma_tf.methods.adam import SolverMethod


class Joint(SolverMethod):
    """The plain solver, to which an experiment hands all of its tasks as one."""

    learns_all_tasks_at_once = True

    def num_steps(self, task_index: int, examples: int) -> int:
        """Returns the steps that the other methods have for all tasks together."""
        tasks = self.config.data.num_tasks
        steps_of = super().num_steps
        return sum(steps_of(index, math.ceil(examples / tasks)) for index in range(tasks))
