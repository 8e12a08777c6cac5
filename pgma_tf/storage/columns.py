"""What a model stores of a table's columns."""

import dataclasses
from typing import Any

import numpy as np

MOST_CATEGORIES = 1_000  # In one column, over all tasks. Stored features have a row for each.


@dataclasses.dataclass(frozen=True)
class Columns:
    """The columns of a table that a model reads. A model stores them with its first task."""

    names: tuple[str, ...]
    label: str | None = None
    # Set if the table had no header. Names are then positions from "1", the label's included.
    width: int | None = None
    # For each column of categories, its position and the values that the model names. Inputs hold
    # such a value's position.
    categories: tuple[tuple[int, tuple[str, ...]], ...] = ()
    empty: tuple[int, ...] = ()  # Columns with no value so far. They may still take categories.
    hashed: tuple[int, ...] = ()  # Columns in which any other value is known by its hash.

    def filled_by(self, x: np.ndarray) -> "Columns":
        """Returns these columns once they have had the inputs `x`."""
        fits = x.shape[1:] == (len(self.names),) and x.dtype != object  # Or the features refuse it.
        empty = tuple(k for k in self.empty if not fits or np.isnan(x[:, k]).all())
        return dataclasses.replace(self, empty=empty)

    @classmethod
    def parse(cls, content: dict[str, Any]) -> "Columns":
        """Undoes `dataclasses.asdict` and JSON."""
        categories = tuple((int(k), tuple(values)) for k, values in content.get("categories", ()))
        names, empty = tuple(content["names"]), tuple(content.get("empty", ()))
        hashed = tuple(content.get("hashed", ()))
        return cls(names, content["label"], content["width"], categories, empty, hashed)
