"""Features of a CNN that is trained on the first task alone and then frozen (appendix B)."""

import contextlib
import functools
import itertools
from pathlib import Path

import numpy as np
import tensorflow as tf

from pgma_tf import console, runtime
from pgma_tf.errors import DivergedError, UserError
from pgma_tf.features.base import Extractor, Graph, scaled_pixels
from pgma_tf.features.cnn_network import FeatureCNN
from pgma_tf.features.cnn_training import Rotations
from pgma_tf.models.common import Initializers, named_variables
from pgma_tf.storage import Arrays
from pgma_tf.training.checkpoint import Checkpoint, Snapshot
from pgma_tf.training.chunks import in_chunks
from pgma_tf.training.randomness import stream


class TrainedCNN(Extractor):
    """A small CNN, which `cnn_training.py` trains."""

    reads_pixels = True
    is_costly = True
    is_trained = True
    version = 2
    settings = ("pixel_max", "seed", "filters", "steps", "precision")

    @functools.cached_property
    def _cnn(self) -> FeatureCNN:
        return self._new_cnn("float32")

    def _new_cnn(self, precision: str) -> FeatureCNN:
        if len(self.example_shape) != 3:
            raise UserError(
                f"The CNN needs images of (height, width, channels), not {self.example_shape}."
            )
        features = self.config.features
        init = Initializers(stream(features.seed, "cnn"))
        return FeatureCNN(self.example_shape, features.filters, init, precision)

    def fit(self, x: np.ndarray, y: np.ndarray) -> Arrays:
        """Trains the CNN on the first task, and returns its weights."""
        return self.fit_resumably(x, y, None)

    def fit_resumably(self, x: np.ndarray, y: np.ndarray, checkpoint: Path | None) -> Arrays:
        """Trains the CNN, from where an earlier process left `checkpoint`."""
        features = self.config.features
        precision = runtime.precision_for(features.precision)
        cnn = self._new_cnn(precision)
        classes, labels = np.unique(y, return_inverse=True)
        if len(classes) < 2:
            raise UserError(
                "The CNN learns from the first task, which needs at least two classes. Lower "
                "config.data.num_tasks."
            )
        rng = stream(features.seed, "cnn training")
        console.say(f"Training the CNN on the first task, in {precision}.")
        recipe = Rotations(cnn, self._scaled(x), labels, features.steps, rng)
        every = self.config.train.checkpoint_seconds
        self._train(recipe, Checkpoint(checkpoint, every) if checkpoint else None)
        return {name: variable.numpy() for name, variable in named_variables(cnn).items()}

    def _train(self, recipe: Rotations, checkpoint: Checkpoint | None) -> None:
        variables, done = recipe.variables(), 0
        with contextlib.suppress(UserError):  # With no checkpoint, or a damaged one, start anew.
            if checkpoint and (snapshot := checkpoint.load()[1]):
                done = snapshot.step
                console.say(f"Resuming it at step {done} of {recipe.steps}.")
                for name, variable in variables.items():
                    variable.assign(snapshot.arrays[name])
        update = tf.function(recipe.update, autograph=False)
        # Drawing the earlier batches again puts the random stream where it was.
        remaining = itertools.islice(enumerate(recipe.batches()), done, None)
        with console.progress_bar("CNN", recipe.steps, done) as bar:
            for step, (images, labels) in remaining:
                if not np.isfinite(update(images, labels, tf.constant(step))):
                    raise DivergedError(
                        "The CNN's loss turned NaN. Try another config.features.seed."
                    )
                bar.update()
                if checkpoint and checkpoint.is_due:
                    arrays = {name: variable.numpy() for name, variable in variables.items()}
                    checkpoint.save({}, Snapshot(step + 1, 0.0, arrays))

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
