"""How many steps a task gets."""

import math

from pgma_tf.config import Config


def task_length(config: Config, task_index: int, examples: int) -> int:
    """Returns the steps that the config gives a task with so many examples."""
    train = config.train
    if train.steps_per_task:
        return _share_of_steps(config, task_index)
    is_last = task_index == config.data.num_tasks - 1
    epochs = (is_last and train.last_task_epochs) or train.epochs
    steps = max(math.ceil(epochs * examples / train.batch_size), train.min_steps)
    return min(steps, train.max_steps or steps)


def _share_of_steps(config: Config, task_index: int) -> int:
    """The tasks of `data.classes_per_task` divide the steps of them all by their classes."""
    train, sizes = config.train, config.data.classes_per_task
    if not train.steps_by_size or task_index >= len(sizes):
        return train.steps_per_task
    total = train.steps_per_task * len(sizes)
    start = total * sum(sizes[:task_index]) // sum(sizes)
    stop = total * sum(sizes[: task_index + 1]) // sum(sizes)
    return max(stop - start, 1)
