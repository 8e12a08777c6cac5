"""Data in memory."""

import dataclasses
import hashlib
import math
import unicodedata
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pgma_tf.storage.columns import Columns

Label = int | str


@dataclasses.dataclass(frozen=True)
class Examples:
    """Inputs and their labels. Texts are an object array of strings."""

    x: np.ndarray
    y: np.ndarray
    task: np.ndarray | None = None  # Each example's task, from 0, if the data gives the tasks.

    def select(self, rows: np.ndarray) -> "Examples":
        """Returns some rows, by number or by mask."""
        return Examples(self.x[rows], self.y[rows], None if self.task is None else self.task[rows])

    def of_classes(self, classes: Sequence[int]) -> "Examples":
        """Returns the rows of some classes."""
        return self.select(np.isin(self.y, classes))

    def some(self, count: int) -> "Examples":
        """Returns up to `count` rows, in a fixed random order."""
        return self.select(np.random.default_rng(0).permutation(len(self.y))[:count])

    @staticmethod
    def join(parts: Sequence["Examples"]) -> "Examples":
        """Returns the parts one after another, as one task."""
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
    # A table's categories wait for its tasks. `with_named_categories` in own/custom.py is this.
    name_categories: Callable[..., "Dataset"] | None = None
    class_order: tuple[int, ...] = ()  # The positions that `data.class_order` stands for.


@dataclasses.dataclass(frozen=True)
class InputSpec:
    """What a method's inputs are. They always arrive as flat rows."""

    shape: tuple[int, ...]
    is_pixels: bool  # In [0, 1], with `shape` the image's; otherwise standardised features.
    is_embedding: bool = False  # An extractor's output, and not the data's own columns.
    # The row that an embedding of all zeros has become by centring and scaling.
    zero: np.ndarray | float = dataclasses.field(default=0.0, compare=False)
    categories: int = 0  # So many of the last values stand for a table's categories.

    @property
    def is_image(self) -> bool:
        """Whether a row is the pixels of a picture."""
        return self.is_pixels and len(self.shape) in (2, 3)

    @property
    def width(self) -> int:
        """The number of values in a row."""
        return math.prod(self.shape)


def hold_out(examples: Examples, share: float, at_least: int = 0) -> tuple[Examples, Examples]:
    """Returns a fixed `share` of each class in each task, and the rest. No seed changes it."""
    held = held_rows(examples, share, at_least)
    return examples.select(held), examples.select(~held)


def held_rows(examples: Examples, share: float, at_least: int) -> np.ndarray:
    """Returns the mask of the rows that `hold_out` takes."""
    rng = np.random.default_rng(0)
    groups = groups_of(examples)
    held = np.zeros(len(groups), bool)
    for group in np.unique(groups):
        rows = rng.permutation(np.flatnonzero(groups == group))
        fewest = min(at_least, len(rows) - 1)
        held[rows[: max(round(share * len(rows)), fewest)]] = True
    return held


def groups_of(examples: Examples) -> np.ndarray:
    """Returns a number for each row, which only rows of one class and one task share."""
    if examples.task is None:
        return examples.y
    return examples.task * (examples.y.max() + 1) + examples.y


def by_content(examples: Examples) -> Examples:
    """Returns the examples in an order that depends on their content alone."""
    contents = (x.encode() if isinstance(x, str) else x.tobytes() for x in examples.x)
    hashes = [hashlib.sha256(content).hexdigest() for content in contents]
    return examples.select(np.lexsort((examples.y, np.array(hashes))))


def count_incomplete(x: np.ndarray) -> int:
    """Returns the number of a table's rows that have a missing value."""
    return int(np.isnan(x.max(axis=1)).sum()) if x.ndim == 2 and x.dtype.kind == "f" else 0


def composed(x: np.ndarray) -> np.ndarray:
    """Returns texts in the one Unicode spelling that models read, and numbers as they are."""
    if x.dtype != object:
        return x
    return np.array([unicodedata.normalize("NFC", text) for text in x], object)
