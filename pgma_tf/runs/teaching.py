"""Teaches a saved model one more task from a file, so that a rerun continues where it stopped."""

import contextlib
import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from pgma_tf import console, fingerprints, runtime, storage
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
from pgma_tf.config.stored import changed_keys, differences, settings_read
from pgma_tf.data import few_rows
from pgma_tf.data.dataset import Label
from pgma_tf.errors import UserError
from pgma_tf.manifest import MANIFEST, Manifest, Trust, require_model_or_nothing
from pgma_tf.model_files import ModelFiles
from pgma_tf.own import checks, readers
from pgma_tf.own.readers.labels import lookalikes, typed_labels
from pgma_tf.runs.unfinished import Unfinished
from pgma_tf.storage import ownership
from pgma_tf.training import cluster
from pgma_tf.training.checkpoint import Checkpoint, Snapshot

if TYPE_CHECKING:
    from pgma_tf.learner import Learner
    from pgma_tf.training.loop import Progress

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
        else:
            config = resolve(config or _new_config(changes))
        if not overwrite:  # Saving would refuse it too, but only after the training.
            require_model_or_nothing(model)
        cluster.refuse_workers(config, "Use mirrored for the devices of one machine.")
        records = readers.read(data, request.for_model(manifest) if manifest else request)
        known = manifest.classes if manifest else []
        y = typed_labels(records, known)
        task = storage.digest(records.x, y)
        if manifest and _is_last_task(manifest, task, records.x, y):
            work.clear(
                only_of_task=manifest.last_task
            )  # A kill may have come right after the save.
            return f"{data} is the last task that {model} learned. Nothing was changed."
        for a, b in lookalikes([*known, *y]):
            console.say(f"Note that {a!r} and {b!r} are two classes.")

        console.say(runtime.device_notice())
        cache = work.create()
        learner = _open(model, config, y, cache) if manifest else _new_learner(config, cache)
        with naming(data):
            _learn_resumably(learner, records, y, task, work.checkpoint)
        learner.save(model, overwrite=overwrite)
        every = len(y) // _SCORED + 1
        predicted = learner.classes_[learner.logits(records.x[::every]).argmax(axis=1)]
        work.clear()
    return _report(model, learner, known, len(y), np.mean(predicted == y[::every]))


def _new_learner(config: Config, cache: Path) -> "Learner":
    from pgma_tf.learner import Learner

    return Learner(config, cache=cache)


def _open(model: Path, config: Config, labels: np.ndarray, cache: Path) -> "Learner":
    """Opens a saved model. Its labels become text if the task's are."""
    from pgma_tf.learner import Learner

    saved = ModelFiles.read(model)
    classes = saved.manifest.classes
    if isinstance(labels[0], str) and not isinstance(classes[0], str):
        console.say("These labels are not all whole numbers, so all labels are now text.")
        manifest = dataclasses.replace(saved.manifest, classes=[str(label) for label in classes])
        saved = dataclasses.replace(saved, manifest=manifest)
    return Learner.from_saved(saved, config, cache)


def _is_last_task(manifest: Manifest, task: str, x: np.ndarray, y: np.ndarray) -> bool:
    if manifest.last_task == task:
        return True
    # Format 1 hashed a table as float32.
    return x.dtype == np.float64 and manifest.last_task == storage.digest(np.float32(x), y)


def _report(
    model: Path, learner: "Learner", known: list[Label], examples: int, right: float
) -> str:
    classes = learner.classes_.tolist()
    old = set(map(str, known))
    added = [repr(label) for label in classes if str(label) not in old]
    count = "1 class" if len(classes) == 1 else f"{len(classes)} classes"
    new = f"{len(added)} of them new"
    if added:
        new += f": {checks.first_few(added, 20)}"
    lines = [
        f"Learned task {learner.tasks_learned} from {examples:,} examples. {model} now knows "
        f"{count}, {new}.",
        f"Accuracy on the examples that it was just taught: {right:.2%}. Use the evaluate command "
        "for held-out ones.",
    ]
    if kept := learner.method.keeps():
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


def _learn_resumably(
    learner: "Learner", records: readers.Records, y: np.ndarray, task: str, path: Path
) -> None:
    settings = settings_read(learner.config) | {"train.checkpoint_seconds": None}
    key = storage.digest(
        task, learner.tasks_learned, settings, fingerprints.of_sources(learner.config)
    )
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
    rows = len(np.unique(few_rows.first_copies(records.x)))

    def on_progress(progress: "Progress") -> None:
        if not bar.total:
            bar.reset(progress.steps)
        bar.update(progress.step - bar.n)
        if checkpoint.is_due:
            state = learner.method.state(mid_task=True)
            checkpoint.save(
                {"key": key, "task": task}, Snapshot(progress.step, progress.seconds, state)
            )

    with console.progress_bar(f"Task {learner.tasks_learned + 1}", 0) as bar:
        learner.learn(
            records.x,
            y,
            columns=records.columns,
            on_progress=on_progress,
            resume=snapshot,
            fingerprint=task if rows >= _FEWEST_TO_HASH else None,
        )
