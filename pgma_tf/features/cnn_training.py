"""Trains appendix B's CNN on the first task. The paper fixes its layers and nothing else."""

import math
from collections.abc import Iterator

import numpy as np
import tensorflow as tf

from pgma_tf.features.cnn_network import FeatureCNN
from pgma_tf.models.common import Initializers, named_variables, trained_variables
from pgma_tf.models.solver import Solver
from pgma_tf.storage import with_prefix
from pgma_tf.training.adam import Adam
from pgma_tf.training.randomness import Noise, batch_indices

BATCH_SIZE = 128
_HEAD = (512, 512)
_HEAD_KEEP = 0.7
_CROP = 0.75  # Of an image's shorter side.
_WEIGHT_DECAY = 0.02
_ADAM_RATE = 3e-3
_WARM_UP = 50  # Steps.

Batch = tuple[np.ndarray, np.ndarray]


class Rotations:
    """Tells each class in each of four rotations apart (Lee, Hwang and Shin, 2020).

    The first task's classes alone need few features. Telling which way is up needs more, and
    those also describe the classes that come later. Random crops make a step cheaper. The
    classifier on top of the CNN is dropped afterwards.
    """

    def __init__(
        self, cnn: FeatureCNN, x: np.ndarray, y: np.ndarray, steps: int, rng: np.random.Generator
    ) -> None:
        """Builds the classifier, for images `x` whose labels `y` count from 0."""
        self.cnn, self.x, self.y, self.steps, self.rng = cnn, x, y, steps, rng
        self._side = math.ceil(_CROP * min(x.shape[1:3]))  # A square, so that it can be turned.
        width = cnn(tf.zeros((1, self._side, self._side, x.shape[3]))).shape[1]
        widths = (width, *_HEAD, 4 * (int(y.max()) + 1))
        self.head = Solver(widths, (0,) * (len(widths) - 1), Initializers(rng))
        self._key = rng.integers(2**62)
        self.adam = Adam(trained_variables(cnn, self.head), _ADAM_RATE)

    def variables(self) -> dict[str, tf.Variable]:
        """Returns all that a step changes."""
        return named_variables(self.cnn, self.head) | with_prefix("adam", self.adam.state)

    def batches(self) -> Iterator[Batch]:
        """Yields the images and labels of every step."""
        for rows in batch_indices(self.rng, len(self.x), self.steps, BATCH_SIZE):
            yield self.augmented(self.x[rows], self.y[rows])

    def augmented(self, images: np.ndarray, labels: np.ndarray) -> Batch:
        """Crops and mirrors, and gives a quarter of the batch each rotation."""
        quarters = np.split(random_crops(images, self._side, self.rng), 4)
        turned = [np.rot90(quarter, turns, (1, 2)) for turns, quarter in enumerate(quarters)]
        return np.concatenate(turned), 4 * labels + np.repeat(np.arange(4), len(labels) // 4)

    def update(self, pixels: tf.Tensor, labels: tf.Tensor, step: tf.Tensor) -> tf.Tensor:
        """Takes a step of AdamW, whose rate rises and then falls to zero. Returns the loss."""
        with tf.GradientTape() as tape:
            dropout = Noise(self._key, step).dropout(_HEAD_KEEP)
            logits = self.head(self.cnn(pixels, training=True), dropout=dropout)[-1]
            targets = tf.one_hot(labels, logits.shape[1])
            loss = tf.reduce_mean(tf.nn.softmax_cross_entropy_with_logits(targets, logits))
        done = tf.cast(step, tf.float32)
        rate = _ADAM_RATE * tf.minimum((done + 1) / _WARM_UP, 1 - done / self.steps)
        self.adam.apply(tape.gradient(loss, self.adam.variables), rate)
        for variable in self.adam.variables:
            variable.assign((1 - rate * _WEIGHT_DECAY) * variable)
        return loss


def random_crops(images: np.ndarray, side: int, rng: np.random.Generator) -> np.ndarray:
    """Cuts a square from each image, and mirrors half of them."""
    count, height, width, _ = images.shape
    squares = np.lib.stride_tricks.sliding_window_view(
        images, (side, side, images.shape[3]), (1, 2, 3)
    )
    tops, lefts = (
        rng.integers(height - side + 1, size=count),
        rng.integers(width - side + 1, size=count),
    )
    crops = squares[np.arange(count), tops, lefts, 0]
    is_mirrored = rng.random(count) < 0.5
    crops[is_mirrored] = crops[is_mirrored, :, ::-1]
    return crops
