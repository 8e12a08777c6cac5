"""The one rule for what a model keeps of a table: nothing that rests on a few rows.

Copies of a row count as one row. `mixture` applies the rule to each cluster, and the column scales
apply it to each task. docs/mixture.md says how far that goes.
"""

import hashlib
import warnings

import numpy as np

from pgma_tf.errors import UserError

FEWEST = 3  # Rows that a kept value must rest on.
TO_NAME = 5  # Rows that a category needs, copies included, for a model to name it.
TO_SHOW_SPARSITY = 10  # Rows.
_SPARSE = 0.8  # The share of a sparse column's cells that are equal.
_SAMPLE = 255  # Rows in which to look for a column's usual value.


def first_copies(x: np.ndarray) -> np.ndarray:
    """Returns, for each row, the position of the first row that equals it."""
    firsts: dict[bytes, int] = {}
    contents = (ascii(row).encode() if isinstance(row, str) else row.tobytes() for row in x)
    hashes = (hashlib.sha256(content).digest() for content in contents)
    return np.array([firsts.setdefault(each, place) for place, each in enumerate(hashes)])


def require_enough(contents: np.ndarray, way_out: str) -> None:
    """Refuses a first task whose rows could be read off its mean and scale, which a model keeps.

    `contents` is what `first_copies` gives for them.
    """
    if (count := len(np.unique(contents))) < FEWEST:
        raise UserError(
            f"The first task has only {count} sample(s) that differ, and a model would give them "
            f"back. Give at least {FEWEST}, or {way_out}."
        )


def common(column: np.ndarray) -> np.ndarray:
    """Returns the values that enough of a task's rows have for a model to show them."""
    values, counts = np.unique(column, return_counts=True)
    return values[counts >= TO_NAME]


def usual_values(rows: np.ndarray) -> np.ndarray:
    """Returns the value that nearly all cells of each sparse column have, and NaN for others."""
    sample = rows[np.random.default_rng(0).permutation(len(rows))[:_SAMPLE]]
    is_known = ~np.isnan(rows)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # For empty columns.
        median = np.median(sample, axis=0) if is_known.all() else np.nanmedian(sample, axis=0)
    is_sparse = (rows == median).sum(axis=0) >= _SPARSE * is_known.sum(axis=0)
    return np.where(is_sparse, median, np.nan)


def without_rare_cells(rows: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """Gives a sparse column its usual value throughout, if only a few of the rows differ there."""
    differs = (rows < usual) | (rows > usual)
    is_rare = differs & (differs.sum(axis=0) < FEWEST)
    return np.where(is_rare, usual, rows) if is_rare.any() else rows


def for_scales(rows: np.ndarray, is_first: bool) -> np.ndarray:
    """Returns a task's different rows, with no cell that a column's scale would give away.

    A column with too few cells becomes empty. The first task must give some scale, however few
    its rows, so a method that hides its rows also calls `require_enough`.
    """
    rows = rows[np.unique(first_copies(rows))].astype(np.result_type(rows, np.float32), copy=False)
    fewest = min(FEWEST, len(rows)) if is_first else FEWEST
    rows[:, (~np.isnan(rows)).sum(axis=0) < fewest] = np.nan
    return without_rare_cells(rows, usual_values(rows))
