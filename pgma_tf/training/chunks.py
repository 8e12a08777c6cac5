"""Passes over many rows outside training, in bounded memory."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np
import tensorflow as tf

T = TypeVar("T")

CHUNK = 512  # Rows in one pass. It bounds the memory of generated weights.


def in_chunks(
    function: Callable[[tf.Tensor], tf.Tensor], x: np.ndarray, size: int = CHUNK
) -> np.ndarray:
    """Applies `function` to a few rows at a time, the last partial chunk included."""
    starts = range(0, max(len(x), 1), size)
    chunks = in_pairs(lambda i: function(tf.constant(x[i : i + size])).numpy(), starts)
    return np.concatenate(chunks)


def in_pairs(function: Callable[[Any], T], items: Sequence[Any]) -> list[T]:
    """Maps over `items`, two at a time: one alone leaves cores idle between its operations."""
    first = function(items[0])  # It may trace or build something that the others use.
    with ThreadPoolExecutor(2) as pool:
        return [first, *pool.map(function, items[1:])]
