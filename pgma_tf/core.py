"""The core model: features and a method. An experiment calls it, and `Learner` wraps it."""

import contextlib
import gc
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from pgma_tf import runtime, storage
from pgma_tf.config import Config, replaced
from pgma_tf.config.conflicts import run_checks
from pgma_tf.config.resolving import with_defaults
from pgma_tf.data.dataset import Examples, Label
from pgma_tf.errors import UserError, out_of_room
from pgma_tf.features import choose
from pgma_tf.features.pipeline import Features
from pgma_tf.features.pretrained.backbone import Backbone
from pgma_tf.methods.quirks import with_quirks
from pgma_tf.storage import Arrays, code_hash
from pgma_tf.storage.columns import Columns
from pgma_tf.storage.model_files import Manifest, ModelFiles, Trust, naming_the_cause, write_model
from pgma_tf.training.debugging import eager_if_debugging
from pgma_tf.training.distribution import strategy_for
from pgma_tf.training.driver import Driver
from pgma_tf.training.loop import OnProgress, TaskLoop
from pgma_tf.training.method import Method, TaskData

_PREDICTION_BLOCK = 16384  # Examples whose features are in memory at a time.
_NOTHING_LEARNED = "This learner has learned nothing yet. Call learn(x, y) first."


class Model:
    """Takes checked arrays, and classes as positions in `labels`.

    Call `fit_features` once, `add_classes` before the first task and whenever some arrive, and
    `learn` for each task.

    Attributes:
        config: The resolved config, with what the first task has decided.
        labels: What each output is called, in the order in which the classes arrived.
        columns: The names of the inputs, if the first task was a table.
        features: The frozen extractor and scaling, once fitted.
        tasks_learned: The number of finished `learn` calls.
        last_task: A hash of the last task's data, if the learn command taught it.
    """

    def __init__(
        self,
        config: Config,
        labels: Sequence[Label] = (),
        cache: Path | None = None,
        columns: Columns | None = None,
        backbone: Backbone | None = None,
    ) -> None:
        """Checks a resolved config. `cache` is a folder for costly features."""
        if backbone:
            config = replaced(config, {"features.model": "backbone.keras"})
            config = with_defaults(config, "features.")
        run_checks(with_defaults(config))
        strategy_for(config)  # Workers must meet before TensorFlow's first operation.
        self.config = config
        self.labels = tuple(labels)
        self.columns = columns
        self.features: Features | None = None
        self.tasks_learned = 0
        self.last_task: str | None = None
        self._cache = cache
        self._backbone = backbone  # Until the features are fitted.
        self._code = code_hash.of_classes(config)  # Taken now, before any edit to its file.
        self._loop: TaskLoop | None = None
        self._versions: set[str] = set()  # Of the models that it has loaded or saved.

    def fit_features(self, first: Examples, later: Sequence[np.ndarray] = ()) -> None:
        """Fits the features to the first task for good, and decides all that is still "auto".

        With a cache, it also fills that for the `later` inputs, to which nothing is fitted.
        """
        _require_usable_tensorflow()
        targets = np.unique(first.y, return_inverse=True)[1]
        config = choose.with_features_for(self.config, first.x, self.columns)
        fitted = self._backbone.arrays if self._backbone else None
        features = Features.fit(config, first.x, targets, self._cache, fitted, later)
        if self._backbone:
            self._backbone.require_same(features.extractor, first.x)
        config = choose.with_networks_for(config, features.spec, len(self.labels))
        run_checks(config)
        choose.note_choices(self.config, config, features.description["kind"])
        self.config, self.features, self._backbone = config, features, None

    def add_classes(self, new: Sequence[Label] = ()) -> None:
        """Builds the method, or makes room in its output layer. Old logits stay as they are.

        A layer that grows has a spare output, which is never a label. It learns what every class
        yet to come would have learned in a full layer, and each new class starts as a copy of it.
        """
        known = len(self.labels)
        self.labels = (*self.labels, *new)
        count = len(self.labels)
        if self._loop is None:
            self._build(count + 1 if new else count)
        elif new and count >= self.method.outputs:
            old = self.method
            self._build(int(count * (1 + old.grows_ahead)) + 1)
            self.method.inherit(old, has_spare=old.outputs > known)

    def learn(
        self,
        task: Examples,
        validation: Examples | None = None,
        on_progress: OnProgress | None = None,
        driver: Driver | None = None,
    ) -> None:
        """Learns one task. `validation` is for a method that `tunes_on_validation`."""
        assert self._loop is not None
        self.columns = self.columns and self.columns.filled_by(task.x)
        categorical = dict(self.columns.categories) if self.columns else {}
        self.features = self.fitted_features.extended(task.x, categorical)
        rows, classes = self.features(task.x), task.y.astype(np.int32)
        if validation:
            validation = Examples(self.features(validation.x), validation.y.astype(np.int32))
        data = TaskData(self.tasks_learned, rows, classes, validation)
        with eager_if_debugging():
            self._loop.run(data, on_progress, driver)
        self.tasks_learned += 1
        self.last_task = None

    def logits(self, x: np.ndarray) -> np.ndarray:
        """Returns the logits of raw inputs, with one column for each of `labels`."""
        blocks = [
            self.method.predict(self.fitted_features(x[start : start + _PREDICTION_BLOCK]))
            for start in range(0, max(len(x), 1), _PREDICTION_BLOCK)
        ]
        return np.concatenate(blocks)[:, : len(self.labels)]

    @property
    def fitted_features(self) -> Features:
        """The features, or an error if there are none yet."""
        runtime.refuse_fork()
        if self.features is None:
            raise UserError(_NOTHING_LEARNED)
        return self.features

    @property
    def method(self) -> Method:
        """The method that `config.method` names, with its networks."""
        runtime.refuse_fork()
        if self._loop is None:
            raise UserError(_NOTHING_LEARNED)
        return self._loop.method

    @contextlib.contextmanager
    def all_or_nothing(self) -> Iterator[None]:
        """Leaves the model as it was, if what is done to it within fails."""
        before = vars(self).copy()
        weights = self.method.state() if self._loop else None
        try:
            yield
        except BaseException:
            vars(self).update(before)
            if weights is not None:
                self.method.restore(weights)
            raise
        if before.pop("_loop") not in (None, self._loop):
            gc.collect()  # The outgrown networks are large, and refer to themselves.

    def save(self, path: str | os.PathLike[str], overwrite: bool = False) -> None:
        """Writes the model into a folder, as `Learner.save` describes."""
        features, method = self.fitted_features, self.method
        manifest = Manifest(
            classes=list(self.labels),
            outputs=method.outputs,
            tasks_learned=self.tasks_learned,
            features=features.description,
            columns=self.columns,
            last_task=self.last_task,
            code=self._code,
            config=self.config,
        )
        arrays = storage.with_prefix("method", method.state())
        arrays |= storage.with_prefix("features", features.arrays)
        version = write_model(path, manifest, arrays, self._versions, overwrite)
        self._versions = {*self._versions, version}  # A copy of the model may share the old set.

    @classmethod
    def load(
        cls, path: str | os.PathLike[str], trust: Trust, cache: Path | None, distribute: str
    ) -> "Model":
        """Opens a saved model, as `Learner.load` describes."""
        saved = ModelFiles.read(path)
        config = replaced(saved.manifest.full_config(trust, path), {"train.distribute": distribute})
        return cls.from_saved(saved, config, cache)

    @classmethod
    def from_saved(cls, saved: ModelFiles, config: Config, cache: Path | None = None) -> "Model":
        """Builds a model that has been read, under a config that suits it."""
        manifest = saved.manifest
        with naming_the_cause(saved.file, tf.errors.ResourceExhaustedError):
            model = cls(config, manifest.classes, cache, manifest.columns)
            model._restore(
                (manifest.features, storage.under_prefix("features", saved.arrays)),
                (manifest.outputs, storage.under_prefix("method", saved.arrays)),
            )
        model.tasks_learned = manifest.tasks_learned
        model.last_task = manifest.last_task
        model._versions = {saved.version}
        return model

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
        if not runtime.is_forked():  # An error here would hang a pool; its first use raises one.
            self._restore(state["features"], state["_loop"])

    def _restore(
        self, features: tuple[Any, Arrays] | None, method: tuple[int, Arrays] | None
    ) -> None:
        _require_usable_tensorflow()
        if features:
            self.features = Features(self.config, *features, self._cache)
        if method:
            self._build(method[0])
            self.method.restore(method[1])

    def _build(self, outputs: int) -> None:
        self._loop = TaskLoop(self.new_method(outputs))

    def new_method(self, outputs: int) -> Method:
        """Returns an untrained method for the fitted features."""
        _require_usable_tensorflow()
        spec, method = self.fitted_features.spec, with_quirks(self.config)
        try:
            with strategy_for(self.config).scope():
                return method(self.config, spec, outputs)
        except tf.errors.ResourceExhaustedError as error:
            raise out_of_room(error) from error


def _require_usable_tensorflow() -> None:
    runtime.refuse_fork()
    if {keras.config.floatx(), keras.config.dtype_policy().name} != {"float32"}:
        raise UserError(
            'pgma_tf computes in float32. First call keras.config.set_floatx("float32") and '
            'keras.config.set_dtype_policy("float32"). For bfloat16, use config.train.precision.'
        )
