"""A rough running time, from a config's arithmetic and this machine's rate of multiplying."""

import itertools
import time
from collections.abc import Sequence

import numpy as np

from pgma_tf.config import Config

# Typical sizes, so that planning need not read any data.
_WIDTHS = {"pixels": 784, "cnn": 1024}
_OTHER_WIDTH = 100
_CLASSES = 10
_EXAMPLES = 60000
_CNN_STEP = 13.5e9
_EFFICIENCY = 0.6  # The share of the matmul rate that a step reaches.
_OVERHEAD_SECONDS = 8


def estimate_seconds(configs: Sequence[Config]) -> list[float]:
    """Returns a time for each run. A CNN is charged to its first run, as if nothing were cached."""
    rate = _EFFICIENCY * _matmul_rate()
    cnns, seconds = set(), []
    for config in configs:
        operations = _training_operations(config)
        cnn = (config.features, config.data.num_tasks, config.data.class_order)
        if config.features.kind == "cnn" and cnn not in cnns:
            cnns.add(cnn)
            operations += _CNN_STEP * config.features.steps
        seconds.append(_OVERHEAD_SECONDS + operations / rate)
    return seconds


def _matmul_rate() -> float:
    matrix = np.ones((1024, 1024), np.float32)
    times = []
    for _ in range(4):
        start = time.perf_counter()
        np.matmul(matrix, matrix)
        times.append(time.perf_counter() - start)
    return 2 * 1024**3 / min(times)


def _training_operations(config: Config) -> float:
    """Counts six operations for each weight and row: two forward and four backward."""
    width, tasks = _WIDTHS.get(config.features.kind, _OTHER_WIDTH), config.data.num_tasks
    examples = _EXAMPLES * (tasks if config.data.scenario == "shuffled" else 1)
    if config.method == "lda":
        expanded = 2 * config.lda.frequencies if config.features.kind == "pixels" else width
        return examples * expanded**2

    def weights_of(*widths: int) -> int:
        return sum(a * b for a, b in itertools.pairwise(widths))

    layers = (width, *config.solver.hidden, _CLASSES)
    weights, rows = weights_of(*layers), config.train.batch_size
    if config.method in ("pgma", "gr"):
        weights += 2 * weights_of(width, *config.wae.hidden, config.wae.latent_size)
        rows += config.replay.batch_size * (tasks - 1) / tasks
    if config.method == "pgma":
        for share, pair in zip(config.solver.generated, itertools.pairwise(layers), strict=True):
            made = round(share * weights_of(*pair))
            weights += weights_of(*config.hypernetwork.hidden, made) if made else 0
    by_epochs = config.train.epochs * examples / config.train.batch_size
    return 6 * weights * rows * (tasks * (config.train.steps_per_task or 0) or by_epochs)
