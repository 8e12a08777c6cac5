"""The public object: a classifier that learns one task at a time."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import scipy.special
from numpy.typing import ArrayLike

from pgma_tf import storage
from pgma_tf.config import Config, freeze, get_config, portable
from pgma_tf.data.checks import Label, as_inputs, as_labels
from pgma_tf.data.dataset import Examples
from pgma_tf.errors import UserError
from pgma_tf.features.pipeline import Features
from pgma_tf.methods import check_method, configured_class
from pgma_tf.methods.base import Method, TaskData
from pgma_tf.training.loop import Progress, Snapshot, TaskLoop

MANIFEST = "model.json"
_PREDICTION_BLOCK = 16384  # Examples whose features are in memory at a time.


class Learner:
    """Learns tasks one after another, keeps no example, and predicts with no task identity.

    Attributes:
        config: A frozen copy of the config.
        tasks_learned: The number of finished `learn` calls.
        features: The frozen extractor and scaling, once fitted.
        training_seconds: The time that the last task's training took.
    """

    def __init__(
        self,
        config: Config | str | None = None,
        classes: Sequence[Label] | None = None,
        cache: Path | None = None,
    ) -> None:
        """Creates a learner. Its networks are built when the first task shows their sizes.

        Args:
            config: From `pgma_tf.get_config`, or a name for it; None gives the defaults.
            classes: Labels to give the output layer from the start. Others are added on arrival.
            cache: A folder for costly features. They derive from the examples, so by default
                none are kept.
        """
        self.config = freeze(get_config(config) if isinstance(config, str) else config or {})
        check_method(self.config.method)
        self.tasks_learned = 0
        self.features: Features | None = None
        self.training_seconds = 0.0
        self._classes = [] if classes is None else list(dict.fromkeys(as_labels(classes)))
        self._cache = cache
        self._loop: TaskLoop | None = None

    @property
    def classes_(self) -> np.ndarray:
        """The labels, in the order of `predict_proba`'s columns."""
        return np.array(self._classes)

    @property
    def method(self) -> Method:
        """The method that `config.method` names, with its models."""
        if self._loop is None:
            raise UserError("This learner has learned nothing yet. Call learn(x, y) first.")
        return self._loop.method

    def learn(
        self,
        x: ArrayLike,
        y: ArrayLike,
        *,
        validation: tuple[ArrayLike, ArrayLike] | None = None,
        on_progress: Callable[[Progress], None] | None = None,
        resume: Snapshot | None = None,
    ) -> "Learner":
        """Learns one task and returns the learner. If it fails, the learner is as it was.

        Args:
            x: Raw inputs, one example a row: images as they are on disk, numbers, or texts.
            y: Their labels, ints or strings. They may be new, old or both.
            validation: Inputs and labels of the tasks so far. Only IMM is given them.
            on_progress: Called after every few steps.
            resume: A point within this same task to continue from.
        """
        inputs, labels = _checked_task(x, y)
        if self.tasks_learned and self.method.learns_all_tasks_at_once:
            raise UserError(f"'{self.config.method}' takes all of its data in one learn call.")
        before = vars(self).copy()
        weights = self.method.state() if self._loop else None
        try:
            if self.features is None:
                self.fit_features(inputs, labels)
            rows = self.extract(inputs)
            self._add_classes(labels)
            held_out = None
            if validation and self.method.tunes_on_validation:
                held_x, held_y = _checked_task(*validation)
                held_out = Examples(self.extract(held_x), self._positions(held_y))
            task = TaskData(self.tasks_learned, rows, self._positions(labels), held_out)
            assert self._loop is not None
            self.training_seconds = self._loop.run(task, on_progress, resume)
        except BaseException:
            vars(self).update(before)
            if weights is not None:
                self.method.restore(weights)
            raise
        self.tasks_learned += 1
        return self

    def fit_features(self, x: ArrayLike, y: ArrayLike) -> None:
        """Fits the extractor and scaling for good. The first `learn` does so if nobody has."""
        if self.features is not None:
            raise UserError("The features are fitted already. Use a new Learner for other ones.")
        inputs, labels = _checked_task(x, y)
        targets = np.unique(labels, return_inverse=True)[1]
        self.features = Features.fit(self.config, inputs, targets, self._cache)

    def extract(self, x: ArrayLike) -> np.ndarray:
        """Returns the features of raw inputs: the rows that the method sees."""
        return self._fitted_features()(as_inputs(x))

    def decision_function(self, x: ArrayLike) -> np.ndarray:
        """Returns the logits, with one column for each of `classes_`."""
        inputs = as_inputs(x)
        blocks = [
            self.method.predict(self.extract(inputs[start : start + _PREDICTION_BLOCK]))
            for start in range(0, max(len(inputs), 1), _PREDICTION_BLOCK)
        ]
        return np.concatenate(blocks)[:, : len(self._classes)]

    def predict_proba(self, x: ArrayLike) -> np.ndarray:
        """Returns probabilities, with one column for each of `classes_`."""
        return scipy.special.softmax(self.decision_function(x), axis=1)

    def predict(self, x: ArrayLike) -> np.ndarray:
        """Returns a label for each example."""
        return self.classes_[self.decision_function(x).argmax(axis=1)]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the model into a folder. A failed save leaves the model that was there."""
        arrays = storage.with_prefix("method", self.method.state())
        features = self._fitted_features()
        arrays |= storage.with_prefix("features", features.arrays)
        content = {
            "classes": self._classes,
            "outputs": self.method.outputs,
            "tasks_learned": self.tasks_learned,
            "features": features.description,
            "config": portable(self.config),
        }
        storage.write_bundle(Path(path) / MANIFEST, content, arrays)

    @classmethod
    def load(cls, path: str | os.PathLike[str], cache: Path | None = None) -> "Learner":
        """Opens a saved model, ready to predict and to learn on."""
        manifest = Path(path) / MANIFEST
        if not manifest.is_file():
            raise UserError(
                f"{path} has no {MANIFEST}. Give a folder that Learner.save wrote, such as a "
                "workdir's model/."
            )
        content, arrays = storage.read_bundle(manifest)
        try:
            learner = cls(content["config"], content["classes"], cache)
            learner.tasks_learned = content["tasks_learned"]
            fitted = storage.under_prefix("features", arrays)
            learner.features = Features(learner.config, content["features"], fitted, cache)
            learner._build(content["outputs"])
            learner.method.restore(storage.under_prefix("method", arrays))
        except (KeyError, TypeError, ValueError) as error:
            raise storage.damaged(manifest, error) from error
        return learner

    def _fitted_features(self) -> Features:
        if self.features is None:
            raise UserError("This learner has learned nothing yet. Call learn(x, y) first.")
        return self.features

    def _build(self, outputs: int) -> None:
        spec = self._fitted_features().spec
        self._loop = TaskLoop(configured_class(self.config)(self.config, spec, outputs))

    def _positions(self, labels: list[Label]) -> np.ndarray:
        positions = {label: position for position, label in enumerate(self._classes)}
        for label in set(labels) - positions.keys():
            raise UserError(f"The label {label!r} is in no task so far. Leave its examples out.")
        return np.array([positions[label] for label in labels], np.int32)

    def _add_classes(self, labels: list[Label]) -> None:
        """Makes room in the output layer, and leaves the old classes' logits as they are.

        A layer that grows has one spare output, which is never a label. It learns what every
        class yet to come would have learned in a full layer, and each new class starts as a copy.
        """
        if self._classes and type(labels[0]) is not type(self._classes[0]):
            raise UserError(
                f"The label {labels[0]!r} is not of the type of earlier ones, such as "
                f"{self._classes[0]!r}. Labels must be all ints or all strings."
            )
        known = len(self._classes)
        self._classes = self._classes + sorted(set(labels) - set(self._classes))
        grows = len(self._classes) > known
        if self._loop is None:
            self._build(len(self._classes) + grows)
        elif grows:
            old = self.method
            self._build(len(self._classes) + 1)
            self.method.inherit(old, has_spare=old.outputs > known)


def _checked_task(x: ArrayLike, y: ArrayLike) -> tuple[np.ndarray, list[Label]]:
    inputs = as_inputs(x)
    if not len(inputs):
        raise UserError("The task has no examples.")
    return inputs, as_labels(y, len(inputs))
