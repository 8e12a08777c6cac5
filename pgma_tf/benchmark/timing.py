"""The benchmark's measurements. Each takes a config's dictionary, and runs in its own process."""

import contextlib
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from pgma_tf import experiment, runtime
from pgma_tf.benchmark import arithmetic
from pgma_tf.config import Settings, replaced, resolve
from pgma_tf.config.resolving import with_defaults
from pgma_tf.datasets import load_dataset
from pgma_tf.features.pipeline import Features
from pgma_tf.methods.quirks import with_quirks
from pgma_tf.training.chunks import CHUNK
from pgma_tf.training.loop import Progress, TaskLoop
from pgma_tf.training.method import InputSpec, TaskData
from pgma_tf.training.threads import choose_threads

Figures = dict[str, Any]

_MNIST = InputSpec((28, 28), is_pixels=True)
_ENDLESS = dict.fromkeys(("train.steps_per_task", "train.eval_every"), 10000)
_MATRIX_SIDE = 2048
_FEWEST_REPEATS = 2


def matmul_rate(seconds: float) -> float:
    """Returns the operations a second of a large float32 product, on all cores or the GPU."""
    matrix = tf.random.stateless_uniform((_MATRIX_SIDE, _MATRIX_SIDE), (0, 0))
    return 2 * _MATRIX_SIDE**3 / _warm_time(lambda: (matrix @ matrix)[0, 0].numpy(), seconds)


def steps(settings: Settings, seconds: float) -> Figures:
    """Times a step of the second task, and prediction, on random images and with a small bank."""
    config = replaced(resolve(settings), _ENDLESS | {"replay.bank_size": CHUNK})
    choose_threads(config)
    method = with_quirks(config)(config, _MNIST, 10)
    x = np.random.default_rng(0).random((CHUNK, _MNIST.width), np.float32)
    y = np.arange(CHUNK) % 2
    method.end_task(TaskData(0, x, y.astype(np.int32)))
    task = TaskData(1, x, 2 + y.astype(np.int32))
    operations = arithmetic.of_step(method, method.begin_task(task))
    per_call = 2 * min(int(1e11 / operations) + 1, 10)  # Large steps need no long call.
    method.config = replaced(config, {"train.steps_per_call": per_call})
    times = []

    def on_progress(progress: Progress) -> None:
        times.append(progress.seconds)
        if len(times) > _FEWEST_REPEATS and times[-1] > times[0] + seconds:
            raise StopIteration

    with contextlib.suppress(StopIteration):
        TaskLoop(method).run(task, on_progress)
    return {
        "parameters": sum(method.parameter_counts().values()),
        "operations": operations,
        "step_seconds": float(np.median(np.diff(times))) / per_call,
        "predicted_rows_per_second": len(x) / _warm_time(lambda: method.predict(x), seconds / 4),
        **_of_this_process(),
    }


def prepare(settings: Settings) -> None:
    """Fills the cache of data, which is no part of a run's time or memory."""
    load_dataset(resolve(settings).data)


def runs(settings: Settings, seconds: float) -> Figures:
    """Times a whole run, however long it takes."""
    config = resolve(settings)
    with tempfile.TemporaryDirectory() as workdir:
        results = experiment.run(config, workdir)
    lengths, operations = results["curves"]["steps_per_task"], None
    figures = {f"{name}_seconds": results["seconds"][name] for name in ("train", "total")}
    figures |= {"steps": lengths, "test_accuracy": results["test"]["average_accuracy"]}
    figures |= _of_this_process()
    if any(lengths):  # Otherwise there is no traced step to count.
        operations = arithmetic.of_run(with_quirks(config)(config, _MNIST, 10), lengths)
    return figures | {"operations": operations}


def features(settings: Settings, seconds: float) -> Figures:
    """Times an extractor. An untrained CNN is as fast as a trained one."""
    config = with_defaults(replaced(resolve(settings), {"features.steps": 1}))
    some = load_dataset(config.data).train.some(CHUNK)
    fitted = Features.fit(config, some.x, np.unique(some.y, return_inverse=True)[1])
    rate = len(some.y) / _warm_time(lambda: fitted(some.x), seconds)
    return {"width": fitted.spec.width, "examples_per_second": rate, **_of_this_process()}


def median_time(function: Callable[[], object], seconds: float, repeats: int = 1) -> float:
    """Calls a function at least so many times and for so long, and returns its median time."""
    times: list[float] = []
    while len(times) < repeats or sum(times) < seconds:
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def _warm_time(function: Callable[[], object], seconds: float) -> float:
    function()
    return median_time(function, seconds, _FEWEST_REPEATS)


def _of_this_process() -> Figures:
    """Returns its threads, and the most main memory that it has held. Windows does not say."""
    peak = None
    if sys.platform != "win32":
        import resource

        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 ** (
            sys.platform != "darwin"
        )
    return {"peak_bytes": peak, "threads": runtime.describe()["hardware"]["threads"]}
