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
from pgma_tf.data.classes import positions_of
from pgma_tf.data.dataset import Dataset, Examples
from pgma_tf.errors import UserError
from pgma_tf.own import checks, limits, readers, splitting
from pgma_tf.own.readers import categories
from pgma_tf.own.readers.labels import typed_labels
from pgma_tf.storage.columns import Columns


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
    whole = readers.Records.join(parts.values())
    checks.as_inputs(whole.x)
    labels, y = np.unique(typed_labels(whole), return_inverse=True)
    limits.check_classes(len(labels))
    names = tuple(map(str, labels))
    tasks, task_names = _given_tasks(parts, data)
    examples, start = {}, 0
    for name, part in parts.items():
        rows = slice(start, start + len(part.x))
        examples[name] = Examples(whole.x[rows], y[rows], tasks.get(name))
        start = rows.stop
    used = {position: labels[position] for position in positions_of(data.class_order, names)}
    train, validation, test = splitting.split(examples, data.validation, used, source)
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


def _read_parts(data: Config) -> dict[str, readers.Records]:
    path: Path = storage.user_path(data.path)
    request = dataclasses.replace(
        readers.Request.of(data), task_column=data.task_column, task_is_input=not data.task_column
    )
    train = readers.Records.join(readers.read_blocks(path, request))  # With every category.
    shape = train.x.shape[1:]
    request = dataclasses.replace(request, known_shape=shape, known_type=train.x.dtype.name)
    parts = {"train": train}
    for name in readers.held_out_parts(path):
        parts[name] = readers.read(path, dataclasses.replace(request, split=name))
        if parts[name].x.shape[1:] != shape:
            raise UserError(
                f"{path} has training examples of shape {shape} and {name} examples of shape "
                f"{parts[name].x.shape[1:]}. Give them one shape."
            )
    return parts


def _given_tasks(
    parts: dict[str, readers.Records], data: Config
) -> tuple[dict[str, np.ndarray], list[str]]:
    """Returns each example's task from 0 for the parts that give it, and the tasks' names.

    Numbered tasks come in ascending order, and named ones as they first appear.
    """
    given = {name: part.tasks for name, part in parts.items() if part.tasks is not None}
    column = data.task_column
    if not given and column in (None, SCHEMA["data.task_column"].default):
        return {}, []
    if not given:
        raise UserError(f"{data.path or data.tfds} lacks '{column}' (config.data.task_column).")
    if "train" not in given:
        raise UserError(
            f"{data.path} gives the tasks of held-out rows, so it needs {column}_train."
        )
    joined = np.concatenate(list(given.values()))
    tasks = typed_labels(readers.Records(parts["train"].x, joined)).tolist()
    order = sorted(set(tasks)) if isinstance(tasks[0], int) else list(dict.fromkeys(tasks))
    number_of = {task: number for number, task in enumerate(order)}
    numbers = np.array([number_of[task] for task in tasks])
    cuts = np.cumsum([len(part) for part in given.values()])[:-1]
    return dict(zip(given, np.split(numbers, cuts), strict=True)), list(map(str, order))
