"""The task loop: Algorithm 1's outer structure, for PGMA and every baseline."""

import dataclasses
import time
from collections.abc import Callable, Iterator

import numpy as np
import tensorflow as tf

from pgma_tf.errors import DivergedError
from pgma_tf.training import replicas
from pgma_tf.training.checkpoint import Snapshot
from pgma_tf.training.compiled import CompiledSteps
from pgma_tf.training.method import Losses, Method, Rows, Step, TaskData
from pgma_tf.training.randomness import BATCHES, Noise, stream

_CURVE_POINTS = 5


@dataclasses.dataclass(frozen=True)
class Progress:
    """Where a task stands after a compiled call."""

    step: int
    steps: int
    losses: dict[str, float]  # Each term's mean since the last report, before its weight.
    seconds: float  # Spent on training in this task so far.
    is_curve_point: bool  # False at the last step, whose point comes after `end_task`.


class TaskLoop:
    """Trains one method, task by task. Its compiled steps serve every task."""

    def __init__(self, method: Method) -> None:
        """Prepares the loop; compilation waits for the first task."""
        self.method = method
        self._compiled_steps = CompiledSteps(method, self.step)

    def run(
        self,
        task: TaskData,
        on_progress: Callable[[Progress], None] | None = None,
        resume: Snapshot | None = None,
    ) -> float:
        """Learns one task and returns the seconds it took, less those spent in `on_progress`."""
        method, started = self.method, time.perf_counter()
        if method.config.train.reset_adam:
            for optimizer in method.optimizers.values():
                optimizer.reset()

        bank = method.begin_task(task)
        first_step = 0
        if resume:
            method.restore(resume.arrays)
            first_step = resume.step
            started = time.perf_counter() - resume.seconds

        for progress in self._steps(task, bank, first_step):
            if on_progress:
                seconds = time.perf_counter() - started
                on_progress(dataclasses.replace(progress, seconds=seconds))
                started = time.perf_counter() - seconds

        method.end_task(task)
        _check_weights(method, task.index)
        return time.perf_counter() - started

    def _steps(self, task: TaskData, bank: Rows, step: int) -> Iterator[Progress]:
        """Takes the task's steps from `step` on, and yields after every few."""
        config = self.method.config
        steps = self.method.num_steps(task.index, len(task.x))
        train = config.train
        eval_every = train.eval_every or max(steps // _CURVE_POINTS, 1)
        rng = stream(config.seed, "steps", task.index)
        key = rng.integers(2**62)
        task = self.method.training_part(task)
        batches = BATCHES[train.batches](rng, len(task.x), steps, train.batch_size)
        while step < steps:
            next_curve_point = (step // eval_every + 1) * eval_every
            stop = min(step + train.steps_per_call, next_curve_point, steps)
            history = self._compiled_steps(task, bank, key, batches, step, stop)
            losses = _checked_means(history, task.index, step)
            step = stop
            yield Progress(step, steps, losses, 0.0, step == next_curve_point and step < steps)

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
        x, y = replicas.own(x), replicas.own(y)

        def update() -> Losses:
            return method.step(x, y, bank, step)

        if method.config.train.xla:
            update = tf.function(update, autograph=False, jit_compile=True)
        losses = update()
        return dict(zip(losses, replicas.mean(list(losses.values())), strict=True))


def _checked_means(
    values: dict[str, np.ndarray], task_index: int, first_step: int
) -> dict[str, float]:
    """Returns each loss's mean, or names the losses that were the first to turn NaN."""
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
