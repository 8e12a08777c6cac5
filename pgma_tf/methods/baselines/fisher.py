"""The diagonal Fisher information of the solver, for EWC and mode-IMM."""

import keras
import numpy as np
import tensorflow as tf

from pgma_tf.config import Config
from pgma_tf.models.common import trained_variables
from pgma_tf.models.solver import Solver
from pgma_tf.training.chunks import CHUNK, traced
from pgma_tf.training.method import TaskData
from pgma_tf.training.randomness import stream


def task_fisher(solver: keras.Model, task: TaskData, config: Config) -> dict[str, tf.Tensor]:
    """Returns the Fisher information on a random part of a task's examples."""
    rng = stream(config.seed, "fisher", task.index)
    x = task.x[rng.permutation(len(task.x))[: config.fisher.examples]]
    return diagonal_fisher(solver, x) if type(solver) is Solver else sampled_fisher(solver, x, rng)


def sampled_fisher(
    solver: keras.Model, x: np.ndarray, rng: np.random.Generator
) -> dict[str, tf.Tensor]:
    """Estimates `diagonal_fisher` for any network, from one class drawn for each example."""
    weights = trained_variables(solver)

    def squared_gradients(row: tf.Tensor, gumbel: tf.Tensor) -> dict[str, tf.Tensor]:
        with tf.GradientTape() as tape:
            log_p = tf.nn.log_softmax(solver(row[None], generated={})[-1][0])
            of_drawn_class = log_p[tf.argmax(log_p + gumbel)]
        gradients = tape.gradient(of_drawn_class, weights, unconnected_gradients="zero")
        return tf.nest.map_structure(tf.square, gradients)

    compiled = traced(squared_gradients)
    classes = solver(x[:1], generated={})[-1].shape[1]
    fisher = {name: tf.zeros_like(weight) for name, weight in weights.items()}
    for row in x:
        squares = compiled(row, rng.gumbel(size=classes).astype(np.float32))
        fisher = tf.nest.map_structure(tf.add, fisher, squares)
    return {name: total / len(x) for name, total in fisher.items()}


def diagonal_fisher(solver: Solver, x: np.ndarray, batch_size: int = CHUNK) -> dict[str, tf.Tensor]:
    """Returns mean_x sum_c p(c|x) (d log p(c|x) / d theta)^2 for each weight, by name.

    One example's gradient of a kernel is the outer product of the layer's input and the gradient
    of its output. So the squared per-example gradients sum to a product of two squared matrices,
    and a whole batch needs one backward pass for each class.
    """
    fisher = {weight.path: tf.zeros(weight.shape) for weight in solver.weights}
    for start in range(0, len(x), batch_size):
        batch = tf.constant(x[start : start + batch_size])
        with tf.GradientTape(persistent=True) as tape:
            outputs = solver(batch)
            log_p = tf.unstack(tf.nn.log_softmax(outputs[-1]), axis=1)
        squares = [tf.zeros_like(output) for output in outputs]
        for column in log_p:
            for k, gradient in enumerate(tape.gradient(column, outputs)):
                squares[k] += tf.exp(column)[:, None] * tf.square(gradient)
        inputs = [batch, *map(tf.nn.relu, outputs[:-1])]
        for unit, given, square in zip(solver.basic_units, inputs, squares, strict=True):
            fisher[unit.kernel.path] += tf.matmul(tf.square(given), square, transpose_a=True)
            fisher[unit.bias.path] += tf.reduce_sum(square, axis=0)
    return {name: total / len(x) for name, total in fisher.items()}
