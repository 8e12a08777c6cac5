"""Decides which categories a model names, so that its lists give no row away.

A task adds its common values to a column's list, in sorted order. The first rare value closes that
list for good, and the model knows every value outside it by a hash. So no value ever changes its
meaning, and nothing records which rare ones have occurred.
"""

import dataclasses
from collections.abc import Sequence

import numpy as np

from pgma_tf import console
from pgma_tf.data import few_rows
from pgma_tf.own.readers.cells import code_of
from pgma_tf.own.readers.labels import lookalikes
from pgma_tf.storage.columns import Columns


def named(found: Columns, known: Columns | None, tasks: Sequence[np.ndarray]) -> Columns:
    """Returns the columns as a model may store them.

    Args:
        found: The columns as they were read, with every value.
        known: The model's columns so far.
        tasks: The inputs of each new task, with positions in the lists of `found`.
    """
    lists = dict(known.categories if known else ())
    hashed = set(found.hashed)
    _note(found, [found.names[k] for k, _ in found.categories if k not in lists])
    for k, values in found.categories:
        lists.setdefault(k, ())
        if k not in hashed:
            places = {place for x in tasks for place in few_rows.common(x[:, k])}
            new = {value for place, value in enumerate(values) if place in places}
            lists[k] += tuple(sorted(new.difference(lists[k])))
        if len(lists[k]) < len(values):
            hashed.add(k)
    return dataclasses.replace(
        found, categories=tuple(sorted(lists.items())), hashed=tuple(sorted(hashed))
    )


def recode(x: np.ndarray, found: Columns, stored: Columns) -> None:
    """Changes inputs in place, from positions in the lists of `found` to what a model takes."""
    lists = dict(stored.categories)
    for k, values in found.categories:
        positions = {value: place for place, value in enumerate(lists.get(k, ()))}
        codes = np.array([code_of(value, positions, k in stored.hashed) for value in values])
        is_filled = ~np.isnan(x[:, k])
        x[is_filled, k] = codes[x[is_filled, k].astype(int)]


def settle(x: np.ndarray, found: Columns, known: Columns | None) -> Columns:
    """Recodes one task's inputs in place, and returns the columns that the model then has."""
    stored = named(found, known, [x])
    recode(x, found, stored)
    return stored


def _note(found: Columns, new_columns: list[str]) -> None:
    if new_columns:
        plural = "s" * (len(new_columns) > 1)
        console.say(
            f"Reading column{plural} {', '.join(map(repr, new_columns))} as categories. The model "
            f"names only values that at least {few_rows.TO_NAME} rows of a task have."
        )
    for _, values in found.categories:
        for a, b in lookalikes(values):
            console.say(f"Note that {a!r} and {b!r} are two categories.")
