"""The measurements that need TensorFlow: the matmul rate, a step, prediction and features."""

import contextlib
import time
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from pgma_tf.benchmark import arithmetic
from pgma_tf.config import Config, Settings, flatten, freeze
from pgma_tf.data.dataset import Examples
from pgma_tf.features.pipeline import Features
from pgma_tf.methods.quirks import with_quirks
from pgma_tf.training.chunks import CHUNK
from pgma_tf.training.loop import Progress, TaskLoop
from pgma_tf.training.method import InputSpec, Method, TaskData

_MNIST = InputSpec((28, 28), is_pixels=True)
_TASK_EXAMPLES = 12000
_FEWEST_STEPS = 200  # In a task. A timing stops when it has enough, or at the task's end.
_MATRIX_SIDE = 2048
_FEWEST_REPEATS = 2


def matmul_rate(seconds: float) -> float:
    """Returns the operations a second of a large float32 product, on all cores or the GPU."""
    matrix = tf.random.uniform((_MATRIX_SIDE, _MATRIX_SIDE))
    return 2 * _MATRIX_SIDE**3 / _median_time(lambda: (matrix @ matrix)[0, 0].numpy(), seconds)


def extraction(config: Config, examples: Examples, seconds: float) -> tuple[int, float]:
    """Returns the width of a config's features, and the examples that get them in a second."""
    rows = np.random.default_rng(0).permutation(len(examples.y))[:CHUNK]
    x, y = examples.x[rows], np.unique(examples.y[rows], return_inverse=True)[1]
    untrained = freeze(flatten(config) | {"features.steps": 1})  # It is as fast as a trained one.
    features = Features.fit(untrained, x, y)
    return features.spec.width, len(x) / _median_time(lambda: features(x), seconds)


def build(config: Config) -> Method:
    """Returns a config's method at MNIST's sizes."""
    return with_quirks(config)(config, _MNIST, 10)


class Trial:
    """A method in its second task, on random images and with a small bank."""

    def __init__(self, config: Config, seconds: float, rate: float) -> None:
        """Builds the method. Each timing will take about `seconds` at the matmul `rate`."""
        self.method = build(config)
        self._seconds = seconds
        self._x = np.random.default_rng(0).random((2 * CHUNK, _MNIST.width), np.float32)
        steps = max(self.method.num_steps(1, _TASK_EXAMPLES), _FEWEST_STEPS)
        length = {"train.steps_per_task": steps, "train.eval_every": steps}
        self._change({"replay.bank_size": CHUNK, "wae.pretrain_steps": 0, **length})
        self.method.end_task(self._task(0))
        self.operations = arithmetic.of_step(self.method, self.method.begin_task(self._task(1)))
        self._steps = max(round(seconds * rate / self.operations), 1)

    def compiled_step(self, task: int = 1) -> tuple[float, float]:
        """Returns the seconds of a step, and those of compiling it. Task 0 has no replay."""
        per_call = min(self.method.config.train.steps_per_call, 2 * (self._steps // 8 + 1), 20)
        self._change({"train.steps_per_call": per_call})
        loop = TaskLoop(self.method)
        cold = self._clock(loop, 1, task)
        warm = self._clock(loop, 1 + max(self._steps // per_call, _FEWEST_REPEATS), task)
        return float(np.median(np.diff(warm))) / per_call, max(cold[0] - warm[0], 0.0)

    def eager_step(self) -> float:
        """Returns the seconds of the same step with no `tf.function`."""
        self._change({"train.xla": False, "train.steps_per_call": 1})
        tf.config.run_functions_eagerly(True)
        try:
            calls = 1 + max(min(self._steps // 8, 20), _FEWEST_REPEATS)
            return float(np.median(np.diff(self._clock(TaskLoop(self.method), calls))))
        finally:
            tf.config.run_functions_eagerly(False)

    def prediction_rate(self) -> float:
        """Returns the rows that are classified in a second."""
        x = np.tile(self._x, (min(self._steps // 10 + 1, 8), 1))
        return len(x) / _median_time(lambda: self.method.predict(x), self._seconds / 4)

    def bank_rate(self) -> float:
        """Returns the rows of a bank that are drawn in a second."""
        rows = CHUNK * min(self._steps // 2 + 3, 40)
        self._change({"replay.bank_size": rows})
        seconds = _median_time(lambda: self.method.begin_task(self._task(1)), self._seconds / 4)
        self._change({"replay.bank_size": CHUNK})
        return rows / seconds

    def _clock(self, loop: TaskLoop, calls: int, task: int = 1) -> list[float]:
        """Trains, and returns the time after each call. The first includes drawing the bank."""
        times: list[float] = []

        def on_progress(progress: Progress) -> None:
            times.append(progress.seconds)
            if len(times) == calls:
                raise StopIteration

        with contextlib.suppress(StopIteration):
            loop.run(self._task(task), on_progress)
        return times

    def _task(self, index: int) -> TaskData:
        return TaskData(index, self._x, 2 * index + np.arange(len(self._x), dtype=np.int32) % 2)

    def _change(self, settings: Settings) -> None:
        self.method.config = freeze(flatten(self.method.config) | settings)


def _median_time(function: Callable[[], object], seconds: float) -> float:
    function()
    times: list[float] = []
    while len(times) < _FEWEST_REPEATS or sum(times) < seconds:
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return float(np.median(times))
