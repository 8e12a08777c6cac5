"""Runs each measurement in a new process, with the matmul rate taken before and after it.

A new process has its own thread count and peak memory. This one runs no operation.
"""

import contextlib
import pkgutil
from collections.abc import Mapping
from typing import Any

from pgma_tf import console, runtime
from pgma_tf.config import Config
from pgma_tf.grid.workers import Worker


def measure(parts: Mapping[str, Mapping[str, Config]], seconds: float) -> dict[str, Any]:
    """Takes the named configs of each part: "steps", "runs" and "features" of `timing.py`."""
    with contextlib.closing(Worker()) as meter:
        rates = [meter.call("machine", _timing, "matmul_rate", seconds / 2)]
        figures = meter.call("machine", runtime.describe) | {part: {} for part in parts}
        for part, name, config in ((p, *item) for p in parts for item in parts[p].items()):
            console.say(f"Timing the {part} of {name}.")
            if part != "steps":
                meter.call(name, _timing, "prepare", config.to_dict())
            with contextlib.closing(Worker()) as worker:
                own = worker.call(name, _timing, part, config.to_dict(), seconds)
            rates.append(meter.call("machine", _timing, "matmul_rate", seconds / 2))
            own["matmul_rate"] = rate = sum(rates[-2:]) / 2
            taken, count = own.get("step_seconds", own.get("train_seconds")), own.get("operations")
            figures[part][name] = own | {"ratio_to_limit": count and taken * rate / count}
    return figures | {"matmul_rates": rates}


def _timing(name: str, *arguments: Any) -> Any:
    runtime.start_tensorflow()
    return pkgutil.resolve_name(f"pgma_tf.benchmark.timing:{name}")(*arguments)
