"""Data in memory."""

import dataclasses
import hashlib
from typing import Any

import numpy as np

from pgma_tf.data.checks import Label
from pgma_tf.data.own import Columns


@dataclasses.dataclass(frozen=True)
class Examples:
    """Inputs and their labels. Texts are an object array of strings."""

    x: np.ndarray
    y: np.ndarray

    def select(self, rows: np.ndarray) -> "Examples":
        """Returns some rows, by number or by mask."""
        return Examples(self.x[rows], self.y[rows])

    @staticmethod
    def join(parts: list["Examples"]) -> "Examples":
        """Returns the parts one after another."""
        return Examples(np.concatenate([p.x for p in parts]), np.concatenate([p.y for p in parts]))


@dataclasses.dataclass(frozen=True)
class Dataset:
    """A whole data set. Its labels are positions in `class_names`."""

    train: Examples
    validation: Examples
    test: Examples
    class_names: tuple[str, ...]
    # Which copy of the data this is, as results.json records it.
    origin: dict[str, Any] = dataclasses.field(default_factory=dict)
    labels: tuple[Label, ...] = ()  # What the model should call the classes, if not 0, 1, 2, ...
    columns: Columns | None = None


def hold_out(examples: Examples, share: float, at_least: int = 0) -> tuple[Examples, Examples]:
    """Returns a fixed `share` of each class, and the rest. No config's seed changes it."""
    rng = np.random.default_rng(0)
    held = np.zeros(len(examples.y), bool)
    for label in np.unique(examples.y):
        rows = rng.permutation(np.flatnonzero(examples.y == label))
        held[rows[: max(round(share * len(rows)), at_least)]] = True
    return examples.select(held), examples.select(~held)


def by_content(examples: Examples) -> Examples:
    """Returns the examples in an order that depends on their content alone."""
    contents = (x.encode() if isinstance(x, str) else x.tobytes() for x in examples.x)
    hashes = [hashlib.sha256(content).hexdigest() for content in contents]
    return examples.select(np.lexsort((examples.y, np.array(hashes))))
