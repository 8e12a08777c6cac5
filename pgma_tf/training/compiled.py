"""The machinery that runs many steps in one compiled call. It changes no result.

Calls from Python are slow beside a small step, so each call loops over several batches. They are
padded to one count, and the call's integers travel in one tensor, so that one trace serves all.
"""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from pgma_tf.training import precision
from pgma_tf.training.chunks import traced
from pgma_tf.training.method import Losses, Method, Rows, TaskData
from pgma_tf.training.randomness import HOST

_LONG_TASK = 400  # Steps that make up for compiling two of them.


class CompiledSteps:
    """Runs a range of a task's steps."""

    def __init__(self, method: Method, step: Callable[..., Losses]) -> None:
        """Takes `TaskLoop.step`. Compilation waits for the first call."""
        self._method, self._step = method, step
        self._compiled = traced(self._steps)

    def __call__(
        self, task: TaskData, bank: Rows, key: np.int64, batches: np.ndarray, first: int, stop: int
    ) -> dict[str, np.ndarray]:
        """Takes the steps from `first` to before `stop`, and returns each loss at each step."""
        train, steps = self._method.config.train, len(batches)
        rows = np.resize(batches[first:stop], (train.steps_per_call, train.batch_size))
        clock = np.array([key, task.index, first, stop, steps], np.int64)
        x, y = tf.constant(task.x[rows]), tf.constant(task.y[rows])
        may_pair = bool(bank) and steps >= _LONG_TASK and train.distribute == "none"
        history = self._compiled(x, y, bank, clock, may_pair and (stop - first) % 2 == 0)
        return {name: column.numpy() for name, column in history.items()}

    def _steps(
        self, x: tf.Tensor, y: tf.Tensor, bank: Rows, clock: tf.Tensor, is_paired: bool
    ) -> Losses:
        """Runs a step on each batch in `x` and `y`, and returns every step's losses.

        A turn of a TensorFlow loop waits for the one before. With two steps in a turn, the second
        one's WAE runs beside the first one's solver. The result is the same.
        """
        with tf.device(HOST):
            key, finished_tasks, first, stop, steps = tf.unstack(clock)
        strategy = self._method.strategy
        names: list[str] = []

        def one(i: tf.Tensor, history: tf.TensorArray) -> tuple[tf.Tensor, tf.TensorArray]:
            with tf.device(HOST):
                number = first + tf.cast(i, tf.int64)
            arguments = x[i], y[i], bank, key, finished_tasks, number, steps
            # TensorFlow orders a sum's terms by name, so every copy of the step needs the same.
            with tf.name_scope("step"), precision.as_configured(self._method):
                by_replica = strategy.run(self._step, arguments)
            losses = strategy.experimental_local_results(by_replica)[0]  # All have the same means.
            names[:] = losses  # The loop can return only their values.
            return i + 1, history.write(i, tf.stack(list(losses.values())))

        def two(i: tf.Tensor, history: tf.TensorArray) -> tuple[tf.Tensor, tf.TensorArray]:
            return one(*one(i, history))

        body = two if is_paired else one
        count = tf.cast(stop - first, tf.int32)
        start = (0, tf.TensorArray(tf.float32, size=count))
        _, history = tf.while_loop(lambda i, _: i < count, body, start, parallel_iterations=1)
        return dict(zip(names, tf.unstack(history.stack(), len(names), axis=1), strict=True))
