"""Trains appendix B's CNN on the first task. The paper fixes its layers and nothing else.

The whitened first layer and the use of Muon are from Keller Jordan's CIFAR-10 airbench.
"""

import math
from collections.abc import Iterator

import keras
import numpy as np
import tensorflow as tf

from pgma_tf.features.cnn_network import FeatureCNN
from pgma_tf.models.common import Initializers, named_variables, trained_variables
from pgma_tf.models.solver import Solver
from pgma_tf.storage import with_prefix
from pgma_tf.training.adam import Adam
from pgma_tf.training.randomness import batch_indices

BATCH_SIZE = 128
_CROP = 0.75  # Of an image's shorter side.
_SMOOTHING = 0.1
_MUON_RATE, _ADAM_RATE = 0.05, 3e-3
_WHITENED = 2000  # Images.
_WHITENING_FLOOR = 0.005  # Added to each eigenvalue.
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
        """Builds the classifier, for images `x` from 0 to 1, whose labels `y` count from 0."""
        self.cnn, self.x, self.y, self.steps, self.rng = cnn, x, y, steps, rng
        self._side = math.ceil(_CROP * min(x.shape[1:3]))  # A square, so that it can be turned.
        width = cnn(tf.zeros((1, self._side, self._side, x.shape[3]))).shape[1]
        self.head = Solver((width, 4 * (int(y.max()) + 1)), (0,), Initializers(rng))
        self.kernels = [convolution.kernel.value for convolution in cnn.convolutions]
        # Muon trains each kernel as a matrix of (inputs, filters). The first is whitening @ that.
        self.matrices = [keras.Variable(tf.reshape(k, (-1, k.shape[-1]))) for k in self.kernels]
        self.whitening = whitening_of(x[rng.permutation(len(x))[:_WHITENED]])
        self.muon = keras.optimizers.Muon(
            momentum=0.8, ns_steps=3, weight_decay=None, rms_rate=None
        )
        self.muon.build(self.matrices)
        rest = trained_variables(cnn, self.head)
        self.adam = Adam({name: v for name, v in rest.items() if v.shape.rank < 4}, _ADAM_RATE)
        self._set_kernels()

    def variables(self) -> dict[str, tf.Variable]:
        """Returns all that a step changes."""
        muon = {f"muon/{k}": v for k, v in enumerate([*self.matrices, *self.muon.variables])}
        return named_variables(self.cnn, self.head) | with_prefix("adam", self.adam.state) | muon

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
        """Takes a step, at rates that rise and then fall to zero. Returns the loss."""
        with tf.GradientTape() as tape:
            logits = self.head(self.cnn(pixels, training=True))[-1]
            targets = (1 - _SMOOTHING) * tf.one_hot(labels, logits.shape[1])
            targets += _SMOOTHING / logits.shape[1]
            loss = tf.reduce_mean(tf.nn.softmax_cross_entropy_with_logits(targets, logits))
        of_kernels, of_rest = tape.gradient(loss, (self.kernels, self.adam.variables))
        first, *later = (tf.reshape(each, (-1, each.shape[-1])) for each in of_kernels)
        done = tf.cast(step, tf.float32)
        share = tf.minimum((done + 1) / _WARM_UP, 1 - done / self.steps)
        self.adam.apply(of_rest, share * _ADAM_RATE)
        self.muon.learning_rate = share * _MUON_RATE
        self.muon.apply([tf.matmul(self.whitening, first), *later], self.matrices)
        self._set_kernels()
        return loss

    def _set_kernels(self) -> None:
        """Rescales the matrices, which batch norm allows, and makes the CNN's kernels of them."""
        for matrix in self.matrices:
            matrix.assign(matrix * matrix.shape[1] ** 0.5 / tf.norm(matrix))
        first, *later = self.matrices
        values = tf.matmul(self.whitening, first), *later
        for kernel, value in zip(self.kernels, values, strict=True):
            kernel.assign(tf.reshape(value, kernel.shape))


def whitening_of(pixels: np.ndarray) -> np.ndarray:
    """Returns the symmetric matrix that whitens 2x2 patches, as the CNN sees them."""
    windows = np.lib.stride_tricks.sliding_window_view(4 * pixels - 2, (2, 2), (1, 2))
    patches = np.moveaxis(windows, 3, 5).reshape(-1, 4 * pixels.shape[3])
    values, vectors = np.linalg.eigh(np.cov(patches, rowvar=False))
    return (vectors / np.sqrt(values + _WHITENING_FLOOR) @ vectors.T).astype(np.float32)


def random_crops(images: np.ndarray, side: int, rng: np.random.Generator) -> np.ndarray:
    """Cuts a square from each image, and mirrors half of them."""
    count, height, width, _ = images.shape
    squares = np.lib.stride_tricks.sliding_window_view(
        images, (side, side, images.shape[3]), (1, 2, 3)
    )
    tops = rng.integers(height - side + 1, size=count)
    lefts = rng.integers(width - side + 1, size=count)
    crops = squares[np.arange(count), tops, lefts, 0]
    is_mirrored = rng.random(count) < 0.5
    crops[is_mirrored] = crops[is_mirrored, :, ::-1]
    return crops
