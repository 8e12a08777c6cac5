"""Runs each measurement in a new process, with the matmul rate taken before and after it.

A new process has its own thread count and peak memory. This one runs no operation.
"""

import contextlib
import pkgutil
from collections.abc import Mapping, Sequence
from typing import Any

from pgma_tf import console, runtime
from pgma_tf.config import Config, Settings
from pgma_tf.grid.workers import Worker

FOREST = "forest"
_RANPAC: Settings = {"method": "ridge", "ridge.units": "relu", "ridge.width": 10000}
_GROWTH = 100


def measure(parts: Mapping[str, Mapping[str, Config]], seconds: float) -> dict[str, Any]:
    """Takes the named configs of each part: "steps", "runs" and "features" of `timing.py`."""
    with contextlib.closing(Worker()) as meter:
        rates = [meter.call("machine", _call, "timing:matmul_rate", seconds / 2)]
        figures = meter.call("machine", runtime.describe) | {part: {} for part in parts}
        for part, name, config in ((p, *item) for p in parts for item in parts[p].items()):
            console.say(f"Timing the {part} of {name}.")
            if part != "steps":
                meter.call(name, _call, "timing:prepare", config.to_dict())
            with contextlib.closing(Worker()) as worker:
                own = worker.call(name, _call, f"timing:{part}", config.to_dict(), seconds)
            rates.append(meter.call("machine", _call, "timing:matmul_rate", seconds / 2))
            own["matmul_rate"] = rate = sum(rates[-2:]) / 2
            taken, count = own.get("step_seconds", own.get("train_seconds")), own.get("operations")
            figures[part][name] = own | {"ratio_to_limit": count and taken * rate / count}
    return figures | {"matmul_rates": rates}


def settings_of(name: str) -> Settings:
    """Returns what sets a method, or RanPAC's frozen head, apart from the default model."""
    return _RANPAC if name == "ranpac" else {"method": name}


def on_own_data(names: Sequence[str], rows: int, seconds: float) -> dict[str, Any]:
    """Times `own_data.py`'s paths on a table of so many rows, and on a hundred times as many."""
    figures = {}
    for name in names:
        path = ("own_data:forest",) if name == FOREST else ("own_data:ours", settings_of(name))
        with contextlib.closing(Worker()) as worker:
            for count in (rows, _GROWTH * rows):
                console.say(f"Timing {name} on {count:,} rows.")
                figures[f"{name}, {count:,}"] = worker.call(name, _call, *path, count, seconds)
    return figures


def _call(name: str, *arguments: Any) -> Any:
    runtime.start_tensorflow()
    return pkgutil.resolve_name(f"pgma_tf.benchmark.{name}")(*arguments)
