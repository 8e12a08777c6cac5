"""Passes over many rows outside training, in bounded memory."""

import functools
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np
import tensorflow as tf

from pgma_tf import runtime

T = TypeVar("T")

CHUNK = 512  # Rows in one pass. It bounds the memory of generated weights.
_MOST_AT_ONCE = 8  # Passes. Each holds its own activations, and splits its products further.


def in_chunks(
    function: Callable[[tf.Tensor], tf.Tensor], x: np.ndarray, size: int = CHUNK
) -> np.ndarray:
    """Applies `function` to a few rows at a time, the last partial chunk included."""
    starts = range(0, max(len(x), 1), size)
    chunks = in_parallel(lambda i: function(tf.constant(x[i : i + size])).numpy(), starts)
    return np.concatenate(chunks)


def in_traced_chunks(function: Callable[[tf.Tensor], tf.Tensor], x: tf.Tensor) -> tf.Tensor:
    """Does the same within a graph, for a function from rows to rows of float32."""
    count = tf.maximum((tf.shape(x)[0] + CHUNK - 1) // CHUNK, 1)

    def add_chunk(k: tf.Tensor, chunks: tf.TensorArray) -> tuple[tf.Tensor, tf.TensorArray]:
        return k + 1, chunks.write(k, function(x[k * CHUNK : (k + 1) * CHUNK]))

    start = 0, tf.TensorArray(tf.float32, count, infer_shape=False)
    _, chunks = tf.while_loop(
        lambda k, _: k < count, add_chunk, start, parallel_iterations=_MOST_AT_ONCE
    )
    return chunks.concat()


def in_parallel(function: Callable[[Any], T], items: Sequence[Any]) -> list[T]:
    """Maps over `items`, several at a time: one alone leaves cores idle between its operations."""
    if runtime.is_debugging():  # A debugger follows one thread.
        return [function(item) for item in items]
    first = function(items[0])  # It may trace or build something that the others use.
    with ThreadPoolExecutor(min(runtime.own_cores(), _MOST_AT_ONCE)) as pool:
        return [first, *pool.map(function, items[1:])]


def traced(function: Callable[..., Any], *signature: tf.TensorSpec) -> Any:
    """Returns a `tf.function` of one model's method.

    TensorFlow counts traces by the code that they come from, and would warn of retracing after a
    few models. A `partial` is counted by itself.
    """
    own = functools.partial(function)
    return tf.function(own, input_signature=signature or None, autograph=False)
