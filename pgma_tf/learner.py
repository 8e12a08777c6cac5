"""The public object: a classifier that learns one task at a time."""

import dataclasses
import gc
import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from pgma_tf import console, storage
from pgma_tf.config import Config, flatten, freeze, get_config, plugins, portable
from pgma_tf.config.comparing import LENGTH_KEYS, changed_keys
from pgma_tf.data import checks, frames, limits
from pgma_tf.data.checks import Label, as_labels
from pgma_tf.data.dataset import Examples
from pgma_tf.data.own import Columns
from pgma_tf.errors import UserError, out_of_room
from pgma_tf.features import choose
from pgma_tf.features.pipeline import Features
from pgma_tf.features.pretrained import KerasModel
from pgma_tf.methods import configured_class
from pgma_tf.predictor import Data, Predictor
from pgma_tf.storage import Arrays
from pgma_tf.storage.export import export
from pgma_tf.storage.manifest import MANIFEST, Manifest, manifest_path, require_model_or_nothing
from pgma_tf.training.distribution import strategy_for
from pgma_tf.training.loop import Progress, Snapshot, TaskLoop
from pgma_tf.training.method import TaskData


class Learner(Predictor):
    """Learns tasks one after another, keeps no example, and predicts with no task identity.

    Attributes:
        config: A frozen copy of the config, with what the first task has decided.
        columns: The names of the inputs, if the first task was a table.
        last_task: A hash of the last task's data, if the learn command taught it.
        tasks_learned: The number of finished `learn` calls.
        features: The frozen extractor and scaling, once fitted.
        training_seconds: The time that the last task's training took.
    """

    def __init__(
        self,
        config: Config | str | None = None,
        classes: Sequence[Label] | None = None,
        cache: Path | None = None,
        *,
        backbone: keras.Model | None = None,
        columns: Columns | None = None,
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
            columns: The names of the inputs, if they come from a table as plain arrays.
        """
        config = "custom" if config is None else config
        self.config = freeze(get_config(config) if isinstance(config, str) else config)
        self._backbone = None if backbone is None else KerasModel.packed(backbone)
        if self._backbone:
            following = tuple(k for k in self.config.follow_data if not k.startswith("features."))
            changes = {"features.model": "backbone.keras", "follow_data": following}
            self.config = freeze(flatten(self.config) | changes)
        plugins.run_checks(self.config)
        strategy_for(self.config)  # Workers must meet before TensorFlow's first operation.
        self.tasks_learned = 0
        self.columns = columns
        self.last_task: str | None = None
        self.features: Features | None = None
        self.training_seconds = 0.0
        self._classes = [] if classes is None else list(dict.fromkeys(as_labels(classes)))
        self._cache = cache
        self._loop: TaskLoop | None = None

    def learn(
        self,
        x: Data,
        y: Data = None,
        *,
        validation: tuple[Data, Data] | None = None,
        on_progress: Callable[[Progress], None] | None = None,
        resume: Snapshot | None = None,
        fingerprint: str | None = None,
        columns: Columns | None = None,
    ) -> "Learner":
        """Learns one task and returns the learner. If it fails, the learner is as it was.

        Args:
            x: Raw inputs, one example a row: images as they are on disk, numbers, or texts.
                A DataFrame's columns are matched by name. A `tf.data.Dataset` yields (x, y).
            y: Their labels, ints or strings, which may be new, old or both; or the name of the
                DataFrame's column that holds them.
            validation: Inputs and labels of the tasks so far. Only IMM is given them.
            on_progress: Called after every few steps, in place of drawing a progress bar.
            resume: A point within this same task to continue from.
            fingerprint: Kept as `last_task`, by which a caller can tell that it taught this task.
            columns: The columns and categories of `x`, if `pgma_tf.data.own` has read it.
        """
        inputs, labels, found = self._checked_task(x, y)
        if not (columns := columns or found):
            self._refuse_array_for_categories()
        checks.check_task(inputs, labels, columns, is_first=not self.tasks_learned)
        if self.tasks_learned and self.method.learns_all_tasks_at_once:
            raise UserError(f"'{self.config.method}' takes all of its data in one learn call.")
        before = vars(self).copy()
        weights = self.method.state() if self._loop else None
        try:
            self._take_columns(columns)
            if self.features is None:
                self.fit_features(inputs, labels)
            features = self._fitted_features()
            rows = features(inputs)
            self._add_classes(labels)
            held_out = None
            if validation and self.method.tunes_on_validation:
                held_x, held_y, _ = self._checked_task(*validation, learns=False)
                held_out = Examples(features(held_x), self._positions(held_y))
            task = TaskData(self.tasks_learned, rows, self._positions(labels), held_out)
            self.training_seconds = self._run(task, on_progress, resume)
        except BaseException:
            vars(self).update(before)
            if weights is not None:
                self.method.restore(weights)
            raise
        self.tasks_learned += 1
        self.last_task = fingerprint
        if before.pop("_loop") not in (None, self._loop):
            gc.collect()  # The outgrown networks are large, and refer to themselves.
        return self

    def fit_features(self, x: Data, y: Data = None) -> None:
        """Fits the extractor and scaling for good. The first `learn` does so if nobody has."""
        if self.features is not None:
            raise UserError("The features are fitted already. Use a new Learner for other ones.")
        inputs, labels, columns = self._checked_task(x, y)
        targets = np.unique(labels, return_inverse=True)[1]
        config = choose.with_features_for(self.config, inputs, self.columns or columns)
        self.features = Features.fit(config, inputs, targets, self._cache, self._backbone)
        spec, per_class = self.features.spec, len(labels) / len(set(labels))
        self.config = choose.with_networks_for(config, spec.width, spec.is_pixels, per_class)
        self.columns = self.columns or columns

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the model into a folder. A failed save leaves the model that was there."""
        content, arrays = self._stored()
        require_model_or_nothing(folder := storage.user_path(path))
        with storage.locked(folder, "model"):
            storage.write_bundle(folder / MANIFEST, content, arrays)

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        cache: Path | None = None,
        distribute: str = "none",
        *,
        allow: Iterable[str] = (),
    ) -> "Learner":
        """Opens a saved model, ready to predict and to learn on.

        Args:
            path: The model's folder.
            cache: As for a new learner.
            distribute: `config.train.distribute` for later tasks, which a model does not store.
            allow: The modules or packages from which the model may import its method and extractor.
        """
        file = manifest_path(path)
        content, arrays = storage.read_bundle(file)
        manifest = Manifest.parse(file, content)
        config = freeze(
            flatten(manifest.full_config(allow, path)) | {"train.distribute": distribute}
        )
        strategy_for(config)  # A fault of the cluster is no damage to the model.
        try:
            learner = cls(config, manifest.classes, cache, columns=manifest.columns)
            learner.tasks_learned, learner.last_task = manifest.tasks_learned, manifest.last_task
            learner._restore(
                (manifest.features, storage.under_prefix("features", arrays)),
                (manifest.outputs, storage.under_prefix("method", arrays)),
            )
        except (KeyError, TypeError, ValueError) as error:
            raise storage.damaged(file, error) from error
        return learner

    def export(self, path: str | os.PathLike[str]) -> None:
        """Writes a SavedModel that maps raw inputs to labels without this package."""
        export(self, path)

    def use_text_labels(self) -> None:
        """Turns int labels into strings, so that later tasks may bring strings."""
        self._classes = [str(label) for label in self._classes]

    def reconfigure(self, config: Config) -> None:
        """Takes a config for the tasks to come. The features and the networks' shapes must stay."""
        config, before = freeze(config), vars(self).copy()
        changed = set(changed_keys(self.config.to_dict(), config)) - set(LENGTH_KEYS)
        if config.train.distribute != self.config.train.distribute:
            changed.add("train.distribute")
        if fixed := sorted(key for key in changed if key.startswith(("method", "features."))):
            raise UserError(f"config.{fixed[0]} cannot change after the first task.")
        plugins.run_checks(config)
        old, self.config = self.method, config
        if not changed:
            old.config = config
            return
        try:  # Rates and loss weights are built into the compiled step.
            self._build(old.outputs)
            if self.method.variables().keys() != old.variables().keys():
                raise ValueError("it has other weights")
            self.method.restore(old.state())
        except (KeyError, ValueError) as error:
            vars(self).update(before)
            raise UserError(
                f"The learned weights do not fit the new {', '.join(sorted(changed))}: {error}"
            ) from error

    def __getstate__(self) -> dict[str, Any]:
        """Gives `pickle` and `copy` what `save` would write, in place of compiled functions."""
        state = vars(self) | {"features": None, "_loop": None}
        if self.features:
            state["features"] = self.features.description, self.features.arrays
        if self._loop:
            state["_loop"] = self.method.outputs, self.method.state()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Builds the models again."""
        vars(self).update(state)
        self._restore(state["features"], state["_loop"])

    def _run(
        self,
        task: TaskData,
        on_progress: Callable[[Progress], None] | None,
        resume: Snapshot | None,
    ) -> float:
        assert self._loop is not None
        steps = self.method.num_steps(task.index, len(task.y))
        if on_progress or not steps:
            return self._loop.run(task, on_progress, resume)
        with console.progress_bar(f"Task {task.index + 1}", steps) as bar:
            return self._loop.run(task, lambda progress: bar.update(progress.step - bar.n), resume)

    def _restore(
        self, features: tuple[Any, Arrays] | None, method: tuple[int, Arrays] | None
    ) -> None:
        if features:
            self.features = Features(self.config, *features, self._cache)
        if method:
            self._build(method[0])
            self.method.restore(method[1])

    def _stored(self) -> tuple[dict[str, Any], Arrays]:
        features = self._fitted_features()
        content = {
            "classes": self._classes,
            "outputs": self.method.outputs,
            "tasks_learned": self.tasks_learned,
            "features": features.description,
            "columns": self.columns and dataclasses.asdict(self.columns),
            "last_task": self.last_task,
            "config": portable(self.config),
        }
        arrays = storage.with_prefix("method", self.method.state())
        return content, arrays | storage.with_prefix("features", features.arrays)

    def _shape(self) -> tuple[int, ...] | None:
        return self.features.extractor.example_shape if self.features else None

    def _checked_task(
        self, x: Data, y: Data, learns: bool = True
    ) -> tuple[np.ndarray, list[Label], Columns | None]:
        inputs, labels, columns = frames.task_of(x, y, self.columns, self._shape(), learns)
        limits.check_classes(len({*self._classes, *labels}))
        return inputs, labels, columns

    def _take_columns(self, columns: Columns | None) -> None:
        """Keeps the first task's columns, and every task's categories."""
        if self.columns and columns:
            self.columns = dataclasses.replace(self.columns, categories=columns.categories)
        elif self.features is None:
            self.columns = self.columns or columns

    def _build(self, outputs: int) -> None:
        spec = self._fitted_features().spec
        try:
            with strategy_for(self.config).scope():
                self._loop = TaskLoop(configured_class(self.config)(self.config, spec, outputs))
        except tf.errors.ResourceExhaustedError as error:
            raise out_of_room(error) from error

    def _positions(self, labels: list[Label]) -> np.ndarray:
        positions = {label: position for position, label in enumerate(self._classes)}
        if others := set(labels) - positions.keys():
            raise UserError(
                f"The label {others.pop()!r} is in no task so far. Leave its examples out."
            )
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
