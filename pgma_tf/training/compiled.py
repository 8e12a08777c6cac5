"""The machinery that runs many steps in one compiled call. It changes no result.

Calls from Python are slow beside a small step, so each call loops over several batches. They are
padded to one count, and the call's integers travel in one tensor, so that one trace serves all.
"""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from pgma_tf.errors import UserError
from pgma_tf.training import precision, replicas
from pgma_tf.training.chunks import traced
from pgma_tf.training.debugging import scope_without_tags, summaries_at, summary_step
from pgma_tf.training.method import Losses, Method, Rows, Step, TaskData
from pgma_tf.training.randomness import HOST, Noise

_LONG_TASK = 400  # Steps that make up for compiling two of them.


class CompiledSteps:
    """Runs a range of a task's steps."""

    def __init__(self, method: Method) -> None:
        """Compilation waits for the first call."""
        self._method = method
        self.take_steps = traced(self._take_steps)

    def arguments(
        self, task: TaskData, bank: Rows, key: np.int64, batches: np.ndarray, span: range
    ) -> tuple[Any, ...]:
        """Returns what `take_steps` needs for a span of the task's steps."""
        train, steps = self._method.config.train, len(batches)
        rows = np.resize(batches[span], (train.steps_per_call, train.batch_size))
        clock = np.array([key, task.index, span.start, span.stop, steps, summary_step()], np.int64)
        x, y = tf.constant(task.x[rows]), tf.constant(task.y[rows])
        may_pair = bool(bank) and steps >= _LONG_TASK and train.distribute == "none"
        steps_a_turn = 2 if may_pair and len(span) % 2 == 0 else 1
        return x, y, bank, clock, steps_a_turn

    def _take_steps(
        self, x: tf.Tensor, y: tf.Tensor, bank: Rows, clock: tf.Tensor, steps_a_turn: int
    ) -> Losses:
        """Runs a step on each batch in `x` and `y`, and returns every step's losses.

        A turn of a TensorFlow loop waits for the one before. With two steps in a turn, the second
        one's WAE runs beside the first one's solver. The result is the same.
        """
        with tf.device(HOST):
            key, finished_tasks, first, stop, steps, steps_before = tf.unstack(clock)
        strategy = self._method.strategy
        names: list[str] = []

        def turn(i: tf.Tensor, history: tf.TensorArray) -> tuple[tf.Tensor, tf.TensorArray]:
            for _ in range(steps_a_turn):
                with tf.device(HOST):
                    number = first + tf.cast(i, tf.int64)
                    logged_step = steps_before + number + 1
                arguments = x[i], y[i], bank, key, finished_tasks, number, steps
                # TensorFlow orders a sum's terms by name, so every copy of the step needs the same.
                with (
                    summaries_at(logged_step),
                    scope_without_tags("step"),
                    precision.as_configured(self._method),
                ):
                    by_replica = strategy.run(self.step, arguments)
                losses = strategy.experimental_local_results(by_replica)[0]  # All are the same.
                names[:] = losses  # The loop can return only their values.
                i, history = i + 1, history.write(i, tf.stack(list(losses.values())))
            return i, history

        count = tf.cast(stop - first, tf.int32)
        start = (0, tf.TensorArray(tf.float32, size=count))
        _, history = tf.while_loop(lambda i, _: i < count, turn, start, parallel_iterations=1)
        return dict(zip(names, tf.unstack(history.stack(), len(names), axis=1), strict=True))

    def step(
        self,
        x: tf.Tensor,
        y: tf.Tensor,
        bank: Rows,
        key: tf.Tensor,
        finished_tasks: tf.Tensor,
        number: tf.Tensor,
        steps: tf.Tensor,
    ) -> Losses:
        """Takes one replica's part in step `number` of `steps`. `x` and `y` are the whole batch."""
        step = Step(
            noise=Noise(key, number),
            progress=tf.cast(number / steps, tf.float32),
            finished_tasks=tf.cast(finished_tasks, tf.float32),
        )
        update = functools.partial(self._method.step, replicas.own(x), replicas.own(y), bank, step)
        if self._method.config.train.xla:
            with tf.summary.record_if(False):  # XLA cannot write one.
                losses = tf.function(update, autograph=False, jit_compile=True)()
        else:
            losses = update()
        if not isinstance(losses, Mapping):
            raise UserError(
                f"step() of {self._method.config.method} must return a dictionary of the losses to "
                'log, such as {"cross_entropy": loss}.'
            )
        return dict(zip(losses, replicas.mean(list(losses.values())), strict=True))
