"""Features of a CNN that is trained on the first task alone and then frozen (appendix B)."""

import functools
import itertools

import numpy as np
import tensorflow as tf

from pgma_tf import console, runtime
from pgma_tf.errors import DivergedError, UserError
from pgma_tf.features.base import Extractor, Graph, scaled_pixels
from pgma_tf.features.cnn_network import FeatureCNN
from pgma_tf.features.cnn_training import Rotations
from pgma_tf.models.common import Initializers, assign, named_variables, values_of
from pgma_tf.storage import Arrays
from pgma_tf.training.chunks import in_chunks
from pgma_tf.training.driver import Driver
from pgma_tf.training.randomness import stream


class TrainedCNN(Extractor):
    """A small CNN, which `cnn_training.py` trains."""

    reads_pixels = True
    is_costly = True
    is_trained = True
    version = 2
    reads = (
        "features.pixel_max",
        "features.seed",
        "features.filters",
        "features.steps",
        "features.precision",
    )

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
        name, every = "the CNN", self.config.train.checkpoint_seconds
        driver = Driver.at(self.checkpoint, name, every) if self.checkpoint else Driver(name)
        _train(recipe, driver)
        return values_of(named_variables(cnn))

    def restore(self, arrays: Arrays) -> None:
        """Assigns the weights."""
        assign(named_variables(self._cnn), arrays)

    def transform(self, x: np.ndarray) -> np.ndarray:
        """Runs the CNN, with the first task's batch-norm statistics."""
        return in_chunks(self._cnn, self._scaled(x))

    def graph(self) -> Graph:
        """Scales, and runs the CNN."""
        return self.on_numbers(lambda x: self._cnn(x / self.config.features.pixel_max))

    def _scaled(self, x: np.ndarray) -> np.ndarray:
        return scaled_pixels(x, self.config.features.pixel_max)


def _train(recipe: Rotations, driver: Driver) -> None:
    variables = recipe.variables()
    update = tf.function(recipe.update, autograph=False)
    # Drawing the earlier batches again puts the random stream where it was.
    batches = itertools.islice(recipe.batches(), driver.resume.step if driver.resume else 0, None)
    state, restore = functools.partial(values_of, variables), functools.partial(assign, variables)
    for span in driver.spans(range(1, recipe.steps + 1), state, restore):
        if not np.isfinite(update(*next(batches), tf.constant(span.start))):
            raise DivergedError("The CNN's loss turned NaN. Try another config.features.seed.")
