"""Teaches the core model from whatever users give, with labels in place of class positions."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from pgma_tf.core import Model
from pgma_tf.data.dataset import Examples, Label
from pgma_tf.errors import UserError
from pgma_tf.own import checks, frames
from pgma_tf.own.readers import Records
from pgma_tf.storage.columns import Columns
from pgma_tf.training.driver import Driver
from pgma_tf.training.loop import OnProgress


def learn(
    model: Model,
    task: Records,
    validation: tuple[Any, Any] | None = None,
    on_progress: OnProgress | None = None,
    driver: Driver | None = None,
) -> None:
    """Learns one task, whose labels may be new. If that fails, the model is as it was."""
    checks.note_task(task.x, task.y, task.columns or model.columns)
    if model.tasks_learned and model.method.learns_all_tasks_at_once:
        raise UserError(f"'{model.config.method}' takes all of its data in one learn call.")
    with model.all_or_nothing():
        model.columns = _columns_after(model, task.columns)
        if model.features is None:
            model.fit_features(Examples(task.x, task.y))
        model.add_classes(_new_among(task.y, model.labels))
        held_out = None
        if validation and model.method.tunes_on_validation:
            held_out = _by_position(frames.task_of(model, *validation, learns=False), model.labels)
        model.learn(_by_position(task, model.labels), held_out, on_progress, driver)


def logits(model: Model, x: np.ndarray) -> np.ndarray:
    """Returns the logits of inputs as `readers` gives them, in the order of the sorted labels."""
    return model.logits(checks.as_inputs(x))[:, np.argsort(model.labels)]


def _columns_after(model: Model, found: Columns | None) -> Columns | None:
    """Keeps the first task's columns, and every task's categories."""
    known = model.columns
    if known and found:
        return dataclasses.replace(found, names=known.names, label=known.label, width=known.width)
    return known or (found if model.features is None else None)


def _new_among(labels: np.ndarray, known: Sequence[Label]) -> list[Label]:
    if known and type(labels[0]) is not type(known[0]):
        raise UserError(
            f"The label {labels[0]!r} is not of the type of earlier ones, such as {known[0]!r}. "
            "Labels must be all ints or all strings."
        )
    return sorted(set(labels) - set(known))


def _by_position(task: Records, known: Sequence[Label]) -> Examples:
    positions = {label: position for position, label in enumerate(known)}
    if others := set(task.y) - positions.keys():
        raise UserError(f"The label {others.pop()!r} is in no task so far. Leave its examples out.")
    return Examples(task.x, np.array([positions[label] for label in task.y]))
