"""Counts the arithmetic of a traced function: its matrix products and convolutions.

A multiplication and an addition are two operations. Work on single elements (Adam, activations,
noise) is not counted, so it shows as time beyond the limit.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.framework.ops import get_stats_for_node_def

from pgma_tf.training.compiled import CompiledSteps
from pgma_tf.training.method import Method, Rows, TaskData


def count(function: Callable[..., Any], *arguments: Any) -> int:
    """Returns the operations that one call needs. Nothing is run."""
    was_eager = tf.config.functions_run_eagerly()
    tf.config.run_functions_eagerly(True)  # Inner functions then add their operations to this one.
    try:
        graph = tf.function(function, autograph=False).get_concrete_function(*arguments).graph
    finally:
        tf.config.run_functions_eagerly(was_eager)
    products = (op for op in _needed(graph) if "MatMul" in op.type or "Conv2D" in op.type)
    return sum(int(get_stats_for_node_def(graph, op.node_def, "flops").value) for op in products)


def of_step(method: Method, bank: Rows) -> int:
    """Returns the operations of one training step: with replay, if there is a bank."""
    rows = method.config.train.batch_size
    x, y = tf.zeros((rows, method.inputs.width)), tf.zeros(rows, tf.int32)
    return count(CompiledSteps(method).step, x, y, bank, *[tf.constant(1, tf.int64)] * 4)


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
