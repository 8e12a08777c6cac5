"""Divides a data set into the paper's disjoint or shuffled tasks (section 3), or its own."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np

from pgma_tf import console
from pgma_tf.config import Config, replaced
from pgma_tf.config.schema import SCHEMA
from pgma_tf.data.dataset import Dataset, Examples
from pgma_tf.errors import UserError


@dataclasses.dataclass(frozen=True)
class Task:
    """One task's classes and examples."""

    classes: tuple[int, ...]
    train: Examples
    validation: Examples
    test: Examples


def task_classes(
    num_classes: int, data: Config, labels: Sequence[object] = (), seed: int = 0
) -> list[tuple[int, ...]]:
    """Returns the classes of each task.

    Unless the sizes are given, earlier tasks take the remainder: 14 in 3 is 5, 5, 4.
    `data.class_order` holds positions or, where it cannot, the data set's own `labels`.
    """
    order = data.class_order or tuple(range(num_classes))
    if data.order_seed is not None:
        order_seed = seed if data.order_seed == "seed" else data.order_seed
        # NumPy promises that this older generator draws the same in every version.
        order = tuple(np.random.RandomState(order_seed % 2**32).permutation(order).tolist())
    if set(order) != set(range(num_classes)) and set(order) == set(labels):
        order = tuple(labels.index(label) for label in order)
    if sorted(order) != list(range(num_classes)):
        raise UserError(
            f"config.data.class_order is {order}. It must hold each class from 0 to "
            f"{num_classes - 1} once."
        )
    if data.scenario == "shuffled":
        return [order] * data.num_tasks
    if data.num_tasks > num_classes:
        raise UserError(
            f"{num_classes} classes cannot make {data.num_tasks} disjoint tasks. Set "
            f"config.data.num_tasks from 1 to {num_classes}."
        )
    if data.classes_per_task and sum(data.classes_per_task) != num_classes:
        raise UserError(
            f"config.data.classes_per_task adds up to {sum(data.classes_per_task)}, but the data "
            f"has {num_classes} classes."
        )
    cuts = np.cumsum(data.classes_per_task)[:-1] if data.classes_per_task else data.num_tasks
    return [tuple(part.tolist()) for part in np.array_split(np.array(order), cuts)]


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
        "scenario": data.scenario == "shuffled",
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
    splits = (dataset.train, dataset.validation, dataset.test)
    if data.scenario == "given":
        return [_given_task(splits, *pair) for pair in enumerate(dataset.origin["task_names"])]
    tasks = []
    divided = task_classes(len(dataset.class_names), data, dataset.labels, seed)
    for index, classes in enumerate(divided):
        if data.scenario == "shuffled":
            parts = [_shuffle_pixels(split, index) for split in splits]
        else:
            parts = [_of_classes(split, classes) for split in splits]
        tasks.append(Task(classes, *parts))
    return tasks


def _given_task(splits: Sequence[Examples], index: int, name: str) -> Task:
    parts = [split.select(np.asarray(split.task) == index) for split in splits]
    if not all(len(part.y) for part in parts):
        raise UserError(
            f"The task '{name}' has too few examples to train, validate and test on. "
            "Add some, or merge it with another task."
        )
    classes = np.unique(Examples.join(parts).y)
    return Task(tuple(classes.tolist()), *parts)


def _of_classes(examples: Examples, classes: Sequence[int]) -> Examples:
    return examples.select(np.isin(examples.y, classes))


def _shuffle_pixels(examples: Examples, task_index: int) -> Examples:
    """Applies a task's own fixed permutation. The first task keeps the original images."""
    x = examples.x
    if x.dtype == object:
        raise UserError("Texts have no pixels to shuffle. Use config.data.scenario=disjoint.")
    if task_index == 0:
        return examples
    pixels = x.reshape(len(x), math.prod(x.shape[1:3]), -1)  # A pixel's channels stay together.
    order = np.random.default_rng(task_index).permutation(pixels.shape[1])
    return Examples(pixels.take(order, axis=1).reshape(x.shape), examples.y)
