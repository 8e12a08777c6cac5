"""A rough running time, from a config's arithmetic and this machine's rate of multiplying."""

import time
from collections.abc import Sequence

import numpy as np

from pgma_tf.config import Config
from pgma_tf.data.inputs import InputSpec
from pgma_tf.methods import method_class

# Typical sizes, so that planning need not read any data.
_SHAPES = {"pixels": (28, 28), "cnn": (1024,)}
_OTHER_SHAPE = (100,)
_CLASSES = 10
_EXAMPLES = 60000
_CNN_STEP = {"plain": 13.5e9, "rotations": 9e9}
_EFFICIENCY = 0.6  # The share of the matmul rate that a step reaches.
_OVERHEAD_SECONDS = 8


def estimate_seconds(configs: Sequence[Config]) -> list[float]:
    """Returns a time for each run. A CNN is charged to its first run, as if nothing were cached."""
    rate = _EFFICIENCY * _matmul_rate()
    cnns, seconds = set(), []
    for config in configs:
        operations = _training_operations(config)
        cnn = (config.features, config.data)
        if config.features.kind == "cnn" and cnn not in cnns:
            cnns.add(cnn)
            operations += _CNN_STEP[config.features.recipe] * config.features.steps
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
    kind, tasks = config.features.kind, config.data.num_tasks
    inputs = InputSpec(_SHAPES.get(kind, _OTHER_SHAPE), is_pixels=kind == "pixels")
    examples = _EXAMPLES * (tasks if config.data.scenario == "shuffled" else 1)
    return method_class(config.method).operations(config, inputs, _CLASSES, examples)
