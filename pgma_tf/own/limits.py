"""The most data that one task may bring. Past these, input is refused before it is loaded."""

import math
from collections.abc import Sequence

from pgma_tf.errors import UserError
from pgma_tf.storage.columns import MOST_CATEGORIES

ROWS = 20_000_000
COLUMNS = 200_000  # Values in one example that is not an image.
CLASSES = 5_000
IMAGE_PIXELS = 150_000_000
BYTES = 16 * 2**30  # Of one task's inputs in memory.


def check_size(where: object, shape: Sequence[int], itemsize: int = 4) -> None:
    """Refuses inputs of `shape`, with one example a row, if they pass a limit."""
    rows, width = shape[0] if shape else 1, math.prod(shape[1:])
    if rows > ROWS:
        raise UserError(f"{where} has {rows:,} rows; the limit is {ROWS:,}. Split it.")
    if len(shape) == 2 and width > COLUMNS:
        raise UserError(f"{where} has {width:,} columns; the limit is {COLUMNS:,}. Drop some.")
    if len(shape) > 2 and shape[1] * shape[2] > IMAGE_PIXELS:
        raise too_many_pixels(where)
    if (size := rows * width * itemsize) > BYTES:
        raise UserError(
            f"{where} would take {size / 2**30:,.0f} GiB in memory; the limit is "
            f"{BYTES // 2**30} GiB. Split it, or drop some columns."
        )


def check_classes(count: int) -> None:
    """Refuses too many classes."""
    if count > CLASSES:
        raise UserError(
            f"The labels make {count:,} classes; the limit is {CLASSES:,}. Check that they are "
            "classes, and not measurements or identifiers."
        )


def check_categories(column: str, count: int) -> None:
    """Refuses too many categories."""
    if count > MOST_CATEGORIES:
        raise UserError(
            f"Column '{column}' has over {MOST_CATEGORIES:,} categories, the limit. Group the rare "
            "ones, or leave it out with --ignore."
        )


def too_many_pixels(where: object) -> UserError:
    """Returns the error for an image that is too large."""
    return UserError(f"{where} has over {IMAGE_PIXELS:,} pixels an image, the limit. Shrink it.")
