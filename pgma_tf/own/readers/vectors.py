"""Spreads a column of vectors, from a DataFrame or a Parquet file, over columns of numbers."""

import collections
import contextlib
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pgma_tf.errors import UserError

_PART = re.compile(r"(.*)\[\d+ of \d+\]", re.DOTALL)


def part_names(name: object, length: int) -> list[str]:
    """Returns a name for each number. It has the length, so that no other vector matches it."""
    return [f"{name}[{i + 1} of {length}]" for i in range(length)]


def whole_name(name: str) -> str | None:
    """Returns the name of the vector that a column is a part of, if it is."""
    match = _PART.fullmatch(name)
    return match[1] if match else None


def length_of(cells: Sequence[Any]) -> int:
    """Returns the length that most of a column's values have as vectors, or 0 if there is none."""
    vectors = (_as_vector(cell) for cell in cells if cell is not None)
    lengths = collections.Counter(0 if vector is None else len(vector) for vector in vectors)
    return next((length for length, count in lengths.items() if 2 * count > lengths.total()), 0)


def stacked(
    name: object,
    cells: Sequence[Any],
    length: int,
    places: Sequence[Any],
    fail: Callable[[Any, str], UserError] | None,
) -> np.ndarray:
    """Returns a row for each cell. It is NaN for None and, with no `fail`, for a faulty cell."""
    rows = np.full((len(cells), length), np.nan)
    for i, cell in enumerate(cells):
        if (vector := _as_vector(cell)) is not None and len(vector) == length:
            rows[i] = vector
        elif fail and cell is not None:
            raise fail(
                places[i],
                f"column '{name}' is no vector of {length} numbers, as it is in other rows. Give "
                "all of them one length, or leave the column out.",
            )
    return rows


def _as_vector(cell: Any) -> np.ndarray | None:
    if isinstance(cell, list | tuple) or hasattr(cell, "ndim"):
        with contextlib.suppress(ValueError):  # For lists of unequal lists.
            array = np.asarray(cell)
            if array.ndim == 1 and array.dtype.kind in "buif":
                return array
    return None
