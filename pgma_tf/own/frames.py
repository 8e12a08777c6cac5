"""Turns what Python callers give into inputs and labels. pandas itself is never imported."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from pgma_tf import console
from pgma_tf.data.dataset import Columns, Label
from pgma_tf.errors import UserError
from pgma_tf.own import limits, tf_datasets
from pgma_tf.own.checks import as_inputs, as_labels
from pgma_tf.own.readers import kinds
from pgma_tf.own.readers.cells import Encoder, joined_text, spelt
from pgma_tf.own.readers.labels import Twins
from pgma_tf.own.readers.sheet import Header, listed, sample_size

_IT = "The DataFrame"
_BLOCK_CELLS = 2**19


def inputs_of(x: Any, known: Columns | None, shape: tuple[int, ...] | None) -> np.ndarray:
    """Returns the checked inputs in an array, a DataFrame or a data set.

    `known` and `shape` are what the model takes.
    """
    if is_frame(x):
        x, _ = _from_frame(x, known, shape, learns=False)
    elif isinstance(x, tf.data.Dataset):
        x, _ = tf_datasets.from_dataset(x, None if shape is None else len(shape))
    return as_inputs(x)


def task_of(
    x: Any,
    y: Any,
    known: Columns | None,
    shape: tuple[int, ...] | None,
    classes: Sequence[Label],
    learns: bool = True,
) -> tuple[np.ndarray, list[Label], Columns | None]:
    """Returns the checked inputs and labels of a task, and a frame's columns."""
    columns = None
    if is_frame(x):
        frame, y = _split_label(x, y if y is not None or not known or known.width else known.label)
        label = str(y.name) if frame.shape[1] < x.shape[1] else None
        x, columns = _from_frame(frame, known, shape, learns)
        columns = dataclasses.replace(columns, label=label)
        if not known and shape is None and len(x):
            _refuse_twins(frame, columns, as_labels(y, len(x)))
    elif isinstance(x, tf.data.Dataset):
        x, y = tf_datasets.labelled(x, classes) if y is None else (inputs_of(x, None, shape), y)
    if y is None:
        raise UserError("The labels are missing. Call learn(x, y).")
    if not len(inputs := as_inputs(x)):
        raise UserError("The task has no examples.")
    return inputs, as_labels(y, len(inputs)), columns


def is_frame(x: Any) -> bool:
    """Tells whether `x` is a DataFrame."""
    return hasattr(x, "columns") and hasattr(x, "iloc")


def _split_label(frame: Any, y: Any) -> tuple[Any, Any]:
    """Takes the label out of the inputs. `y` is the labels, their column's name, or None."""
    if y is None or isinstance(y, str):
        y = frame.iloc[:, Header(frame.columns, _IT).find([y or "label"])[0]]
        return frame.drop(columns=y.name), y
    name = getattr(y, "name", None)
    is_own_column = isinstance(name, str) and name in frame.columns and frame[name].equals(y)
    return (frame.drop(columns=name) if is_own_column else frame), y


def _from_frame(
    frame: Any, known: Columns | None, shape: tuple[int, ...] | None, learns: bool
) -> tuple[np.ndarray, Columns]:
    """Returns a frame's inputs by the rules for a CSV file: the model's columns, or new ones."""
    limits.check_size("x", frame.shape, itemsize=8)
    if known and not known.width:
        frame = frame.iloc[:, Header(frame.columns, _IT).find(known.names)]
    names = [str(name) for name in frame.columns]
    if not names or len(set(names)) < len(names):
        raise UserError("The DataFrame needs columns of inputs, each with a name of its own.")
    given = [k for k, dtype in enumerate(frame.dtypes) if dtype.name == "category"]
    inputs, coded = list(range(len(names))), None if shape == () else given
    if shape is None or not known:
        samples = _cells(frame.iloc[: sample_size(len(names) + 1)], inputs)
        inputs, coded = kinds.choose_inputs(names, samples, given, shape, bool(known), _refuse)
        is_alone = len(names) == 1 and coded == [] and shape is None
        if is_alone and all(isinstance(value, str) for value in frame.iloc[:9, 0]):
            coded = None  # Only the frame's type says that "1984" is a text.
        if unused := [names[k] for k in sorted(samples.keys() - set(inputs))]:
            console.say(f"Not using column(s) {listed(unused)} of the DataFrame.")
    frame, is_open = frame.iloc[:, inputs], coded is not None and shape is None
    columns = known or Columns((), empty=tuple(range(len(inputs) * is_open)))
    columns = dataclasses.replace(columns, names=tuple(names[k] for k in inputs))
    if coded is None:
        rows = zip(frame.index, *_cells(frame, range(len(inputs))).values(), strict=True)
        return np.array([joined_text(row, place, _fail) for place, *row in rows], object), columns
    encoder = Encoder(columns, coded, learns, _fail)
    x = _numbers(frame, encoder)
    return x, encoder.columns.filled_by(x)


def _refuse_twins(frame: Any, columns: Columns, labels: list[Label]) -> None:
    frame = frame.loc[:, frame.columns.map(str).isin(columns.names)]
    twins = Twins(range(frame.shape[1]))
    twins.add(lambda k: frame.iloc[:, k].to_numpy(object, na_value=None), labels)
    chosen = [k for k, dtype in enumerate(frame.dtypes) if dtype.name == "category"]
    twins.check(columns.names, columns.label or "label", chosen, _refuse)


def _refuse(name: str, problem: str) -> UserError:
    return UserError(f"Column '{name}' {problem}. Leave it out with .drop(columns={name!r}).")


def _fail(place: Any, problem: str) -> UserError:
    return UserError(f"At index {place} of the DataFrame, {problem}")


def _numbers(frame: Any, encoder: Encoder) -> np.ndarray:
    """Takes numeric columns as they are, and spells the others for the encoder."""
    categorical = dict(encoder.columns.categories)
    is_plain = [t.kind in "buif" and k not in categorical for k, t in enumerate(frame.dtypes)]
    plain, others = np.flatnonzero(is_plain), np.flatnonzero(np.logical_not(is_plain)).tolist()
    x, size = np.empty(frame.shape), _BLOCK_CELLS // max(len(others), 1) + 1
    x[:, plain] = frame.iloc[:, plain].to_numpy(np.float64, na_value=np.nan)
    for start in range(0, len(x) * bool(others), size):
        block = frame.iloc[start : start + size]
        x[start : start + size, others] = encoder.encode(_cells(block, others), block.index)
    encoder.finish()
    return x


def _cells(frame: Any, columns: Sequence[int]) -> dict[int, Sequence[str]]:
    frame = frame.iloc[:, list(columns)]
    values: Any = np.where(frame.isna().to_numpy(bool), None, frame.astype(object).to_numpy())
    return {k: list(map(spelt, column)) for k, column in zip(columns, values.T, strict=True)}
