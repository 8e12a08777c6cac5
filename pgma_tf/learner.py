"""The public object: a classifier that learns one task at a time."""

import copy
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
import scipy.special

from pgma_tf.config import Config, get_config, resolve
from pgma_tf.core import Model
from pgma_tf.data.dataset import Examples, Label
from pgma_tf.errors import UserError
from pgma_tf.features.pretrained.backbone import Backbone
from pgma_tf.own import checks, frames, labelled
from pgma_tf.own.export import export
from pgma_tf.storage.model_files import Trust
from pgma_tf.training.chunks import CHUNK, in_chunks
from pgma_tf.training.loop import OnProgress
from pgma_tf.training.method import Method
from pgma_tf.training.randomness import stream

Data = Any  # An array or list, a DataFrame, or a `tf.data.Dataset`.


class Learner:
    """Learns tasks one after another, keeps no example, and predicts with no task identity.

    It adds checks, labels and columns to the core model, which is its attribute `model`.
    """

    def __init__(
        self,
        config: Config | str | None = None,
        classes: Sequence[Label] | None = None,
        cache: Path | None = None,
        *,
        backbone: keras.Model | None = None,
    ) -> None:
        """Creates a learner. Its networks are built when the first task shows their sizes.

        Args:
            config: From `pgma_tf.get_config`, or a name for it; None gives "custom",
                whose settings follow the data.
            classes: Labels to give the output layer from the start. Others are added on arrival.
            cache: A folder for costly features. They derive from the examples, so by default
                none are kept.
            backbone: A Keras model to use, frozen as it is now, for the features. It gets raw
                inputs as float32, and a saved model includes it.
        """
        config = "custom" if config is None else config
        config = resolve(get_config(config) if isinstance(config, str) else config)
        labels = dict.fromkeys([] if classes is None else checks.as_labels(classes))
        frozen = None if backbone is None else Backbone(backbone)
        self.model = Model(config, list(labels), cache, backbone=frozen)

    def learn(
        self,
        x: Data,
        y: Data = None,
        *,
        validation: tuple[Data, Data] | None = None,
        on_progress: OnProgress | None = None,
    ) -> "Learner":
        """Learns one task and returns the learner. If it fails, the learner is as it was.

        Args:
            x: Raw inputs, one example a row: images or their paths, numbers, or texts.
                A DataFrame's columns are matched by name. A `tf.data.Dataset` yields (x, y).
            y: Their labels, ints or strings, which may be new, old or both; or the name of the
                DataFrame's column that holds them.
            validation: Inputs and labels of the tasks so far. Only IMM is given them.
            on_progress: Called after every few steps.
        """
        labelled.learn(self.model, frames.task_of(self.model, x, y), validation, on_progress)
        return self

    def fit_features(self, x: Data, y: Data = None) -> None:
        """Fits the extractor and scaling for good. The first `learn` does so if nobody has."""
        if self.model.features is not None:
            raise UserError("The features are fitted already. Use a new Learner for other ones.")
        task = frames.task_of(self.model, x, y)
        with self.model.all_or_nothing():
            self.model.columns = self.model.columns or task.columns
            self.model.fit_features(Examples(task.x, task.y))

    @property
    def config(self) -> Config:
        """The resolved config, with what the first task has decided."""
        return self.model.config

    @property
    def classes_(self) -> np.ndarray:
        """The labels, sorted, as `predict_proba`'s columns are."""
        return np.array(sorted(self.model.labels))

    @property
    def method(self) -> Method:
        """The method that `config.method` names, with its models."""
        return self.model.method

    @property
    def tasks_learned(self) -> int:
        """The number of finished `learn` calls."""
        return self.model.tasks_learned

    def extract(self, x: Data) -> np.ndarray:
        """Returns the features of raw inputs: the rows that the method sees."""
        return self.model.fitted_features(frames.inputs_of(self.model, x))

    def decision_function(self, x: Data) -> np.ndarray:
        """Returns the logits, with one column for each of `classes_`."""
        inputs = frames.inputs_of(self.model, x)
        checks.MissingCells().add(inputs).note(self.model.columns)
        return labelled.logits(self.model, inputs)

    def predict_proba(self, x: Data) -> np.ndarray:
        """Returns probabilities, with one column for each of `classes_`."""
        return scipy.special.softmax(self.decision_function(x), axis=1)

    def predict(self, x: Data) -> np.ndarray:
        """Returns a label for each example."""
        return self.classes_[self.decision_function(x).argmax(axis=1)]

    def encode(self, x: Data) -> np.ndarray:
        """Returns the WAE's code of each example (Eq. 6)."""
        if (wae := self.method.replay_generator()) is None:
            raise UserError(f"'{self.config.method}' has no auto-encoder; 'pgma' and 'gr' have.")
        return in_chunks(wae.encode, self.extract(x))

    def sample(self, n: int, seed: int = 0) -> np.ndarray:
        """Returns `n` samples of what the model would replay now (Eq. 7), or a mixture's draws.

        They are features, as `extract` gives them. For pixels they have the images' shape, and
        values from 0 to 1.
        """
        method = self.method
        if not hasattr(method, "draw_samples"):
            raise UserError(f"'{self.config.method}' draws no samples; 'pgma' does.")
        if not isinstance(n, int | np.integer) or n < 1:
            raise UserError(f"The number of samples must be a positive integer, not {n!r}.")
        rng = stream(seed, "samples")
        counts = [min(CHUNK, n - start) for start in range(0, n, CHUNK)]
        samples = np.concatenate([method.draw_samples(count, rng)["x"] for count in counts])
        samples = samples.clip(0, 1) if method.inputs.is_pixels else samples
        return samples.reshape(n, *method.inputs.shape)

    def generated_weights(self, x: Data) -> dict[str, np.ndarray]:
        """Returns Eq. 1's weights by the solver's layer, each as (examples, rows, units)."""
        if (weights := self.method.generated_weights(self.extract(x))) is None:
            raise UserError(f"'{self.config.method}' generates no weights; 'pgma' does.")
        return weights

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Writes the model into a folder. A failed save leaves the model that was there.

        Without `overwrite`, it replaces only a model that is as this learner loaded or saved it.
        """
        self.model.save(path, overwrite)

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        cache: Path | None = None,
        distribute: str = "none",
        *,
        allow: Iterable[str] = (),
        accept_changed_code: bool = False,
    ) -> "Learner":
        """Opens a saved model, ready to predict and to learn on.

        Args:
            path: The model's folder.
            cache: As for a new learner.
            distribute: `config.train.distribute` for later tasks, which a model does not store.
            allow: The modules or packages from which the model may import its method and extractor.
            accept_changed_code: Open the model although their code has changed since it was saved.
        """
        trust = Trust((allow,) if isinstance(allow, str) else tuple(allow), accept_changed_code)
        model = Model.load(path, trust, cache, distribute)
        learner = cls(model.config)
        learner.model = model
        return learner

    def export(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Writes a SavedModel that maps raw inputs to labels without this package.

        A SavedModel that is not as we wrote it is replaced only with `overwrite`.
        """
        export(self.model, path, overwrite)

    def __copy__(self) -> "Learner":
        """Returns a learner that learns apart from this one."""
        return copy.deepcopy(self)
