"""Teaches a saved model one more task from a file, so that a rerun continues where it stopped."""

import contextlib
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from pgma_tf import console, runtime, storage
from pgma_tf.config import (
    Config,
    Settings,
    apply_overrides,
    flatten,
    freeze,
    get_config,
    identity,
    plugins,
)
from pgma_tf.config.comparing import FREE_KEYS, differences
from pgma_tf.config.loading import parse_value
from pgma_tf.data import own
from pgma_tf.data.own.labels import lookalikes, typed_labels
from pgma_tf.errors import UserError
from pgma_tf.storage.manifest import MANIFEST, Manifest
from pgma_tf.training import cluster
from pgma_tf.training.checkpoint import Checkpoint, Snapshot

if TYPE_CHECKING:
    from pgma_tf.learner import Learner
    from pgma_tf.training.loop import Progress

# Holds a checkpoint and cached features, which derive from the examples, until the task ends.
_UNFINISHED = ".unfinished"
_MAY_CHANGE = ("train.steps_per_task", "train.epochs", "train.min_steps", "train.max_steps")


def teach(
    model: Path,
    data: Path,
    request: own.Request,
    config: Config | None,
    changes: Settings,
    allow: Iterable[str] = (),
) -> str:
    """Learns the file `data` into the folder `model`, and returns what happened.

    Args:
        model: A saved model, or where to make one.
        data: The task's examples.
        request: How to read them.
        config: The config that the user named, with `changes` applied; None for the model's own.
        changes: The settings that the user gave one by one, as values or as text.
        allow: The modules that a saved model may import, beside those that the settings name.
    """
    given = (flatten(config) if config else {}) | changes
    allow = [*allow, *plugins.modules_of(given.get(key) for key in plugins.CLASS_KEYS)]
    with _claimed(model):
        manifest = Manifest.read(model) if (model / MANIFEST).exists() else None
        if manifest:
            manifest.require_allowed(allow, model)
        config = _config_for(model, manifest, config, changes)
        cluster.refuse_workers(config, "Use mirrored for the devices of one machine.")
        records = own.read(data, manifest.expecting(request) if manifest else request)
        known = manifest.classes if manifest else []
        y = typed_labels(records, known)
        task = storage.digest(records.x, y)
        if manifest and manifest.last_task == task:
            return f"{data} is the last task that {model} learned. Nothing was changed."
        for a, b in lookalikes([*known, *y]):
            console.say(f"Note that {a!r} and {b!r} are two classes.")

        runtime.start_tensorflow()
        from pgma_tf.learner import Learner

        cache = model / _UNFINISHED
        if manifest:
            learner = Learner.load(model, cache, config.train.distribute, allow=allow)
            learner.reconfigure(config)
        else:
            learner = Learner(config, cache=cache, columns=records.columns)
        if known and isinstance(y[0], str) and not isinstance(known[0], str):
            console.say("These labels are not all whole numbers, so all labels are now text.")
            learner.use_text_labels()
        with naming(data):
            _learn_resumably(learner, records.x, y, task, cache / "checkpoint.json")
        learner.save(model)
        shutil.rmtree(cache, ignore_errors=True)
    classes = len(learner.classes_)
    return (
        f"Learned task {learner.tasks_learned} from {len(y):,} examples. {model} now knows "
        f"{classes} class{'es' * (classes > 1)}, {classes - len(known)} of them new."
    )


@contextlib.contextmanager
def naming(data: Path) -> Iterator[None]:
    """Adds a file's name to an error about the examples that came from it."""
    try:
        yield
    except UserError as error:
        raise type(error)(f"{data}: {error}") from error


@contextlib.contextmanager
def _claimed(model: Path) -> Iterator[None]:
    """Locks a model's folder. A new one in which nothing was saved is removed again."""
    is_new = not model.exists()
    if model.is_dir() and not (model / MANIFEST).exists():
        visible = set(model.glob("[!.]*")) - set(model.glob("model-*.npz"))
        if visible or (any(model.glob("model-*.npz")) and not (model / _UNFINISHED).exists()):
            raise UserError(
                f"{model} is not empty and has no {MANIFEST}. Give a saved model, such as a "
                "workdir's model/, or a new folder."
            )
    with storage.locked(model, "model"):
        try:
            yield
        finally:
            with contextlib.suppress(OSError):
                (model / _UNFINISHED).rmdir()
            if is_new and {path.name for path in model.iterdir()} <= {storage.LOCK}:
                shutil.rmtree(model, ignore_errors=True)


def _config_for(
    model: Path, manifest: Manifest | None, named: Config | None, changes: Settings
) -> Config:
    """Returns a new model's config, or a saved one's with the changes that it can take."""
    if manifest is None:
        named = apply_overrides(get_config("custom"), changes) if named is None else named
        return freeze(named)
    stored = flatten(freeze(manifest.config))
    schema = plugins.schema_for(
        stored | {k: changes[k] for k in plugins.CLASS_KEYS if k in changes}
    )
    wanted = {k: parse_value(k, v, schema) if isinstance(v, str) else v for k, v in changes.items()}
    if named is not None:
        frozen = freeze(named)
        skipped = ("follow_data", "data.dir", *frozen.follow_data)
        wanted = {key: value for key, value in flatten(frozen).items() if key not in skipped}
    differing = {key: value for key, value in wanted.items() if value != stored.get(key)}
    free = {*_MAY_CHANGE, *FREE_KEYS} - {"data.path"}  # Here the data comes from --data.
    if fixed := [key for key in differing if key not in free]:
        lines = differences(fixed, stored, wanted)
        raise UserError(
            f"{model} was made with another config:{lines}\nLeave these settings out, or choose "
            "a new --model. Only the length of training can change between tasks."
        )
    return freeze(stored | differing)


def _learn_resumably(
    learner: "Learner", x: np.ndarray, y: np.ndarray, task: str, path: Path
) -> None:
    settings = flatten(identity(learner.config)) | {"train.checkpoint_seconds": None}
    key = storage.digest(task, learner.tasks_learned, settings)
    checkpoint, snapshot = Checkpoint(path, learner.config.train.checkpoint_seconds), None
    if path.exists():
        with contextlib.suppress(UserError, KeyError):  # Without it, the task just starts again.
            notes, saved = checkpoint.load()
            snapshot = saved if notes["key"] == key else None
        console.say(
            f"Resuming at step {snapshot.step}."
            if snapshot
            else "Starting afresh: the unfinished task had other data or settings."
        )
    with contextlib.suppress(OSError):  # If this fails, so does the save, with a message.
        path.parent.mkdir(exist_ok=True)

    def on_progress(progress: "Progress") -> None:
        if not bar.total:
            bar.reset(progress.steps)
        bar.update(progress.step - bar.n)
        if checkpoint.is_due:
            state = learner.method.state(mid_task=True)
            checkpoint.save({"key": key}, Snapshot(progress.step, progress.seconds, state))

    with console.progress_bar(f"Task {learner.tasks_learned + 1}", 0) as bar:
        learner.learn(x, y, on_progress=on_progress, resume=snapshot, fingerprint=task)
