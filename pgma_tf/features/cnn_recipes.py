"""Ways to train appendix B's CNN on the first task. The paper fixes its layers and nothing else."""

import abc
import math
from collections.abc import Iterator

import numpy as np
import tensorflow as tf

from pgma_tf.models.cnn import FeatureCNN
from pgma_tf.models.common import Initializers, named_variables, trained_variables
from pgma_tf.models.solver import Solver
from pgma_tf.storage import with_prefix
from pgma_tf.training.adam import Adam
from pgma_tf.training.randomness import Noise, batch_indices

BATCH_SIZE = 128
_MAX_SHIFT = 2
_CROP = 0.75  # Of an image's shorter side.
_WEIGHT_DECAY = 0.02
_ADAM_RATE = 3e-3
_WARM_UP = 50  # Steps.

Batch = tuple[np.ndarray, np.ndarray]


class Recipe(abc.ABC):
    """Trains a CNN through a classifier on top, which is dropped afterwards."""

    head_widths: tuple[int, ...]
    head_keep: float
    variants = 1  # The labels that each class becomes.

    def __init__(
        self, cnn: FeatureCNN, x: np.ndarray, y: np.ndarray, steps: int, rng: np.random.Generator
    ) -> None:
        """Builds the classifier, for images `x` whose labels `y` count from 0."""
        self.cnn, self.x, self.y, self.steps, self.rng = cnn, x, y, steps, rng
        width = cnn(tf.zeros((1, *self.image_shape))).shape[1]
        widths = (width, *self.head_widths, (int(y.max()) + 1) * self.variants)
        self.head = Solver(widths, (0,) * (len(widths) - 1), Initializers(rng))
        self._key = rng.integers(2**62)
        self.adam = Adam(trained_variables(cnn, self.head), 1e-3, decay_floor=0.0)

    @property
    def image_shape(self) -> tuple[int, ...]:
        """The shape of the images in a batch."""
        return self.x.shape[1:]

    def variables(self) -> dict[str, tf.Variable]:
        """Returns all that a step changes."""
        return named_variables(self.cnn, self.head) | with_prefix("adam", self.adam.state)

    def batches(self) -> Iterator[Batch]:
        """Yields the images and labels of every step."""
        for rows in batch_indices(self.rng, len(self.x), self.steps, BATCH_SIZE):
            yield self.augmented(self.x[rows], self.y[rows])

    @abc.abstractmethod
    def augmented(self, images: np.ndarray, labels: np.ndarray) -> Batch:
        """Returns a batch as the CNN learns from it."""

    def update(self, pixels: tf.Tensor, labels: tf.Tensor, step: tf.Tensor) -> tf.Tensor:
        """Takes one step on the classifier's cross entropy, and returns that."""
        with tf.GradientTape() as tape:
            dropout = Noise(self._key, step).dropout(self.head_keep)
            logits = self.head(self.cnn(pixels, training=True), dropout=dropout)[-1]
            targets = tf.one_hot(labels, logits.shape[1])
            loss = tf.reduce_mean(tf.nn.softmax_cross_entropy_with_logits(targets, logits))
        self.descend(tape, loss, step)
        return loss

    @abc.abstractmethod
    def descend(self, tape: tf.GradientTape, loss: tf.Tensor, step: tf.Tensor) -> None:
        """Updates the weights."""


class Plain(Recipe):
    """Tells the first task's classes apart."""

    head_widths = (1000, 1000)
    head_keep = 0.5

    def augmented(self, images: np.ndarray, labels: np.ndarray) -> Batch:
        """Shifts and mirrors."""
        return augment(images, self.rng), labels

    def descend(self, tape: tf.GradientTape, loss: tf.Tensor, step: tf.Tensor) -> None:
        """Takes a step of Adam, with cosine decay."""
        self.adam.minimize(tape, loss, tf.cast(step / self.steps, tf.float32))


class Rotations(Recipe):
    """Tells each class in each of four rotations apart (Lee, Hwang and Shin, 2020).

    The first task's classes alone need few features. Telling which way is up needs more, and
    those also describe the classes that come later. Random crops make a step cheaper.
    """

    head_widths = (512, 512)
    head_keep = 0.7
    variants = 4

    @property
    def image_shape(self) -> tuple[int, ...]:
        """A square, so that it can be turned."""
        side = math.ceil(_CROP * min(self.x.shape[1:3]))
        return side, side, self.x.shape[3]

    def augmented(self, images: np.ndarray, labels: np.ndarray) -> Batch:
        """Crops and mirrors, and gives a quarter of the batch each rotation."""
        quarters = np.split(random_crops(images, self.image_shape[0], self.rng), 4)
        turned = [np.rot90(quarter, turns, (1, 2)) for turns, quarter in enumerate(quarters)]
        return np.concatenate(turned), 4 * labels + np.repeat(np.arange(4), len(labels) // 4)

    def descend(self, tape: tf.GradientTape, loss: tf.Tensor, step: tf.Tensor) -> None:
        """Takes a step of AdamW. Its rate rises for a few steps, and then falls to zero."""
        done = tf.cast(step, tf.float32)
        rate = _ADAM_RATE * tf.minimum((done + 1) / _WARM_UP, 1 - done / self.steps)
        self.adam.apply(tape.gradient(loss, self.adam.variables), rate)
        for variable in self.adam.variables:
            variable.assign((1 - rate * _WEIGHT_DECAY) * variable)


RECIPES: dict[str, type[Recipe]] = {"plain": Plain, "rotations": Rotations}  # `features.recipe`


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


def augment(images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Shifts each image by up to two pixels, repeating its edge, and mirrors half of them."""
    count, height, width, _ = images.shape
    down, right = rng.integers(-_MAX_SHIFT, _MAX_SHIFT + 1, (2, count, 1))
    rows = np.clip(np.arange(height) + down, 0, height - 1)
    columns = np.clip(np.arange(width) + right, 0, width - 1)
    columns = np.where(rng.random((count, 1)) < 0.5, columns[:, ::-1], columns)
    return images[np.arange(count)[:, None, None], rows[:, :, None], columns[:, None, :]]
