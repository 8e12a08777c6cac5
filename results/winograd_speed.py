"""python results/winograd_speed.py

Times a step with replay of `released` and of `paper`, with and without `wae.winograd`, and writes
winograd_speed.json. The two take turns, so that a machine's changing speed affects both alike.
"""

import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from pgma_tf import get_config, runtime, storage
from pgma_tf.config import apply_overrides, freeze

TURNS = 5


def timer(preset: str, winograd: bool) -> tuple[Callable[[], float], int]:
    """Returns a function that times one step on random images, and that step's operations."""
    import tensorflow as tf

    from pgma_tf.benchmark import arithmetic, timing
    from pgma_tf.training.loop import TaskLoop
    from pgma_tf.training.method import TaskData

    changes = {"data.num_tasks": 5, "wae.winograd": winograd, "replay.bank_size": 400}
    config = freeze(apply_overrides(get_config(f"mnist:{preset}"), changes))
    method, rows = timing.build(config), config.train.batch_size
    bank = method.begin_task(TaskData(1, np.zeros(0), np.zeros(0)))
    x, y = tf.random.uniform((rows, method.inputs.width)), tf.zeros(rows, tf.int32)
    step = tf.function(TaskLoop(method).step, autograph=False)

    def seconds() -> float:
        start = time.perf_counter()
        step(x, y, bank, *[tf.constant(1, tf.int64)] * 4)["cross_entropy"].numpy()
        return time.perf_counter() - start

    seconds()  # Compiles it.
    return seconds, arithmetic.of_step(method, bank)


def main() -> None:
    """Writes the file."""
    steps = {}
    for preset in ("released", "paper"):
        ways = [timer(preset, winograd) for winograd in (False, True)]
        turns = [[seconds() for seconds, _ in ways] for _ in range(TURNS)]
        print(preset, turns, flush=True)
        steps[preset] = {
            name: {"operations": ways[k][1], "seconds": [turn[k] for turn in turns]}
            for k, name in enumerate(("plain", "winograd"))
        }
    storage.write_json(Path(__file__).with_suffix(".json"), runtime.describe() | {"steps": steps})


if __name__ == "__main__":
    main()
