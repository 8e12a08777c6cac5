"""The task loop: Algorithm 1's outer structure, for PGMA and every baseline."""

import dataclasses
import time
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from pgma_tf.errors import DivergedError
from pgma_tf.methods.base import Losses, Method, Rows, Step, TaskData
from pgma_tf.storage import Arrays
from pgma_tf.training import replicas
from pgma_tf.training.randomness import BATCHES, Noise, stream

_CURVE_POINTS = 5
_LONG_TASK = 400  # Steps that make up for compiling two of them.


@dataclasses.dataclass(frozen=True)
class Progress:
    """Where a task stands after a compiled call."""

    step: int
    steps: int
    losses: dict[str, float]  # Each term's mean since the last report, before its weight.
    seconds: float  # Spent on training in this task so far.
    is_curve_point: bool  # The last step is none: its point follows the method's `end_task`.


@dataclasses.dataclass(frozen=True)
class Snapshot:
    """What is needed to continue from the middle of a task, beside the model at its start."""

    step: int
    seconds: float
    arrays: Arrays


class TaskLoop:
    """Trains one method, task by task. Its compiled steps serve every task."""

    def __init__(self, method: Method) -> None:
        """Prepares the loop; compilation waits for the first task."""
        self.method = method
        self._compiled_steps = tf.function(self._steps, autograph=False)

    def run(
        self,
        task: TaskData,
        on_progress: Callable[[Progress], None] | None = None,
        resume: Snapshot | None = None,
    ) -> float:
        """Learns one task and returns the seconds it took, less those spent in `on_progress`."""
        method, train = self.method, self.method.config.train
        start = time.perf_counter()
        if train.reset_adam:
            for optimizer in method.optimizers.values():
                optimizer.reset()
        bank = method.begin_task(task)
        step = 0
        if resume:
            method.restore(resume.arrays)
            step, start = resume.step, time.perf_counter() - resume.seconds

        steps = method.num_steps(task.index, len(task.x))
        eval_every = train.eval_every or max(steps // _CURVE_POINTS, 1)
        rng = stream(method.config.seed, "steps", task.index)
        key = rng.integers(2**62)
        batches = BATCHES[train.batches](rng, len(task.x), steps, train.batch_size)
        may_pair = bool(bank) and steps >= _LONG_TASK and train.distribute == "none"
        while step < steps:
            stop = min(step + train.steps_per_call, (step // eval_every + 1) * eval_every, steps)
            # Padded to one shape, so that a shorter call needs no new trace.
            rows = np.resize(batches[step:stop], (train.steps_per_call, train.batch_size))
            clock = np.array([key, task.index, step, stop, steps], np.int64)
            x, y = tf.constant(task.x[rows]), tf.constant(task.y[rows])
            is_paired = may_pair and (stop - step) % 2 == 0
            history = self._compiled_steps(x, y, bank, clock, is_paired)
            losses = _checked_means(history, task.index, step)
            step = stop
            if on_progress:
                seconds = time.perf_counter() - start
                is_curve_point = step % eval_every == 0 and step < steps
                on_progress(Progress(step, steps, losses, seconds, is_curve_point))
                start = time.perf_counter() - seconds
        method.end_task(task)
        _check_weights(method, task.index)
        return time.perf_counter() - start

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
        method = self.method
        step = Step(
            noise=Noise(key, number),
            progress=tf.cast(number / steps, tf.float32),
            finished_tasks=tf.cast(finished_tasks, tf.float32),
        )
        x, y = replicas.own(method.augmented(x, step.noise)), replicas.own(y)

        def update() -> Losses:
            return method.step(x, y, bank, step)

        if method.config.train.xla:  # Warping stays outside, since XLA lacks its operation.
            update = tf.function(update, autograph=False, jit_compile=True)
        losses = update()
        return dict(zip(losses, replicas.mean(list(losses.values())), strict=True))

    def _steps(
        self, x: tf.Tensor, y: tf.Tensor, bank: Rows, clock: tf.Tensor, is_paired: bool
    ) -> Losses:
        """Runs a step on each batch in `x` and `y`, and returns every step's losses.

        A turn of a TensorFlow loop waits for the one before. With two steps in a turn, the second
        one's WAE runs beside the first one's solver. The result is the same.
        """
        key, finished_tasks, first, stop, steps = tf.unstack(clock)
        strategy = self.method.strategy
        names: list[str] = []

        def one(i: tf.Tensor, history: tf.TensorArray) -> tuple[tf.Tensor, tf.TensorArray]:
            arguments = x[i], y[i], bank, key, finished_tasks, first + tf.cast(i, tf.int64), steps
            # TensorFlow orders a sum's terms by name, so every copy of the step needs the same.
            with tf.name_scope("step"):
                losses = strategy.experimental_local_results(strategy.run(self.step, arguments))[0]
            names[:] = losses
            return i + 1, history.write(i, tf.stack(list(losses.values())))

        body = (lambda *state: one(*one(*state))) if is_paired else one
        count = tf.cast(stop - first, tf.int32)
        start = (0, tf.TensorArray(tf.float32, size=count))
        _, history = tf.while_loop(lambda i, _: i < count, body, start, parallel_iterations=1)
        return dict(zip(names, tf.unstack(history.stack(), len(names), axis=1), strict=True))


def _checked_means(history: Losses, task_index: int, first_step: int) -> dict[str, float]:
    """Returns each loss's mean, or names the losses that were the first to turn NaN."""
    values = {name: column.numpy() for name, column in history.items()}
    for offset, row in enumerate(zip(*values.values(), strict=True)):
        broken = [name for name, value in zip(values, row, strict=True) if not np.isfinite(value)]
        if broken:
            raise _diverged(
                f"At step {first_step + offset + 1} of task {task_index + 1} the loss "
                f"{', '.join(map(repr, broken))}"
            )
    return {name: float(column.mean()) for name, column in values.items()}


def _check_weights(method: Method, task_index: int) -> None:
    for name, variable in method.variables().items():
        if not np.isfinite(variable.numpy()).all():
            raise _diverged(f"At the end of task {task_index + 1} the weight '{name}'")


def _diverged(what: str) -> DivergedError:
    return DivergedError(
        f"{what} turned NaN or infinite, so training stopped. Lower config.wae.learning_rate, "
        "config.solver.learning_rate or the weights in config.loss."
    )
