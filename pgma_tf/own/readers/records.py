"""What the readers of users' files take and return."""

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from pgma_tf.storage.columns import Columns

TABLE_OPTIONS = ("label_column", "columns", "ignore", "categories", "sheet", "encoding", "decimal")
PARTS = {  # What a folder's or an array's name may call each part of a source.
    **dict.fromkeys(("training", "train"), "train"),
    **dict.fromkeys(("dev", "validation", "valid", "val"), "validation"),
    **dict.fromkeys(("testing", "test"), "test"),
}


@dataclasses.dataclass(frozen=True)
class Request:
    """How to read a file: what the user said, and what a model already expects."""

    labelled: bool = True
    label_column: str | None = None
    columns: Sequence[str] = ()
    encoding: str | None = None
    decimal: str | None = None
    split: str = "train"  # Which part to take of a source that has a train and a test part.
    known_columns: Columns | None = None
    known_shape: tuple[int, ...] | None = None  # Of one example; () for a text.
    streamed: bool = False  # The caller keeps only one block at a time.
    ignore: Sequence[str] = ()  # Columns to leave out.
    categories: Sequence[str] = ()  # Columns that hold categories, whatever they look like.
    sheet: str | None = None
    known_type: str | None = None  # NumPy's name for the type of the model's first inputs.
    task_column: str | None = None  # It is no input, but says which task a row belongs to.
    task_is_input: bool = False  # A column named "task" is read as any other.

    @classmethod
    def of(cls, given: Any, labelled: bool = True, split: str = "train") -> "Request":
        """Takes the `TABLE_OPTIONS` from `config.data`, or from flags of the same names."""
        options: dict[str, Any] = {name: getattr(given, name) for name in TABLE_OPTIONS}
        return cls(labelled, split=split, **options)

    def for_model(self, columns: Columns | None, features: dict[str, Any]) -> "Request":
        """Adds a model's columns, and the shape and type in its features' description."""
        shape = tuple(features["example_shape"])
        known_type = features.get("inputs", {}).get("type")
        return dataclasses.replace(
            self, known_columns=columns, known_shape=shape, known_type=known_type
        )

    @property
    def parts(self) -> tuple[str, ...]:
        """The parts that serve as `split`, the best first."""
        return ("test", "validation") if self.split == "test" else (self.split,)

    @property
    def learns(self) -> bool:
        """Whether the examples are to be learned, so that their new categories count."""
        return self.labelled and not self.streamed and self.split == "train"


@dataclasses.dataclass(frozen=True)
class Records:
    """Some examples from a user's file."""

    x: np.ndarray
    y: np.ndarray  # Ints, or strings as the file spells them; empty if none were asked for.
    columns: Columns | None = None
    has_typed_labels: bool = False  # The source tells the number 1 from the text "1".
    # What joins a prediction to its example: a table's "row" and "id", or an image's "file".
    names: dict[str, Sequence[object]] = dataclasses.field(default_factory=dict)
    tasks: np.ndarray | None = None  # As the labels are, if they were asked for and are there.

    @staticmethod
    def join(blocks: Iterable["Records"]) -> "Records":
        """Returns the blocks of one file as one. The last block's columns have every category."""
        *others, last = parts = list(blocks)
        if not others:
            return last
        x, y = np.concatenate([p.x for p in parts]), np.concatenate([p.y for p in parts])
        tasks = [part.tasks for part in parts if part.tasks is not None]
        joined = np.concatenate(tasks) if len(tasks) == len(parts) else None
        return Records(x, y, last.columns, last.has_typed_labels, tasks=joined)
