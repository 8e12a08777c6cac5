"""Training on all tasks at once: the upper bound, and no continual method."""

import math

from pgma_tf.data.tasks import task_sizes
from pgma_tf.methods.solver_method import SolverMethod
from pgma_tf.training.length import task_length


class Joint(SolverMethod):
    """The plain solver, to which an experiment hands all of its tasks as one."""

    learns_all_tasks_at_once = True

    def num_steps(self, task_index: int, examples: int) -> int:
        """Returns the steps that the other methods have for all tasks together."""
        sizes = enumerate(self._examples_of_tasks(examples))
        return sum(task_length(self.config, index, size) for index, size in sizes)

    def _examples_of_tasks(self, examples: int) -> list[int]:
        """Returns each task's examples, if all classes but those of a few shots are as large."""
        data = self.config.data
        if data.shots:
            _, *sessions = task_sizes(self.outputs, data)
            later = [data.shots * classes for classes in sessions]
            return [examples - sum(later), *later]
        by_size = self.config.train.steps_by_size and data.classes_per_task
        shares = by_size or (1,) * data.num_tasks
        return [math.ceil(examples * share / sum(shares)) for share in shares]
