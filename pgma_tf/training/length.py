"""How many steps a task gets."""

import math

from pgma_tf.config import Config


def task_length(config: Config, task_index: int, examples: int) -> int:
    """Returns the steps that the config gives a task with so many examples."""
    train = config.train
    if train.steps_per_task:
        return train.steps_per_task
    is_last = task_index == config.data.num_tasks - 1
    epochs = (is_last and train.last_task_epochs) or train.epochs
    steps = max(math.ceil(epochs * examples / train.batch_size), train.min_steps)
    return min(steps, train.max_steps or steps)
