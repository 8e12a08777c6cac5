"""Turns what Python callers give into inputs and labels. pandas itself is never imported."""

import dataclasses
import math
from typing import Any

import numpy as np
import tensorflow as tf

from pgma_tf import console
from pgma_tf.data.dataset import Columns, Label
from pgma_tf.errors import UserError
from pgma_tf.own import limits
from pgma_tf.own.checks import as_inputs, as_labels
from pgma_tf.own.readers import kinds
from pgma_tf.own.readers.cells import Encoder, joined_text, spelt
from pgma_tf.own.readers.sheet import Header, sample_size

_BLOCK_CELLS = 2**19


def inputs_of(
    x: Any, known: Columns | None, shape: tuple[int, ...] | None, learns: bool = False
) -> tuple[np.ndarray, Columns | None]:
    """Returns the checked inputs in an array, a DataFrame or a data set, and a frame's columns.

    `known` and `shape` are what the model takes, if it has learned anything.
    """
    columns = None
    if is_frame(x):
        x, columns = from_frame(x, known, shape, learns)
    elif isinstance(x, tf.data.Dataset):
        x, _ = from_dataset(x, None if shape is None else len(shape))
    return as_inputs(x), columns


def task_of(
    x: Any, y: Any, known: Columns | None, shape: tuple[int, ...] | None, learns: bool = True
) -> tuple[np.ndarray, list[Label], Columns | None]:
    """Returns the checked inputs and labels of a task, and a frame's columns."""
    label = None
    if is_frame(x):
        header = list(x.columns)
        x, y = split_label(x, y if y is not None or not known or known.width else known.label)
        label = str(y.name) if len(header) > x.shape[1] else None
    elif isinstance(x, tf.data.Dataset) and y is None:
        x, y = from_dataset(x)
    if y is None:
        raise UserError("The labels are missing. Call learn(x, y).")
    inputs, columns = inputs_of(x, known, shape, learns)
    if not len(inputs):
        raise UserError("The task has no examples.")
    return inputs, as_labels(y, len(inputs)), columns and dataclasses.replace(columns, label=label)


def is_frame(x: Any) -> bool:
    """Tells whether `x` is a DataFrame."""
    return hasattr(x, "columns") and hasattr(x, "iloc")


def split_label(frame: Any, y: Any) -> tuple[Any, Any]:
    """Takes the label out of the inputs. `y` is the labels, their column's name, or None."""
    if y is None or isinstance(y, str):
        name = frame.columns[_position(Header(frame.columns), y or "label")]
        return frame.drop(columns=name), frame[name]
    name = getattr(y, "name", None)
    is_own_column = isinstance(name, str) and name in frame.columns and frame[name].equals(y)
    return (frame.drop(columns=name) if is_own_column else frame), y


def from_frame(
    frame: Any, known: Columns | None, shape: tuple[int, ...] | None = None, learns: bool = True
) -> tuple[np.ndarray, Columns]:
    """Returns a frame's inputs by the rules for a CSV file: the model's columns, or new ones."""
    names = [str(name) for name in frame.columns]
    limits.check_size("x", frame.shape)
    if known and not known.width:
        header = Header(names)
        inputs = [_position(header, name) for name in known.names]
    elif len(set(names)) < len(names):
        raise UserError("Some of the DataFrame's columns have the same name. Rename them.")
    else:
        inputs = list(range(len(names)))
    categories, is_text = known.categories if known else (), shape == ()
    if shape is None or not known:
        chosen, categorical = _choose_inputs(frame, names, inputs, shape, bool(known))
        if not known:
            inputs, is_text, held = chosen, categorical is None, set(categorical or ())
            categories = tuple((i, ()) for i, k in enumerate(inputs) if k in held)
        is_text = is_text or (shape is None and categorical is None)
    frame = frame.iloc[:, inputs]
    columns = Columns(tuple(names[k] for k in inputs), categories=categories)

    def fail(place: Any, problem: str) -> UserError:
        return UserError(f"At index {place} of the DataFrame, {problem}")

    if is_text:
        rows = zip(_cells(frame), frame.index, strict=True)
        return np.array([joined_text(row, place, fail) for row, place in rows], object), columns
    encoder = Encoder(columns, None, learns, fail)
    return _numbers(frame, encoder), encoder.columns


def _choose_inputs(
    frame: Any, names: list[str], inputs: list[int], shape: tuple[int, ...] | None, takes_all: bool
) -> tuple[list[int], list[int] | None]:
    def refuse(name: str, problem: str) -> UserError:
        return UserError(f"Column '{name}' {problem}. Leave it out with .drop(columns={name!r}).")

    if not inputs:
        raise UserError("The DataFrame needs at least one column of inputs beside the label's.")
    rows = _cells(frame.iloc[: sample_size(len(names) + 1)])
    samples, types = {k: [row[k] for row in rows] for k in inputs}, list(frame.dtypes)
    given = {k: kinds.CATEGORY for k in inputs if types[k].name == "category"}
    if shape is not None:  # The model was taught from arrays.
        kept = [k for k in inputs if names[k].lower() not in kinds.ROW_NAMES]
        return kept if len(inputs) != math.prod(shape) else inputs, [] if shape else None
    holds_strings = all(isinstance(value, str) for value in frame.iloc[:9, inputs[0]])
    is_alone = len(inputs) == 1 and not given
    if is_alone and holds_strings and kinds.kind_of(samples[inputs[0]]) == kinds.NUMBER:
        return inputs, None  # Only the frame's type says that "1984" is a text.
    chosen, categorical = kinds.choose_inputs(names, samples, given, refuse, takes_all)
    if unused := [names[k] for k in sorted(set(inputs).difference(chosen))]:
        console.say(f"Not using column(s) {', '.join(map(repr, unused[:8]))} of the DataFrame.")
    return chosen, categorical


def _numbers(frame: Any, encoder: Encoder) -> np.ndarray:
    """Takes numeric columns as they are, and spells the others for the encoder."""
    categorical = dict(encoder.columns.categories)
    is_plain = [t.kind in "buif" and k not in categorical for k, t in enumerate(frame.dtypes)]
    plain, others = np.flatnonzero(is_plain), np.flatnonzero(np.logical_not(is_plain))
    x, size = np.empty(frame.shape, np.float32), _BLOCK_CELLS // max(len(others), 1) + 1
    with np.errstate(over="ignore"):  # `as_inputs` refuses what has become infinite.
        x[:, plain] = frame.iloc[:, plain].to_numpy(np.float32, na_value=np.nan)
    for start in range(0, len(x) * bool(len(others)), size):
        block = frame.iloc[start : start + size, others]
        places = {int(k): j for j, k in enumerate(others)}
        x[start : start + size, others] = encoder.encode(_cells(block), block.index, places)
    encoder.finish()
    return x


def _cells(frame: Any) -> list[list[str]]:
    values = np.where(frame.isna().to_numpy(bool), None, frame.astype(object).to_numpy())
    return [[spelt(value) for value in row] for row in values]


def from_dataset(
    dataset: tf.data.Dataset, example_rank: int | None = None
) -> tuple[np.ndarray, np.ndarray | None]:
    """Returns the inputs and labels of a finite data set of (x, y) or of x, batched or not."""
    spec = dataset.element_spec
    parts = spec if isinstance(spec, tuple) else (spec,)
    if len(parts) > 2 or not all(isinstance(part, tf.TensorSpec) for part in parts):
        raise UserError("A data set must yield (x, y) tensors. With TFDS, use as_supervised=True.")
    if dataset.cardinality() == tf.data.INFINITE_CARDINALITY:
        raise UserError("The data set never ends. Leave out .repeat(): learn makes its own epochs.")
    is_single = parts[-1].shape.rank == (0 if len(parts) == 2 else example_rank)
    batches, rows = [], 0
    try:
        for batch in (dataset.batch(1024) if is_single else dataset).as_numpy_iterator():
            batches.append(batch if isinstance(batch, tuple) else (batch,))
            x = batches[-1][0]
            rows += len(x)
            limits.check_size("The data set", (rows, *x.shape[1:]), x.itemsize)
        if not batches:
            raise UserError("The data set is empty.")
        x, *y = (_decoded(np.concatenate(column)) for column in zip(*batches, strict=True))
    except UserError:
        raise
    except (tf.errors.InvalidArgumentError, TypeError, ValueError) as error:
        raise UserError(
            f"The data set's examples must have one shape, and one label each: {error}"
        ) from error
    return x, y[0] if y else None


def _decoded(array: np.ndarray) -> np.ndarray:
    if array.dtype != object:
        return array
    return np.array([item.decode() for item in array.ravel()], object).reshape(array.shape)


def _position(header: Header, name: str) -> int:
    places = header.places_of(name)
    if len(places) != 1:
        raise UserError(f"The DataFrame needs one column named '{name}', and has {len(places)}.")
    return places[0]
