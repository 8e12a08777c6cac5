"""Remembers the type and size of a model's first inputs, and notices later ones that differ."""

from typing import Any

import numpy as np

from pgma_tf.errors import UserError

_CLEARLY = 30  # A ratio of sizes that suggests another unit or scaling.
_SAMPLE_VALUES = 2**21


def describe(x: np.ndarray) -> dict[str, Any]:
    """Returns the type of some numeric inputs, and a typical example's largest value."""
    rows = x[:: x.size // _SAMPLE_VALUES + 1]
    largest = np.abs(np.nan_to_num(rows.reshape(len(rows), -1).astype(np.float64))).max(axis=1)
    return {"type": x.dtype.name, "size": float(f"{np.median(largest):.2g}")}


def difference(first: dict[str, Any], x: np.ndarray) -> str | None:
    """Returns a notice if `x` is on another scale than `first` describes.

    Raises:
        UserError: For raw pixels given to a model that was taught scaled ones.
    """
    now = describe(x)
    sizes = first["size"], now["size"]
    if not min(sizes) or max(sizes) < _CLEARLY * min(sizes):
        return None
    notice = (
        f"These inputs are {now['type']} and reach about {now['size']:g}, but the model was taught "
        f"{first['type']} that reach about {first['size']:g}. They must have the same scaling."
    )
    if now["type"] == "uint8" and first["type"].startswith("float") and sizes[0] < sizes[1]:
        raise UserError(notice)
    return notice
