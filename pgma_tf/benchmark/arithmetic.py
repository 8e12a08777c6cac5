"""Counts the arithmetic of a traced function: its matrix products and convolutions.

A multiplication and an addition are two operations. Work on single elements (Adam, activations,
noise) is not counted, so it shows as time beyond the limit.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from pgma_tf.training.loop import TaskLoop
from pgma_tf.training.method import Method, Rows, TaskData


def count(function: Callable[..., Any], *arguments: Any) -> int:
    """Returns the operations that one call needs. Nothing is run."""
    was_eager = tf.config.functions_run_eagerly()
    tf.config.run_functions_eagerly(True)  # Inner functions then add their operations to this one.
    try:
        graph = tf.function(function, autograph=False).get_concrete_function(*arguments).graph
    finally:
        tf.config.run_functions_eagerly(was_eager)
    return sum(map(_operations, _needed(graph)))


def of_step(method: Method, bank: Rows) -> int:
    """Returns the operations of one training step: with replay, if there is a bank."""
    rows = method.config.train.batch_size
    x, y = tf.zeros((rows, method.inputs.width)), tf.zeros(rows, tf.int32)
    return count(TaskLoop(method).step, x, y, bank, *[tf.constant(1, tf.int64)] * 4)


def of_run(method: Any, steps_per_task: list[int]) -> int:
    """Returns the operations of all tasks' steps and banks, for a method that replays."""
    replay, rng = method.config.replay, np.random.default_rng(0)
    z, x = tf.zeros((1, method.config.wae.latent_size)), rng.random((8, method.inputs.width), "f4")
    bank = replay.bank_size * count(lambda: method.logits(method.wae.decode(z)))
    method.end_task(TaskData(0, x, np.zeros(8, np.int32)))  # So that there is something to replay.
    first, *later = steps_per_task
    with_replay = of_step(method, method.draw_samples(replay.batch_size, rng))
    return first * of_step(method, {}) + sum(bank + steps * with_replay for steps in later)


def _needed(graph: tf.Graph) -> Iterator[tf.Operation]:
    """Yields what the outputs and the updates depend on. TensorFlow drops the rest."""
    seen = {tensor.op for tensor in graph.outputs}.union(graph.control_outputs)
    waiting = list(seen)
    while waiting:
        op = waiting.pop()
        yield op
        earlier = {tensor.op for tensor in op.inputs}.union(op.control_inputs) - seen
        seen |= earlier
        waiting += earlier


def _operations(op: tf.Operation) -> int:
    def size(tensor: tf.Tensor) -> int:
        return math.prod(tensor.shape)

    if op.type == "MatMul" or op.type.startswith("BatchMatMul"):
        is_transposed = op.get_attr("transpose_a" if op.type == "MatMul" else "adj_x")
        return 2 * size(op.outputs[0]) * op.inputs[0].shape[-2 if is_transposed else -1]
    if op.type == "Conv2D":
        kernel, maps = op.inputs[1], op.outputs[0]
    elif op.type == "Conv2DBackpropInput":  # Also the forward pass of a transposed convolution.
        kernel, maps = op.inputs[1], op.inputs[2]
    elif op.type == "Conv2DBackpropFilter":
        kernel, maps = op.outputs[0], op.inputs[2]
    else:
        return 0
    return 2 * size(maps) * size(kernel) // kernel.shape[-1]
