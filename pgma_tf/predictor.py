"""The half of `Learner` that answers questions: predictions, and a look inside the model."""

from typing import Any

import numpy as np
import scipy.special

from pgma_tf.config import Config
from pgma_tf.data import checks, frames
from pgma_tf.data.checks import Label
from pgma_tf.data.own import Columns
from pgma_tf.errors import UserError
from pgma_tf.features.pipeline import Features
from pgma_tf.methods.pgma import PGMA
from pgma_tf.methods.replay import ReplayMethod
from pgma_tf.training.chunks import CHUNK, in_chunks
from pgma_tf.training.loop import TaskLoop
from pgma_tf.training.method import Method
from pgma_tf.training.randomness import stream

Data = Any  # An array or list, a DataFrame, or a `tf.data.Dataset`.

_PREDICTION_BLOCK = 16384  # Examples whose features are in memory at a time.
_NOTHING_LEARNED = "This learner has learned nothing yet. Call learn(x, y) first."


class Predictor:
    """Uses a model, and never changes it. `Learner` makes the model and sets these attributes."""

    config: Config
    columns: Columns | None
    features: Features | None
    _classes: list[Label]
    _loop: TaskLoop | None

    @property
    def classes_(self) -> np.ndarray:
        """The labels, not sorted but in the order of arrival, as `predict_proba`'s columns are."""
        return np.array(self._classes)

    @property
    def method(self) -> Method:
        """The method that `config.method` names, with its models."""
        if self._loop is None:
            raise UserError(_NOTHING_LEARNED)
        return self._loop.method

    def extract(self, x: Data) -> np.ndarray:
        """Returns the features of raw inputs: the rows that the method sees."""
        return self._fitted_features()(self._checked_inputs(x))

    def decision_function(self, x: Data) -> np.ndarray:
        """Returns the logits, with one column for each of `classes_`."""
        inputs = self._checked_inputs(x)
        checks.note_incomplete(checks.count_incomplete(inputs))
        return self.logits(inputs)

    def logits(self, inputs: np.ndarray) -> np.ndarray:
        """Is `decision_function` for one array of many, with no notice of missing values.

        The array is as `pgma_tf.data.own` reads it, with categories by their positions.
        """
        features, inputs = self._fitted_features(), checks.as_inputs(inputs)
        blocks = [
            self.method.predict(features(inputs[start : start + _PREDICTION_BLOCK]))
            for start in range(0, max(len(inputs), 1), _PREDICTION_BLOCK)
        ]
        return np.concatenate(blocks)[:, : len(self._classes)]

    def predict_proba(self, x: Data) -> np.ndarray:
        """Returns probabilities, with one column for each of `classes_`."""
        return scipy.special.softmax(self.decision_function(x), axis=1)

    def predict(self, x: Data) -> np.ndarray:
        """Returns a label for each example."""
        return self.classes_[self.decision_function(x).argmax(axis=1)]

    def encode(self, x: Data) -> np.ndarray:
        """Returns the WAE's code of each example (Eq. 6)."""
        return in_chunks(self._replay_method().wae.encode, self.extract(x))

    def sample(self, n: int, seed: int = 0) -> np.ndarray:
        """Returns `n` samples of what the model would replay now (Eq. 7).

        They are features, as `extract` gives them. For pixels they have the images' shape, and
        values from 0 to 1.
        """
        method = self._replay_method()
        if not isinstance(n, int | np.integer) or n < 1:
            raise UserError(f"The number of samples must be a positive integer, not {n!r}.")
        samples = in_chunks(method.wae.decode, method.draw_codes(n, stream(seed, "samples")))
        return samples.reshape(n, *method.inputs.shape)

    def generated_weights(self, x: Data) -> dict[str, np.ndarray]:
        """Returns Eq. 1's weights by the solver's layer, each as (examples, rows, units)."""
        method = self.method
        if not isinstance(method, PGMA):
            raise UserError(f"'{self.config.method}' generates no weights; 'pgma' does.")
        codes = self.encode(x)
        starts = range(0, max(len(codes), 1), CHUNK)
        chunks = [method.hypernetwork(codes[start : start + CHUNK]) for start in starts]
        return {layer: np.concatenate([chunk[layer] for chunk in chunks]) for layer in chunks[0]}

    def _replay_method(self) -> ReplayMethod:
        if not isinstance(self.method, ReplayMethod):
            raise UserError(f"'{self.config.method}' has no auto-encoder; 'pgma' and 'gr' have.")
        return self.method

    def _checked_inputs(self, x: Data) -> np.ndarray:
        if not frames.is_frame(x):
            self._refuse_array_for_categories()
        return frames.inputs_of(x, self.columns, self._fitted_features().extractor.example_shape)[0]

    def _refuse_array_for_categories(self) -> None:
        if self.columns and self.columns.categories:
            raise UserError(
                "This model has columns of categories, which an array cannot spell. Give a "
                "DataFrame with the columns that it was taught."
            )

    def _fitted_features(self) -> Features:
        if self.features is None:
            raise UserError(_NOTHING_LEARNED)
        return self.features
