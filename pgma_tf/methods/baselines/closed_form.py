"""What the methods that take no gradient step share."""

import numpy as np

from pgma_tf.config import Config
from pgma_tf.errors import UserError
from pgma_tf.training.method import Method

BLOCK = 2048  # Examples expanded at a time.


class ClosedForm(Method):
    """Adds each task to its statistics in `end_task`, and solves for a classifier."""

    @classmethod
    def check(cls, config: Config) -> None:
        """Refuses replicas."""
        if config.train.distribute != "none":
            raise UserError(f"{config.method} takes no steps: leave out config.train.distribute.")

    def num_steps(self, task_index: int, examples: int) -> int:
        """It has none."""
        return 0

    def new_output(self, weights: np.ndarray) -> np.ndarray:
        """A new class has no statistics."""
        return np.zeros_like(weights[..., :1])
