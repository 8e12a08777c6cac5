"""Features of a CNN that is trained on the first task alone and then frozen (appendix B)."""

import functools

import numpy as np
import tensorflow as tf

from pgma_tf import console
from pgma_tf.chunks import in_chunks
from pgma_tf.errors import DivergedError, UserError
from pgma_tf.features.base import Extractor, Graph, scaled_pixels
from pgma_tf.methods.losses import cross_entropy
from pgma_tf.models.cnn import FeatureCNN
from pgma_tf.models.common import Initializers, named_variables
from pgma_tf.models.solver import Solver
from pgma_tf.storage import Arrays
from pgma_tf.training.adam import Adam
from pgma_tf.training.randomness import Noise, batch_indices, stream

_BATCH_SIZE = 128
_LEARNING_RATE = 1e-3
_HEAD = (1000, 1000)  # A classifier on top, dropped after training.
_HEAD_KEEP = 0.5
_MAX_SHIFT = 2


class TrainedCNN(Extractor):
    """A small CNN, trained with flips and shifts."""

    is_costly = True
    is_trained = True
    settings = ("pixel_max", "seed", "filters", "steps")

    @functools.cached_property
    def _cnn(self) -> FeatureCNN:
        if len(self.example_shape) != 3:
            raise UserError(
                f"The CNN needs images of (height, width, channels), not {self.example_shape}."
            )
        features = self.config.features
        init = Initializers(stream(features.seed, "cnn"))
        return FeatureCNN(self.example_shape, features.filters, init)

    def fit(self, x: np.ndarray, y: np.ndarray) -> Arrays:
        """Trains the CNN to tell the first task's classes apart, and returns its weights."""
        cnn, steps = self._cnn, self.config.features.steps
        classes, targets = np.unique(y, return_inverse=True)
        if len(classes) < 2:
            raise UserError(
                "The CNN learns from the first task, which needs at least two classes. Lower "
                "config.data.num_tasks."
            )
        rng = stream(self.config.features.seed, "cnn training")
        head = Solver((cnn.width, *_HEAD, len(classes)), (0, 0, 0), Initializers(rng))
        trained = {w.path: w.value for model in (cnn, head) for w in model.trainable_weights}
        optimizer = Adam(trained, _LEARNING_RATE, decay_floor=0.0)
        key = rng.integers(2**62)

        @tf.function(autograph=False)
        def update(pixels: tf.Tensor, labels: tf.Tensor, step: tf.Tensor) -> tf.Tensor:
            with tf.GradientTape() as tape:
                dropout = Noise(key, step).dropout(_HEAD_KEEP)
                logits = head(cnn(pixels, training=True), dropout=dropout)[-1]
                loss = cross_entropy(logits, labels)
            optimizer.minimize(tape, loss, tf.cast(step / steps, tf.float32))
            return loss

        console.say("Training the CNN on the first task.")
        with console.progress_bar("CNN", steps) as bar:
            for step, rows in enumerate(batch_indices(rng, len(x), steps, _BATCH_SIZE)):
                pixels = self._scaled(augment(x[rows], rng))
                if not np.isfinite(update(pixels, targets[rows], tf.constant(step))):
                    raise DivergedError(
                        "The CNN's loss turned NaN. Try another config.features.seed."
                    )
                bar.update()
        return {name: variable.numpy() for name, variable in named_variables(cnn).items()}

    def restore(self, arrays: Arrays) -> None:
        """Assigns the weights."""
        for name, variable in named_variables(self._cnn).items():
            variable.assign(arrays[name])

    def transform(self, x: np.ndarray) -> np.ndarray:
        """Runs the CNN, with the first task's batch-norm statistics."""
        return in_chunks(self._cnn, self._scaled(x))

    def graph(self) -> Graph:
        """Scales, and runs the CNN."""
        return self.on_numbers(lambda x: self._cnn(x / self.config.features.pixel_max))

    def _scaled(self, x: np.ndarray) -> np.ndarray:
        return scaled_pixels(x, self.config.features.pixel_max)


def augment(images: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Shifts each image by up to two pixels, repeating its edge, and mirrors half of them."""
    count, height, width, _ = images.shape
    down, right = rng.integers(-_MAX_SHIFT, _MAX_SHIFT + 1, (2, count, 1))
    rows = np.clip(np.arange(height) + down, 0, height - 1)
    columns = np.clip(np.arange(width) + right, 0, width - 1)
    columns = np.where(rng.random((count, 1)) < 0.5, columns[:, ::-1], columns)
    return images[np.arange(count)[:, None, None], rows[:, :, None], columns[:, None, :]]
