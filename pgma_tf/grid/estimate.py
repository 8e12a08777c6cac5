"""A rough running time, from a config's arithmetic and this machine's rate of multiplying."""

import itertools
import math
import timeit
from collections.abc import Sequence

import numpy as np

from pgma_tf.config import Config
from pgma_tf.config.building import identity
from pgma_tf.data.catalog import CATALOG
from pgma_tf.reporting.terminal import duration

# Typical sizes, so that planning need not read any data.
_SIDE = 28
_WIDTHS = {"pixels": _SIDE**2, "cnn": 1024, "word_units": 512}
_OTHER_WIDTH = 100
_CLASSES = 10
_EXAMPLES = 60000
_SOLVED_WIDTH = 6000  # Of a method that takes no steps.
_CNN_STEP = 9e9
_FOR_A_TEXT = 2e9
_FOR_A_PIXEL = {"resnet50": 1.6e5, "dinov2": 2.3e5, "": 7e4}  # The last is ResNet-18's.
_PRETRAINED_WIDTH = 512
_EFFICIENCY = 0.6  # The share of the matmul rate that a step reaches.
_OVERHEAD_SECONDS = 8


def expectation(config: Config) -> str:
    """Says how long one run takes, unless that is under a minute or its data's size is unknown."""
    if config.data.name not in CATALOG:
        return ""
    cold, cached = estimate_seconds([config, config])
    if cold < 60:
        return ""
    notice = f"This run takes roughly {duration(cold)} on this machine"
    return (
        f"{notice}, or {duration(cached)} if its features are cached."
        if cached < cold
        else f"{notice}."
    )


def estimate_seconds(configs: Sequence[Config]) -> list[float]:
    """Returns a time for each run. Features are charged to their first run, as if not cached."""
    matrix = np.ones((1024, 1024), np.float32)
    rate = _EFFICIENCY * 2 * 1024**3 / min(timeit.repeat(lambda: matrix @ matrix, number=1))
    cached, seconds = set(), []
    for config in configs:
        operations = training_operations(config)
        key = config.features, config.data.name if config.features.model else config.data
        if key not in cached:
            cached.add(key)
            operations += feature_operations(config.features)
        seconds.append(_OVERHEAD_SECONDS + operations / rate)
    return seconds


def feature_operations(features: Config) -> float:
    """Counts a pretrained model's pass over the examples, or the training of the CNN."""
    if not features.model:
        return _CNN_STEP * features.steps if features.kind == "cnn" else 0
    if "MiniLM" in features.model:
        return _EXAMPLES * _FOR_A_TEXT
    each = next((n for name, n in _FOR_A_PIXEL.items() if name in features.model), _FOR_A_PIXEL[""])
    return _EXAMPLES * each * features.image_size**2


def training_operations(config: Config) -> float:
    """Counts six operations for each weight and example: two forward and four backward."""
    from pgma_tf.models.common import weights_of
    from pgma_tf.training.method import task_lengths

    read, wae = identity(config), config.wae
    width = _WIDTHS.get(config.features.kind, _OTHER_WIDTH)
    width = _PRETRAINED_WIDTH if config.features.model else width
    examples = _EXAMPLES * (config.data.num_tasks if config.data.scenario == "shuffled" else 1)
    if "train.batch_size" not in read:
        return examples * _SOLVED_WIDTH**2
    layers = (width, *config.solver.hidden, _CLASSES)
    weights, tnet = weights_of(*layers), (wae.latent_size, *config.hypernetwork.hidden)
    for share, (rows, units) in zip(
        read.get("solver.generated", ()), itertools.pairwise(layers), strict=False
    ):
        if made := round(share * rows):
            tnets = math.ceil(made / (config.hypernetwork.rows_per_tnet or made))
            weights += tnets * weights_of(*tnet) + tnet[-1] * made * units
    if read.get("wae.kind") == "dense":
        weights += wae.updates * 2 * weights_of(width, *wae.hidden, wae.latent_size)
    elif "wae.kind" in read:  # The decoder uses a kernel at four times the encoder's positions.
        for depth, (a, b) in enumerate(itertools.pairwise((1, *wae.hidden)), 1):
            weights += wae.updates * 5 * (_SIDE / 2**depth * wae.kernel_size) ** 2 * a * b
    first, *later = task_lengths(config, examples)
    rows = (first + sum(later)) * config.train.batch_size
    return 6 * weights * (rows + sum(later) * read.get("replay.batch_size", 0))
