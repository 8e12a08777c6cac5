"""Divides a data set into the paper's disjoint or shuffled tasks (section 3), or others."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from pgma_tf import console
from pgma_tf.config import Config, replaced
from pgma_tf.config.schema import SCHEMA
from pgma_tf.data.catalog import CATALOG
from pgma_tf.data.classes import positions_of
from pgma_tf.data.dataset import Dataset, Examples
from pgma_tf.data.domains import DOMAINS
from pgma_tf.errors import UserError


@dataclasses.dataclass(frozen=True)
class Task:
    """One task's classes and examples."""

    classes: tuple[int, ...]
    train: Examples
    validation: Examples
    test: Examples


def task_classes(
    num_classes: int, data: Config, order: Sequence[int] = (), seed: int = 0
) -> list[tuple[int, ...]]:
    """Returns the classes of each task. `order` is a loaded data set's `class_order`."""
    if not order:
        names = CATALOG[data.name][0].class_names if data.name in CATALOG else ()
        order = positions_of(data.class_order, names or list(map(str, range(num_classes))))
    if data.order_seed is not None:
        order_seed = seed if data.order_seed == "seed" else data.order_seed
        # NumPy promises that this older generator draws the same in every version.
        order = np.random.RandomState(order_seed % 2**32).permutation(order).tolist()
    if data.scenario in DOMAINS:
        return [tuple(order)] * data.num_tasks
    cuts = np.cumsum(task_sizes(len(order), data))[:-1]
    return [tuple(part.tolist()) for part in np.split(np.array(order), cuts)]


def task_sizes(num_classes: int, data: Config) -> list[int]:
    """Returns each disjoint task's number of classes.

    Unless the sizes are given, earlier tasks take the remainder: 14 in 3 is 5, 5, 4.
    """
    if data.num_tasks > num_classes:
        raise UserError(
            f"{num_classes} classes cannot make {data.num_tasks} disjoint tasks. Set "
            f"config.data.num_tasks from 1 to {num_classes}."
        )
    if data.classes_per_task and sum(data.classes_per_task) != num_classes:
        source = "config.data.class_order" if data.class_order else "the data"
        raise UserError(
            f"config.data.classes_per_task adds up to {sum(data.classes_per_task)}, but {source} "
            f"has {num_classes} classes."
        )
    size, remainder = divmod(num_classes, data.num_tasks)
    return list(data.classes_per_task) or [size + (k < remainder) for k in range(data.num_tasks)]


def with_given_tasks(config: Config, dataset: Dataset, has_own_count: bool) -> Config:
    """Returns a resolved config with the data's own tasks, if it has any.

    `has_own_count` says that the user has set `data.num_tasks`, even if to its default.
    """
    data, names = config.data, dataset.origin.get("task_names")
    if not names:
        if data.scenario == "given":
            raise UserError("config.data.scenario=given needs data with a 'task' array or column.")
        return config
    has_own_count |= data.num_tasks != SCHEMA["data.num_tasks"].default
    contradicts = {
        "class_order": bool(data.class_order),
        "classes_per_task": bool(data.classes_per_task),
        "order_seed": data.order_seed is not None,
        "scenario": data.scenario in DOMAINS,
        "shots": bool(data.shots),
        "num_tasks": has_own_count and data.num_tasks != len(names),
    }
    for key, does in contradicts.items():
        if does:
            raise UserError(
                f"The data gives its own {len(names)} tasks. Leave out config.data.{key}, or give "
                f"--ignore={data.task_column}."
            )
    console.say(f"Using the data's own {len(names)} tasks, in this order: {', '.join(names)}.")
    return replaced(config, {"data.scenario": "given", "data.num_tasks": len(names)})


def make_tasks(dataset: Dataset, data: Config, seed: int = 0) -> list[Task]:
    """Returns the tasks in the order in which they are learned. Labels keep their values."""
    if data.scenario == "given":
        return _given_tasks(dataset)
    splits = (dataset.train, dataset.validation, dataset.test)
    tasks = []
    divided = task_classes(len(dataset.class_names), data, dataset.class_order, seed)
    for index, classes in enumerate(divided):
        if change := DOMAINS.get(data.scenario):
            parts = [Examples(change(split.x, index, data), split.y) for split in splits]
        else:
            parts = [split.of_classes(classes) for split in splits]
        if data.shots and index:
            parts[0] = _shots_of(parts[0], data.shots, dataset.class_names)
        _require_examples(str(index + 1), parts)
        tasks.append(Task(classes, *parts))
    return tasks


def _shots_of(examples: Examples, shots: int, names: Sequence[str]) -> Examples:
    """Returns so many examples of each class. They are the same for every seed and class order."""
    chosen = []
    for position in np.unique(examples.y):
        rows = np.flatnonzero(examples.y == position)
        if len(rows) < shots:
            raise UserError(
                f"config.data.shots is {shots}, but the class '{names[position]}' has only "
                f"{len(rows)} example(s) to train on."
            )
        chosen.append(np.random.default_rng(0).permutation(rows)[:shots])
    return examples.select(np.sort(np.concatenate(chosen)))


def _given_tasks(dataset: Dataset) -> list[Task]:
    """Held-out rows without a task go by their class, but shared classes share the whole test set.

    Some methods tune on validation data, so a task never gets that of a class yet to come.
    """
    names = dataset.origin["task_names"]
    trains = [_part_of_task(dataset.train, index, ()) for index in range(len(names))]
    taught = [np.unique(train.y).tolist() for train in trains]
    shares_classes = sum(map(len, taught)) > len(dataset.class_names)
    has_one_test_set = shares_classes and dataset.test.task is None
    if has_one_test_set:
        console.say("The tasks share classes, so each is scored on the whole test set.")
    tasks = []
    for index, name in enumerate(names):
        validation = _part_of_task(dataset.validation, index, taught[index])
        test = dataset.test
        if not has_one_test_set:
            test = _part_of_task(test, index, taught[index])
        parts = [trains[index], validation, test]
        _require_examples(name, parts)
        classes = np.unique(np.concatenate([part.y for part in parts]))
        tasks.append(Task(tuple(classes.tolist()), *parts))
    return tasks


def _part_of_task(split: Examples, index: int, classes: Sequence[int]) -> Examples:
    return split.of_classes(classes) if split.task is None else split.select(split.task == index)


def _require_examples(name: str, parts: Sequence[Examples]) -> None:
    for purpose, part in zip(("train", "validate", "test"), parts, strict=True):
        if not len(part.y):
            raise UserError(
                f"The task '{name}' has too few examples: there are none to {purpose} on. "
                "Add some, or merge it with another task."
            )
