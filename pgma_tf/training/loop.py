"""The task loop: Algorithm 1's outer structure, for PGMA and every baseline."""

import dataclasses
from collections.abc import Callable

import numpy as np

from pgma_tf.config.plugins import is_outside
from pgma_tf.errors import DivergedError
from pgma_tf.training.compiled import CompiledSteps
from pgma_tf.training.debugging import summaries_at, summary_step
from pgma_tf.training.driver import Driver
from pgma_tf.training.method import Losses, Method, TaskData
from pgma_tf.training.randomness import BATCHES, stream

_CURVE_POINTS = 5


@dataclasses.dataclass(frozen=True)
class Progress:
    """Where a task stands after a compiled call."""

    step: int
    losses: dict[str, float]  # Each term's mean since the last report, before its weight.
    seconds: float  # Spent on training in this task so far.
    is_curve_point: bool  # False at the last step, whose point comes after `end_task`.


OnProgress = Callable[[Progress], None]


class TaskLoop:
    """Trains one method, task by task. Its compiled steps serve every task."""

    def __init__(self, method: Method) -> None:
        """Prepares the loop; compilation waits for the first task."""
        self.method = method
        self._compiled = CompiledSteps(method)

    def run(
        self, task: TaskData, on_progress: OnProgress | None = None, driver: Driver | None = None
    ) -> None:
        """Learns one task, from where the `driver` left it."""
        method, train = self.method, self.method.config.train
        driver = driver or Driver(f"task {task.index + 1}")
        rng = stream(method.config.seed, "steps", task.index)
        key = rng.integers(2**62)

        with driver.timed():
            if train.reset_adam:
                for optimizer in method.optimizers.values():
                    optimizer.reset()
            bank = method.begin_task(task)
            steps = method.num_steps(task.index, len(task.x))
            examples = method.training_part(task)
            batches = BATCHES[train.batches](rng, len(examples.x), steps, train.batch_size)

        eval_every = train.eval_every or max(steps // _CURVE_POINTS, 1)
        stops = _stops(steps, train.steps_per_call, eval_every)
        for span in driver.spans(stops, lambda: method.state(mid_task=True), method.restore):
            with driver.timed():
                arguments = self._compiled.arguments(examples, bank, key, batches, span)
                history = self._compiled.take_steps(*arguments)
                losses = _checked_means(method, history, task.index, span.start)
            if on_progress:
                is_curve_point = span.stop % eval_every == 0 and span.stop < steps
                on_progress(Progress(span.stop, losses, driver.seconds, is_curve_point))

        with driver.timed(), summaries_at(summary_step() + steps):
            method.end_task(task)
            _check_weights(method, task.index)


def _stops(steps: int, steps_per_call: int, eval_every: int) -> list[int]:
    """Returns the steps at which the compiled calls end. No call passes a point of the curves."""
    stops, step = [], 0
    while step < steps:
        next_curve_point = (step // eval_every + 1) * eval_every
        step = min(step + steps_per_call, next_curve_point, steps)
        stops.append(step)
    return stops


def _checked_means(
    method: Method, history: Losses, task_index: int, first_step: int
) -> dict[str, float]:
    """Returns each loss's mean, or names the losses that were the first to turn NaN."""
    values = {name: column.numpy() for name, column in history.items()}
    for offset, row in enumerate(zip(*values.values(), strict=True)):
        broken = [name for name, value in zip(values, row, strict=True) if not np.isfinite(value)]
        if broken:
            raise _diverged(
                f"At step {first_step + offset + 1} of task {task_index + 1} the loss "
                f"{', '.join(map(repr, broken))}",
                method,
            )
    return {name: float(column.mean()) for name, column in values.items()}


def _check_weights(method: Method, task_index: int) -> None:
    if name := _broken_weight(method):
        raise _diverged(f"At the end of task {task_index + 1} the weight '{name}'", method)


def _broken_weight(method: Method) -> str | None:
    variables = method.variables().items()
    return next((name for name, each in variables if not np.isfinite(each.numpy()).all()), None)


def _diverged(what: str, method: Method) -> DivergedError:
    rates = " or ".join(
        f"config.{name}.learning_rate" for name in ("wae", "solver") if name in method.optimizers
    )
    advice = f"Lower {rates or 'the learning rate'}, or the weights of the loss's terms."
    if is_outside(method.config.method):
        if not _broken_weight(method):
            advice = "The weights are still finite, so the fault is in how that term is computed."
        advice += " Look for a division by zero, an empty mean, or the log or root of 0 or less, "
        advice += "with --debug."
    return DivergedError(f"{what} turned NaN or infinite, so training stopped. {advice}")
