"""Checks the arrays that a caller hands to the learner."""

import collections
import os
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pgma_tf import console
from pgma_tf.data.dataset import Label, composed, count_incomplete
from pgma_tf.errors import UserError
from pgma_tf.own import limits
from pgma_tf.storage.columns import Columns

MISSING = ("", "nan", "na", "n/a", "<na>", "null", "none", "?", "-", "\u2013", "\u2014", "#n/a")
_FEW_EXAMPLES = 10
_LARGEST = np.finfo(np.float32).max


def plain(x: Any) -> Any:
    """Returns a sparse matrix as an array, and an array of objects with NaN for pandas' NA."""
    if _is_sparse(x):
        limits.check_size("x, as a dense array,", x.shape, x.dtype.itemsize)
        return x.toarray()
    if isinstance(x, np.ndarray) and x.dtype == object:
        is_missing = np.vectorize(lambda value: type(value).__name__ == "NAType", otypes=[bool])
        return np.where(is_missing(x), np.nan, x)
    return x


def _is_sparse(x: Any) -> bool:
    return hasattr(x, "toarray")  # Importing SciPy would slow every command's start.


def as_inputs(x: ArrayLike, first_row: int = 0) -> np.ndarray:
    """Returns `x` as numbers with one example a row, or as an object array of texts.

    In a table, which has two axes, NaN marks a missing value.
    `first_row` is where `x` starts in a longer array, for messages.
    """
    if isinstance(x, str):
        raise UserError("x is one text. Give a list of texts: [text].")
    if _is_sparse(x):
        x = plain(x)
    try:
        has_texts = isinstance(x, list | tuple) and any(isinstance(item, str) for item in x)
        array = np.asarray(x, dtype=object if has_texts else None)
        if array.ndim == 1 and array.dtype == object and len(array) and np.ndim(array[0]):
            array = np.stack(list(array))  # A column of vectors, as pandas holds it.
        if array.ndim == 1 and array.dtype.kind in "OUT":
            return _as_texts(array)
        if array.dtype.kind == "c":
            raise TypeError("they are complex")
        if array.dtype.kind not in "buif":
            array = plain(array).astype(np.float64)
    except UserError:
        raise
    except (TypeError, ValueError) as error:
        raise UserError(f"x must be numbers of one shape, or texts: {error}") from error
    if array.ndim < 2 or 0 in array.shape[1:]:
        raise UserError(
            f"x has shape {array.shape}, but needs one example a row. For one example use "
            "x[None]; for one feature use x[:, None]."
        )
    limits.check_size("x", array.shape, array.itemsize)
    if array.dtype.kind == "f":
        within = tuple(range(1, array.ndim))
        high, low = (np.fmax, np.fmin) if array.ndim == 2 else (np.maximum, np.minimum)
        size = np.maximum(high.reduce(array, within), -low.reduce(array, within))
        if (invalid := size > _LARGEST if array.ndim == 2 else ~(size <= _LARGEST)).any():
            what = "an infinity" if array.ndim == 2 else "a NaN or an infinity"
            raise UserError(f"x[{first_row + invalid.argmax()}] holds {what}. Fill or drop it.")
    return array


def _as_texts(array: np.ndarray) -> np.ndarray:
    texts = array.astype(object)
    for row, text in enumerate(texts):
        if isinstance(text, os.PathLike):
            text = os.fspath(text)
        if not isinstance(text, str):
            raise UserError(f"x[{row}] is {text!r}, among texts. Fill or drop it.")
        texts[row] = text
    return composed(texts)


def as_labels(y: ArrayLike, count: int | None = None, first_row: int = 0) -> list[Label]:
    """Returns `y` as Python ints or as strings; `count` is the number of examples.

    Booleans and whole floats become ints.
    """
    array = np.asarray(y, dtype=object)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1 or count not in (None, len(array)):
        raise UserError(f"y has shape {array.shape}, but needs one label for each example.")
    labels = [label.item() if isinstance(label, np.generic) else label for label in array]
    for row, label in enumerate(labels):
        if type(label) is bool or (type(label) is float and abs(label) < 2**53 and label % 1 == 0):
            label = labels[row] = int(label)
        if type(label) not in (int, str) or type(label) is not type(labels[0]):
            raise UserError(
                f"y[{first_row + row}] is {label!r}. Labels must be all ints or all strings."
            )
    return labels


class MissingCells:
    """Counts a table's rows that have a missing value, and the columns in which they have it."""

    def __init__(self) -> None:
        """Starts with none."""
        self._rows = 0
        self._by_column: collections.Counter[int] = collections.Counter()

    def add(self, x: np.ndarray) -> "MissingCells":
        """Counts some more rows."""
        if rows := count_incomplete(x):
            self._rows += rows
            self._by_column.update(dict(enumerate(np.isnan(x).sum(axis=0).tolist())))
        return self

    def note(self, columns: Columns | None) -> None:
        """Says what was counted, if anything."""
        if not self._rows:
            return
        places = [
            f"{repr(columns.names[k]) if columns else f'x[:, {k}]'} ({count:,})"
            for k, count in (+self._by_column).most_common()
        ]
        console.say(
            f"{self._rows:,} row(s) have a missing cell or an unknown category, in "
            f"{first_few(places)}. A missing number counts as the first task's mean, and such a "
            "category as none."
        )


def first_few(words: list[str], count: int = 10) -> str:
    """Returns the start of a list, for a message."""
    return ", ".join(words[:count]) + (", ..." if len(words) > count else "")


def note_task(x: np.ndarray, labels: np.ndarray, columns: Columns | None) -> None:
    """Says what a user should know of a task."""
    MissingCells().add(x).note(columns)
    counts = collections.Counter(labels.tolist())
    if rare := [label for label, count in counts.items() if count < _FEW_EXAMPLES]:
        names = first_few([repr(label) for label in rare])
        console.say(f"Under {_FEW_EXAMPLES} examples teach a class poorly: {names}.")
    for label in counts:
        if str(label).lower() in MISSING:
            console.say(f"Note that {label!r} is a class. If such rows have no label, drop them.")
