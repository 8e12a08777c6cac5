"""A user's own file or loader, or any TFDS classification set, as an experiment's data set."""

import contextlib
import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pgma_tf import runtime, storage
from pgma_tf.config import Config, plugins
from pgma_tf.config.schema import SCHEMA
from pgma_tf.data import files
from pgma_tf.data.dataset import Dataset, Examples, hold_out
from pgma_tf.errors import UserError
from pgma_tf.own import checks, limits, readers
from pgma_tf.own.readers import categories
from pgma_tf.own.readers.labels import typed_labels
from pgma_tf.storage.columns import Columns

_TEST_SHARE = 0.2  # Of a source with no test part.
_VALIDATION_SHARE = 0.1  # Of the training examples.


def load_custom(data: Config) -> Dataset:
    """Returns the data set of `data.path` or `data.tfds`. Its classes are in sorted order."""
    if bool(data.path) == bool(data.tfds):
        raise UserError("Give either --config.data.path=FILE_OR_FOLDER or --config.data.tfds=NAME.")
    if data.path:
        source, parts = storage.user_path(data.path).resolve().name, _read_parts(data)
    else:
        runtime.start_tensorflow()
        from pgma_tf.own.tfds_catalog import read_parts

        source, parts = data.tfds, read_parts(data)
    whole = readers.Records.join(parts)
    checks.as_inputs(whole.x)
    labels, y = np.unique(typed_labels(whole), return_inverse=True)
    limits.check_classes(len(labels))
    task_numbers, task_names = _given_tasks(parts, data)
    examples = Examples(whole.x, y, task_numbers)
    is_for_training = np.arange(len(y)) < len(parts[0].x)
    train, test = examples.select(is_for_training), examples.select(~is_for_training)
    _check_counts(train, labels, 2 if parts[1:] else 3, f"{source} to train on")
    if not parts[1:]:
        test, train = hold_out(train, _TEST_SHARE, at_least=1)
    _check_counts(test, labels, 1, f"{source} to test on")
    validation, train = hold_out(train, data.validation or _VALIDATION_SHARE, at_least=1)
    checksums = _checksums_on_disk(data) or {"data": storage.digest(whole.x, y)}
    if whole.columns and whole.x.ndim > 2:  # A list's own checksum says nothing of its images.
        checksums["images"] = storage.digest(whole.x)
    origin: dict[str, Any] = {
        "name": "custom",
        "copy": source,
        "same_as_paper": False,
        "sha256": checksums,
    }
    if task_names:
        origin["task_names"] = task_names
    names = tuple(map(str, labels))
    columns = whole.columns
    checks.note_task(train.x, labels[train.y], columns)
    naming = with_named_categories if columns and columns.categories else None
    return Dataset(train, validation, test, names, origin, tuple(labels.tolist()), columns, naming)


def load_outside(data: Config) -> Dataset:
    """Returns the checked data set of a `module:function`, with a checksum to know it by."""
    loader = plugins.imported("data.name", data.name)
    dataset = loader(data) if callable(loader) else None
    if not isinstance(dataset, Dataset):
        raise UserError(f"{data.name} must be a function from config.data to a pgma_tf.Dataset.")
    count, splits = len(dataset.class_names), {}
    limits.check_classes(count)
    for name in ("train", "validation", "test"):
        x, y = checks.as_inputs(getattr(dataset, name).x), np.asarray(getattr(dataset, name).y)
        if y.shape != (len(x),) or y.dtype.kind not in "iu" or set(y) != set(range(count)):
            raise UserError(
                f"The {name} labels of {data.name} must be one int for each example, with every "
                f"position in class_names (0 to {count - 1}) and no other."
            )
        splits[name] = Examples(x, y)
    checks.note_task(splits["train"].x, splits["train"].y, dataset.columns)
    checksum = storage.digest(*(array for part in splits.values() for array in (part.x, part.y)))
    origin = dataset.origin | {"sha256": {"data": checksum}}
    names = tuple(map(str, dataset.class_names))
    return dataclasses.replace(dataset, **splits, class_names=names, origin=origin)  # type: ignore[arg-type]


def with_named_categories(
    dataset: Dataset, tasks: Sequence[Examples], known: Columns | None
) -> Dataset:
    """Recodes a table's categories in place, given each task's training examples.

    `known` are the columns of a run that has begun, which keeps its lists.
    """
    assert dataset.columns is not None
    columns = known or categories.named(dataset.columns, None, [task.x for task in tasks])
    for part in (dataset.train, dataset.validation, dataset.test):
        categories.recode(part.x, dataset.columns, columns)
    return dataclasses.replace(dataset, columns=columns)


def checksums_without_reading(data: Config) -> dict[str, str] | None:
    """Returns the checksums of `data.path`, unless it is absent or may be a list of images."""
    with contextlib.suppress(UserError):  # It is no table, or reading it will name the fault.
        path = storage.user_path(data.path or "")
        if path.is_file() and readers.tabular.may_list_images(path, readers.Request.of(data)):
            return None
    return _checksums_on_disk(data)


def _checksums_on_disk(data: Config) -> dict[str, str] | None:
    """Returns checksums of `data.path` that moving it does not change, if it is there."""
    if not data.path or not (path := storage.user_path(data.path)).exists():
        return None
    if path.is_file():
        return {"data": files.sha256(path)}
    images = sorted(filter(readers.images.is_image, readers.images.files_in(path)))
    return {
        "data": storage.digest([(image.parent.name, files.sha256(image)) for image in images]),
        "folders": storage.digest([image.parent.relative_to(path).parts for image in images]),
    }


def _read_parts(data: Config) -> list[readers.Records]:
    path: Path = storage.user_path(data.path)
    request = dataclasses.replace(
        readers.Request.of(data), task_column=data.task_column, task_is_input=not data.task_column
    )
    parts = [readers.Records.join(readers.read_blocks(path, request))]  # With every category.
    if readers.has_test_part(path):
        shape = parts[0].x.shape[1:]
        request = dataclasses.replace(request, known_shape=shape, known_type=parts[0].x.dtype.name)
        parts.append(readers.read(path, dataclasses.replace(request, split="test")))
        if parts[1].x.shape[1:] != shape:
            raise UserError(
                f"{path} has training examples of shape {shape} and test examples of shape "
                f"{parts[1].x.shape[1:]}. Give them one shape."
            )
    return parts


def _given_tasks(parts: list[readers.Records], data: Config) -> tuple[np.ndarray | None, list[str]]:
    """Returns each example's task from 0, and the tasks' names, if the source gives them.

    Numbered tasks come in ascending order, and named ones as they first appear.
    """
    given = [part.tasks for part in parts if part.tasks is not None]
    is_optional = data.task_column in (None, SCHEMA["data.task_column"].default)
    if not given and is_optional:
        return None, []
    name = data.task_column
    if not given:
        raise UserError(f"{data.path or data.tfds} lacks '{name}' (config.data.task_column).")
    if len(given) < len(parts):
        raise UserError(f"{data.path} has a test part, so it needs {name}_train and {name}_test.")
    tasks = typed_labels(readers.Records(parts[0].x, np.concatenate(given))).tolist()
    order = sorted(set(tasks)) if isinstance(tasks[0], int) else list(dict.fromkeys(tasks))
    numbers = {task: number for number, task in enumerate(order)}
    return np.array([numbers[task] for task in tasks]), list(map(str, order))


def _check_counts(examples: Examples, labels: np.ndarray, needed: int, where: str) -> None:
    counts = np.bincount(examples.y, minlength=len(labels))
    if counts.min() < needed:
        raise UserError(
            f"The class {labels[counts.argmin()]!r} has {counts.min()} example(s) in {where}, and "
            f"an experiment needs {needed}. Add some, or drop the class."
        )
