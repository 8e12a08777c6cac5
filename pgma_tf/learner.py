"""The public object: a classifier that learns one task at a time."""

import dataclasses
import gc
import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
import scipy.special
import tensorflow as tf

from pgma_tf import console, fingerprints, runtime, storage
from pgma_tf.classes import Classes
from pgma_tf.config import Config, get_config, plugins, replaced, resolve
from pgma_tf.config.checks import run_checks
from pgma_tf.config.resolving import with_defaults
from pgma_tf.data.dataset import Columns, Examples, Label
from pgma_tf.errors import UserError, out_of_room
from pgma_tf.export import export
from pgma_tf.features import choose
from pgma_tf.features.backbone import Backbone
from pgma_tf.features.pipeline import Features
from pgma_tf.manifest import Manifest, Trust
from pgma_tf.methods import plus_format1
from pgma_tf.methods.baselines.gr import GenerativeReplay
from pgma_tf.methods.pgma import PGMA
from pgma_tf.methods.quirks import with_quirks
from pgma_tf.model_files import ModelFiles, write_model
from pgma_tf.own import checks, frames, limits
from pgma_tf.own.checks import as_labels
from pgma_tf.storage import Arrays
from pgma_tf.training.checkpoint import Snapshot
from pgma_tf.training.chunks import CHUNK, in_chunks
from pgma_tf.training.distribution import strategy_for
from pgma_tf.training.loop import Progress, TaskLoop
from pgma_tf.training.method import Method, TaskData
from pgma_tf.training.randomness import stream

Data = Any  # An array or list, a DataFrame, or a `tf.data.Dataset`.

_PREDICTION_BLOCK = 16384  # Examples whose features are in memory at a time.
_NOTHING_LEARNED = "This learner has learned nothing yet. Call learn(x, y) first."


class Learner:
    """Learns tasks one after another, keeps no example, and predicts with no task identity.

    Attributes:
        config: The resolved config, with what the first task has decided.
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
        self.config = resolve(get_config(config) if isinstance(config, str) else config)
        self._backbone: Backbone | None = None  # Until the features are fitted.
        if backbone is not None:
            self._backbone = Backbone(backbone)
            with_backbone = replaced(self.config, {"features.model": "backbone.keras"})
            self.config = with_defaults(with_backbone, "features.")
        run_checks(with_defaults(self.config))
        strategy_for(self.config)  # Workers must meet before TensorFlow's first operation.
        self.tasks_learned = 0
        self.columns = columns
        self.last_task: str | None = None
        self.features: Features | None = None
        self.training_seconds = 0.0
        declared = [] if classes is None else as_labels(classes)
        self._classes = Classes(tuple(dict.fromkeys(declared)))
        self._cache = cache
        self._code = fingerprints.of_classes(self.config)  # Taken now, before any edit to its file.
        self._loop: TaskLoop | None = None
        self._versions: set[str] = set()  # Of the models that it has loaded or saved.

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
            x: Raw inputs, one example a row: images or their paths, numbers, or texts.
                A DataFrame's columns are matched by name. A `tf.data.Dataset` yields (x, y).
            y: Their labels, ints or strings, which may be new, old or both; or the name of the
                DataFrame's column that holds them.
            validation: Inputs and labels of the tasks so far. Only IMM is given them.
            on_progress: Called after every few steps, in place of drawing a progress bar.
            resume: A point within this same task to continue from.
            fingerprint: Kept as `last_task`, by which a caller can tell that it taught this task.
            columns: The columns and categories of `x`, if `pgma_tf.own.readers` has read it.
        """
        inputs, labels, found = self._checked_task(x, y, columns=columns)
        columns = columns or found
        if not columns:
            self._refuse_array_for_categories()
        checks.note_task(inputs, labels, columns or self.columns)
        if self.tasks_learned and self.method.learns_all_tasks_at_once:
            raise UserError(f"'{self.config.method}' takes all of its data in one learn call.")
        before = vars(self).copy()
        weights = self.method.state() if self._loop else None
        try:
            self._take_columns(columns, inputs)
            if self.features is None:
                self.fit_features(inputs, labels)
            categorical = dict(self.columns.categories) if self.columns else {}
            self.features = self._fitted_features().extended(inputs, categorical)
            rows = self.features(inputs)
            self._add_classes(labels)
            held_out = self._held_out(validation)
            task = TaskData(self.tasks_learned, rows, self._classes.positions(labels), held_out)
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

    def fit_features(self, x: Data, y: Data = None, *, later: Sequence[np.ndarray] = ()) -> None:
        """Fits the extractor and scaling for good. The first `learn` does so if nobody has.

        With a cache, it also fills that for the `later` inputs, to which nothing is fitted.
        """
        if self.features is not None:
            raise UserError("The features are fitted already. Use a new Learner for other ones.")
        _require_usable_tensorflow()
        inputs, labels, columns = self._checked_task(x, y)
        targets = np.unique(labels, return_inverse=True)[1]
        config = choose.with_features_for(self.config, inputs, self.columns or columns)
        fitted = self._backbone.arrays if self._backbone else None
        features = Features.fit(config, inputs, targets, self._cache, fitted, later)
        if self._backbone:
            self._backbone.require_same(features.extractor, inputs)
        config = choose.with_networks_for(config, features.spec, len(self._classes))
        run_checks(config)
        choose.note_choices(self.config, config, features.description["kind"])
        self.config, self.features = config, features
        self._backbone = None
        self.columns = self.columns or columns

    @property
    def classes_(self) -> np.ndarray:
        """The labels, sorted, as `predict_proba`'s columns are."""
        return np.array(sorted(self._classes.labels))

    @property
    def method(self) -> Method:
        """The method that `config.method` names, with its models."""
        runtime.refuse_fork()
        if self._loop is None:
            raise UserError(_NOTHING_LEARNED)
        return self._loop.method

    def extract(self, x: Data) -> np.ndarray:
        """Returns the features of raw inputs: the rows that the method sees."""
        return self._fitted_features()(self._checked_inputs(x))

    def decision_function(self, x: Data) -> np.ndarray:
        """Returns the logits, with one column for each of `classes_`."""
        inputs = self._checked_inputs(x)
        checks.MissingCells().add(inputs).note(self.columns)
        return self.logits(inputs)

    def logits(self, inputs: np.ndarray) -> np.ndarray:
        """Is `decision_function` for one array of many, with no notice of missing values.

        The array is as `pgma_tf.own.readers` reads it, with categories by their positions.
        """
        features, inputs = self._fitted_features(), checks.as_inputs(inputs)
        blocks = [
            self.method.predict(features(inputs[start : start + _PREDICTION_BLOCK]))
            for start in range(0, max(len(inputs), 1), _PREDICTION_BLOCK)
        ]
        return np.concatenate(blocks)[:, np.argsort(self._classes.labels)]

    def predict_proba(self, x: Data) -> np.ndarray:
        """Returns probabilities, with one column for each of `classes_`."""
        return scipy.special.softmax(self.decision_function(x), axis=1)

    def predict(self, x: Data) -> np.ndarray:
        """Returns a label for each example."""
        return self.classes_[self.decision_function(x).argmax(axis=1)]

    def encode(self, x: Data) -> np.ndarray:
        """Returns the WAE's code of each example (Eq. 6)."""
        return in_chunks(self._generative().wae.encode, self.extract(x))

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
        method = self.method
        if not isinstance(method, PGMA):
            raise UserError(f"'{self.config.method}' generates no weights; 'pgma' does.")
        codes = self.encode(x)
        starts = range(0, max(len(codes), 1), CHUNK)
        chunks = [method.hypernetwork(codes[start : start + CHUNK]) for start in starts]
        return {layer: np.concatenate([chunk[layer] for chunk in chunks]) for layer in chunks[0]}

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Writes the model into a folder. A failed save leaves the model that was there.

        Without `overwrite`, it replaces only a model that is as this learner loaded or saved it.
        """
        features, method = self._fitted_features(), self.method
        manifest = Manifest(
            classes=list(self._classes.labels),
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
        self._versions = {*self._versions, version}  # A copy of the learner may share the old set.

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
        saved = ModelFiles.read(path)
        config = replaced(saved.manifest.full_config(trust, path), {"train.distribute": distribute})
        return cls.from_saved(saved, config, cache)

    @classmethod
    def from_saved(cls, saved: ModelFiles, config: Config, cache: Path | None = None) -> "Learner":
        """Builds the learner of a model that has been read, under a config that suits it."""
        manifest = saved.manifest
        with saved.naming_the_cause(tf.errors.ResourceExhaustedError):
            learner = cls(config, manifest.classes, cache, columns=manifest.columns)
            learner._restore(
                (manifest.features, storage.under_prefix("features", saved.arrays)),
                (manifest.outputs, storage.under_prefix("method", saved.arrays)),
            )
        learner.tasks_learned = manifest.tasks_learned
        learner.last_task = manifest.last_task
        learner._versions = {saved.version}
        return learner

    def export(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Writes a SavedModel that maps raw inputs to labels without this package.

        A SavedModel that is not as we wrote it is replaced only with `overwrite`.
        """
        graph = self._fitted_features().graph()
        export(
            graph,
            self.method,
            list(self._classes.labels),
            self.columns or Columns(()),
            path,
            overwrite,
        )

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

    def _run(
        self,
        task: TaskData,
        on_progress: Callable[[Progress], None] | None,
        resume: Snapshot | None,
    ) -> float:
        assert self._loop is not None
        resume = plus_format1.before_task(self.method, task, resume)
        steps = self.method.num_steps(task.index, len(task.y))
        if on_progress or not steps:
            return self._loop.run(task, on_progress, resume)
        with console.progress_bar(f"Task {task.index + 1}", steps) as bar:
            return self._loop.run(task, lambda progress: bar.update(progress.step - bar.n), resume)

    def _restore(
        self, features: tuple[Any, Arrays] | None, method: tuple[int, Arrays] | None
    ) -> None:
        _require_usable_tensorflow()
        if features:
            self.features = Features(self.config, *features, self._cache)
        if method:
            self._build(method[0])
            plus_format1.restore(self.method, method[1])

    def _generative(self) -> PGMA | GenerativeReplay:
        if not isinstance(self.method, PGMA | GenerativeReplay):
            raise UserError(f"'{self.config.method}' has no auto-encoder; 'pgma' and 'gr' have.")
        return self.method

    def _checked_inputs(self, x: Data) -> np.ndarray:
        if not frames.is_frame(x):
            self._refuse_array_for_categories()
        shape = self._fitted_features().extractor.example_shape
        return frames.inputs_of(x, self.columns, shape, self._first_type())

    def _first_type(self) -> str | None:
        return self.features.description.get("inputs", {}).get("type") if self.features else None

    def _refuse_array_for_categories(self) -> None:
        if self.columns and self.columns.categories:
            raise UserError(
                "This model has columns of categories, so it does not take a plain array. Give a "
                "DataFrame with the columns that it was taught."
            )

    def _fitted_features(self) -> Features:
        runtime.refuse_fork()
        if self.features is None:
            raise UserError(_NOTHING_LEARNED)
        return self.features

    def _checked_task(
        self, x: Data, y: Data, learns: bool = True, columns: Columns | None = None
    ) -> tuple[np.ndarray, list[Label], Columns | None]:
        shape = self._fitted_features().extractor.example_shape if self.features else None
        if shape is None and self._has_own_reader_of_strings() and not frames.is_frame(x):
            shape = ()
        inputs, labels, columns = frames.task_of(
            x, y, self.columns or columns, shape, self._classes.labels, learns, self._first_type()
        )
        limits.check_classes(len({*self._classes.labels, *labels}))
        return inputs, labels, columns

    def _has_own_reader_of_strings(self) -> bool:
        """Tells whether the user's extractor takes strings, which may be paths that it opens."""
        kind = self.config.features.kind
        return plugins.is_outside(kind) and plugins.class_for("features.kind", kind).reads_text

    def _take_columns(self, columns: Columns | None, inputs: np.ndarray) -> None:
        """Keeps the first task's columns, every task's categories, and which are still empty."""
        if known := self.columns or (columns if self.features is None else None):
            now = (columns or known).filled_by(inputs)
            self.columns = dataclasses.replace(
                now, names=known.names, label=known.label, width=known.width
            )

    def _build(self, outputs: int) -> None:
        _require_usable_tensorflow()
        spec, method = self._fitted_features().spec, with_quirks(self.config)
        try:
            with strategy_for(self.config).scope():
                self._loop = TaskLoop(method(self.config, spec, outputs))
        except tf.errors.ResourceExhaustedError as error:
            raise out_of_room(error) from error

    def _held_out(self, validation: tuple[Data, Data] | None) -> Examples | None:
        """Returns the validation data as features, if the method may see it."""
        if not (validation and self.method.tunes_on_validation):
            return None
        inputs, labels, _ = self._checked_task(*validation, learns=False)
        return Examples(self._fitted_features()(inputs), self._classes.positions(labels))

    def _add_classes(self, labels: list[Label]) -> None:
        """Makes room in the output layer, and leaves the old classes' logits as they are."""
        before, self._classes = self._classes, self._classes.including(labels)
        if self._loop is None:
            self._build(self._classes.outputs_needed(before, outputs=0, grows_ahead=0))
            return
        old = self.method
        outputs = self._classes.outputs_needed(before, old.outputs, old.grows_ahead)
        if outputs > old.outputs:
            self._build(outputs)
            self.method.inherit(old, has_spare=old.outputs > len(before))


def _require_usable_tensorflow() -> None:
    runtime.refuse_fork()
    if {keras.config.floatx(), keras.config.dtype_policy().name} != {"float32"}:
        raise UserError(
            'pgma_tf computes in float32. First call keras.config.set_floatx("float32") and '
            'keras.config.set_dtype_policy("float32"). For bfloat16, use config.train.precision.'
        )
