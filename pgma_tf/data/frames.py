"""Turns DataFrames and `tf.data` data sets into arrays. pandas itself is never imported."""

from typing import Any

import numpy as np
import tensorflow as tf

from pgma_tf.data import limits
from pgma_tf.data.own.records import Columns
from pgma_tf.data.own.sheet import places_of
from pgma_tf.errors import UserError


def is_frame(x: Any) -> bool:
    """Tells whether `x` is a DataFrame."""
    return hasattr(x, "columns") and hasattr(x, "iloc")


def split_label(frame: Any, y: Any) -> tuple[Any, Any]:
    """Takes the label out of the inputs. `y` is the labels, their column's name, or None."""
    if y is None or isinstance(y, str):
        name = frame.columns[_position(list(frame.columns), y or "label")]
        return frame.drop(columns=name), frame[name]
    name = getattr(y, "name", None)
    is_own_column = isinstance(name, str) and name in frame.columns and frame[name].equals(y)
    return (frame.drop(columns=name) if is_own_column else frame), y


def from_frame(frame: Any, known: Columns | None) -> tuple[np.ndarray, Columns]:
    """Returns numbers or texts, from the columns that the model knows by name, or from all."""
    header = list(frame.columns)
    if known and not known.width:
        frame = frame.iloc[:, [_position(header, name) for name in known.names]]
    elif len(set(map(str, header))) < len(header):
        raise UserError("Some of the DataFrame's columns have the same name. Rename them.")
    limits.check_size("x", frame.shape)
    columns = Columns(tuple(map(str, frame.columns)))
    missing = frame.isna().to_numpy()
    if missing.any():
        row, column = np.argwhere(missing)[0]
        raise UserError(
            f"Column '{columns.names[column]}' has no value at index {frame.index[row]}. Fill it "
            "or drop the row."
        )
    try:
        return frame.to_numpy(np.float64), columns
    except (TypeError, ValueError) as error:
        cells = frame.to_numpy(object)
        is_text = [isinstance(cell, str) for cell in cells[0]]
        if not all(is_text):
            name = repr(columns.names[is_text.index(True)]) if any(is_text) else "one"
            raise UserError(
                f"The columns must be all numbers or all texts, but {name} differs. Drop it, or "
                "turn categories into columns of 0 and 1."
            ) from error
    return np.array([" ".join(map(str, row)) for row in cells], dtype=object), columns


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


def _position(header: list[Any], name: str) -> int:
    places = places_of(name, header)
    if len(places) != 1:
        raise UserError(f"The DataFrame needs one column named '{name}', and has {len(places)}.")
    return places[0]
