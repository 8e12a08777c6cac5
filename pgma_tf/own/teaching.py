"""Teaches a saved model one more task from a file, so that a rerun continues where it stopped."""

import contextlib
import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from pgma_tf import console, storage
from pgma_tf.config import (
    AUTO,
    Config,
    Settings,
    apply_overrides,
    flatten,
    get_config,
    plugins,
    replaced,
    resolve,
)
from pgma_tf.config.resolving import require_no_rivals, rivals_set_aside, share_settings, undecided
from pgma_tf.config.stored import differences
from pgma_tf.data import few_rows
from pgma_tf.data.dataset import Label
from pgma_tf.errors import UserError
from pgma_tf.own import checks, readers
from pgma_tf.own.readers.labels import lookalikes, typed_labels
from pgma_tf.own.unfinished import Unfinished
from pgma_tf.runs.identity import Identity, changed_keys, sources_of
from pgma_tf.storage import ownership
from pgma_tf.storage.model_files import (
    MANIFEST,
    Manifest,
    ModelFiles,
    Trust,
    require_model_or_nothing,
)
from pgma_tf.training import cluster, devices
from pgma_tf.training.driver import Driver

if TYPE_CHECKING:
    from pgma_tf.core import Model

_FEWEST_TO_HASH = 10  # Different rows. Fewer could be found by trying values against their hash.
_LENGTH_KEYS = ("train.steps_per_task", "train.epochs", "train.min_steps", "train.max_steps")
_SCORED = 10000  # The most examples on which the new task's accuracy is taken.


def teach(
    model: Path,
    data: Path,
    request: readers.Request,
    config: Config | None,
    changes: Settings,
    trust: Trust,
    overwrite: bool = False,
) -> str:
    """Learns the file `data` into the folder `model`, and returns what happened.

    Args:
        model: A saved model, or where to make one.
        data: The task's examples.
        request: How to read them.
        config: The config that the user named, with `changes` applied; None for the model's own.
        changes: The settings that the user gave one by one, as values or as text.
        trust: What a saved model may do. It may also import the modules that the settings name.
        overwrite: Save the model even if its `model.json` has been edited.
    """
    given = (flatten(config) if config else {}) | changes
    named = plugins.modules_of(given.get(key) for key in plugins.CLASS_KEYS)
    trust = dataclasses.replace(trust, allow=(*trust.allow, *named))
    work = Unfinished(model)
    with _claimed(model, work):
        manifest = Manifest.read(model) if (model / MANIFEST).exists() else None
        if manifest:
            config = _continued_config(model, manifest.full_config(trust, model), config, changes)
            request = request.for_model(manifest.columns, manifest.features)
        else:
            config = resolve(config or _new_config(changes))
        if not overwrite:  # Saving would refuse it too, but only after the training.
            require_model_or_nothing(model)
        cluster.refuse_workers(config, "Use mirrored for the devices of one machine.")
        records = readers.read(data, request)
        known = manifest.classes if manifest else []
        y = typed_labels(records, known)
        task = storage.digest(records.x, y)
        if manifest and _is_last_task(manifest, task, records.x, y):
            # A kill may have come right after the save.
            work.clear(only_of_task=manifest.last_task)
            return f"{data} is the last task that {model} learned. Nothing was changed."
        for a, b in lookalikes([*known, *y]):
            console.say(f"Note that {a!r} and {b!r} are two classes.")

        console.say(devices.notice())
        taught = _open(model, config, y, work.create())
        with naming(data):
            _learn(taught, records, y, task, work.checkpoint)
        taught.save(model, overwrite)
        work.clear()
    return _report(model, taught, known, records.x, y)


def _open(folder: Path, config: Config, labels: np.ndarray, cache: Path) -> "Model":
    """Returns a new model or the saved one, whose labels become text if the task's are."""
    from pgma_tf.core import Model

    if not (folder / MANIFEST).exists():
        return Model(config, cache=cache)
    model = Model.from_saved(ModelFiles.read(folder), config, cache)
    if isinstance(labels[0], str) and not isinstance(model.labels[0], str):
        console.say("These labels are not all whole numbers, so all labels are now text.")
        model.labels = tuple(map(str, model.labels))
    return model


def _is_last_task(manifest: Manifest, task: str, x: np.ndarray, y: np.ndarray) -> bool:
    if manifest.last_task == task:
        return True
    # Format 1 hashed a table as float32.
    return x.dtype == np.float64 and manifest.last_task == storage.digest(np.float32(x), y)


def _report(folder: Path, model: "Model", known: list[Label], x: np.ndarray, y: np.ndarray) -> str:
    from pgma_tf.own import labelled

    classes, every = sorted(model.labels), len(y) // _SCORED + 1
    predicted = np.array(classes)[labelled.logits(model, x[::every]).argmax(axis=1)]
    right = np.mean(predicted == y[::every])
    old = set(map(str, known))
    added = [repr(label) for label in classes if str(label) not in old]
    count = "1 class" if len(classes) == 1 else f"{len(classes)} classes"
    new = f"{len(added)} of them new"
    if added:
        new += f": {checks.first_few(added, 20)}"
    lines = [
        f"Learned task {model.tasks_learned} from {len(y):,} examples. {folder} now knows "
        f"{count}, {new}.",
        f"Accuracy on the examples that it was just taught: {right:.2%}. Use the evaluate command "
        "for held-out ones.",
    ]
    if kept := model.method.keeps():
        lines.append(f"The model keeps {kept}.")
    return "\n".join(lines)


@contextlib.contextmanager
def naming(data: Path) -> Iterator[None]:
    """Adds a file's name to an error about the examples that came from it."""
    try:
        yield
    except UserError as error:
        raise type(error)(f"{data}: {error}") from error


@contextlib.contextmanager
def _claimed(model: Path, work: Unfinished) -> Iterator[None]:
    """Locks a model's folder. A new one in which nothing was saved is removed again."""
    is_new = not model.exists()
    if (model / MANIFEST).exists() and not ownership.began_as_ours(model / MANIFEST):
        raise ownership.not_ours(model / MANIFEST, "choose another --model")
    if model.is_dir() and not (model / MANIFEST).exists():
        # Signed arrays with no manifest are left by a kill, but only while a task is unfinished.
        is_unfinished = work.exists()
        if not all(is_unfinished and ownership.is_signed(path) for path in model.glob("[!.]*")):
            raise UserError(
                f"{model} is not empty and has no {MANIFEST}. Give a saved model, such as a "
                "workdir's model/, or a new folder."
            )
    with storage.locked(model, "model"):
        try:
            work.take_from_model()
            yield
        except Exception:  # After Ctrl-C they stay, so that the same command continues at once.
            work.remove_features()
            raise
        finally:
            if is_new and {path.name for path in model.iterdir()} <= {storage.LOCK}:
                with contextlib.suppress(OSError):
                    (model / storage.LOCK).unlink(missing_ok=True)
                    model.rmdir()


def _new_config(changes: Settings) -> Config:
    if any(key.startswith("patches.") for key in changes):
        changes = {"features.kind": "patches"} | changes
    return apply_overrides(get_config("custom"), changes)


def _continued_config(
    model: Path, stored: Config, named: Config | None, changes: Settings
) -> Config:
    """Returns a saved model's config for its next task. Only the length of training may change."""
    wanted = resolve(named) if named else _with_changes(stored, changes)
    free = (*_LENGTH_KEYS, *undecided(wanted), "retired")
    if fixed := [key for key in changed_keys(stored.to_dict(), wanted) if key not in free]:
        lines = differences(fixed, flatten(stored), flatten(wanted))
        raise UserError(
            f"{model} was made with another config:{lines}\nLeave these settings out, or choose "
            "a new --model. Only the length of training can change between tasks."
        )
    keys = (*_LENGTH_KEYS, "train.checkpoint_seconds", "train.distribute")
    return replaced(stored, {key: wanted[key] for key in keys if wanted[key] != AUTO})


def _with_changes(stored: Config, changes: Settings) -> Config:
    config = apply_overrides(Config(stored.to_dict(), type_safe=False), changes)
    given = {key: config[key] for key in changes}
    require_no_rivals(given, flatten(stored))
    apply_overrides(config, rivals_set_aside(given, flatten(stored)) | given)
    share_settings([config], changes)
    return resolve(config)


def _learn(model: "Model", records: readers.Records, y: np.ndarray, task: str, path: Path) -> None:
    """Learns a task from where its checkpoint at `path` stands."""
    from pgma_tf.own import frames, labelled

    config, count = model.config, model.tasks_learned
    key = Identity.of(config, {"sources": sources_of(config)}).digest(task, count)
    every = config.train.checkpoint_seconds
    driver = Driver.at(path, f"task {count + 1}", every, key=key, task=task)
    labelled.learn(model, frames.task_of(model, records.x, y, read=records.columns), driver=driver)
    if len(np.unique(few_rows.first_copies(records.x))) >= _FEWEST_TO_HASH:
        model.last_task = task
