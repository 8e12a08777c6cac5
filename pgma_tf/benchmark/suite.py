"""Runs each measurement in a new process, with the matmul rate taken before and after it.

A new process has its own start-up, thread count and peak memory. This one runs no operation.
"""

import contextlib
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from typing import Any

from pgma_tf import console, experiment, runtime
from pgma_tf.config import Config, freeze
from pgma_tf.datasets import load_dataset
from pgma_tf.training.threads import choose_threads
from pgma_tf.workers import Worker

Figures = dict[str, Any]
Configs = Mapping[str, Config]  # By preset.


def measure(
    steps: Configs, runs: Configs, seconds: float, features: Configs | None = None
) -> Figures:
    """Times one step of some configs, a whole run of others, and the extractors of `features`.

    A timing takes about `seconds`.
    """
    for config in list(runs.values())[:1]:
        _in_new_process("data", _prepare_data, config.to_dict())
    with contextlib.closing(Worker()) as meter:
        figures = meter.call("machine", _describe)

        def rate() -> float:
            return meter.call("machine", _matmul_rate, seconds / 2)

        rates = [rate()]
        figures |= {"steps": {}, "runs": {}, "features": {}}
        for name, config in steps.items():
            console.say(f"Timing a step of {name}.")
            step, _ = _in_new_process(
                name, _step, config.to_dict(), seconds, rates[-1], time.time()
            )
            rates.append(rate())
            figures["steps"][name] = _beside_limit(step, step["step_seconds"], rates)
        for name, config in runs.items():
            console.say(f"Timing a whole run of {name}.")
            run, whole = _in_new_process(name, _run, config.to_dict())
            rates.append(rate())
            run["process_seconds"] = whole
            run["operations"] = meter.call(name, _count, config.to_dict(), run["steps"])
            figures["runs"][name] = _beside_limit(run, run["train_seconds"], rates)
    for name, config in (features or {}).items():
        console.say(f"Timing the features of {name}.")
        figures["features"][name], _ = _in_new_process(name, _features, config.to_dict(), seconds)
    return figures | {"matmul_rates": rates}


def _beside_limit(figures: Figures, seconds: float, rates: list[float]) -> Figures:
    rate = sum(rates[-2:]) / 2
    ratio = figures["operations"] and seconds * rate / figures["operations"]
    return figures | {"matmul_rate": rate, "ratio_to_limit": ratio}


def _in_new_process(name: str, function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    """Returns the result, and the seconds from the start of the process to its end."""
    start = time.perf_counter()
    with contextlib.closing(Worker()) as worker:
        return worker.call(name, function, *arguments), time.perf_counter() - start


def _prepare_data(settings: dict[str, Any]) -> None:
    load_dataset(freeze(settings).data)


def _describe() -> Figures:
    runtime.start_tensorflow()
    return runtime.describe()


def _matmul_rate(seconds: float) -> float:
    from pgma_tf.benchmark import timing

    return timing.matmul_rate(seconds)


def _count(settings: dict[str, Any], steps_per_task: list[int]) -> int | None:
    from pgma_tf.benchmark import arithmetic, timing

    if not any(steps_per_task):  # There is no traced step to count.
        return None
    return arithmetic.of_run(timing.build(freeze(settings)), steps_per_task)


def _step(settings: dict[str, Any], seconds: float, rate: float, asked_at: float) -> Figures:
    config = freeze(settings)
    choose_threads(config)
    runtime.start_tensorflow()
    from pgma_tf.benchmark import timing

    start_up = time.time() - asked_at
    trial = timing.Trial(config, seconds, rate)
    step, compiling = trial.compiled_step()
    figures = {
        "parameters": sum(trial.method.parameter_counts().values()),
        "operations": trial.operations,
        "step_seconds": step,
        "start_up_seconds": start_up,
        "compile_seconds": compiling,
        "predicted_rows_per_second": trial.prediction_rate(),
        "peak_bytes": _peak_bytes(),
        "threads": runtime.describe()["hardware"]["threads"],
    }
    return figures | {
        "first_task_step_seconds": trial.compiled_step(task=0)[0],
        "bank_rows_per_second": trial.bank_rate(),
        "eager_step_seconds": trial.eager_step(),
    }


def _run(settings: dict[str, Any]) -> Figures:
    with tempfile.TemporaryDirectory() as workdir:
        results = experiment.run(settings, workdir)
    return {
        "seed": results["config"]["seed"],
        "steps": results["curves"]["steps_per_task"],
        "test_accuracy": results["test"]["average_accuracy"],
        "train_seconds": results["seconds"]["train"],
        "peak_bytes": _peak_bytes(),
        "threads": results["hardware"]["threads"],
    }


def _features(settings: dict[str, Any], seconds: float) -> Figures:
    runtime.start_tensorflow()
    from pgma_tf.benchmark import timing

    config = freeze(settings)
    width, rate = timing.extraction(config, load_dataset(config.data).train, seconds)
    return {"width": width, "examples_per_second": rate, "peak_bytes": _peak_bytes()}


def _peak_bytes() -> int | None:
    """Returns the most main memory that this process has held. Windows does not say."""
    if sys.platform == "win32":
        return None
    import resource

    unit = 1 if sys.platform == "darwin" else 1024
    return unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
