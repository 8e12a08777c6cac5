"""Checks the arrays that a caller hands to the learner."""

import numpy as np
from numpy.typing import ArrayLike

from pgma_tf.data import limits
from pgma_tf.errors import UserError

Label = int | str

_LARGEST = np.finfo(np.float32).max


def as_inputs(x: ArrayLike, first_row: int = 0) -> np.ndarray:
    """Returns `x` as finite numbers with one example a row, or as an object array of texts.

    `first_row` is where `x` starts in a longer array, for messages.
    """
    if isinstance(x, str):
        raise UserError("x is one text. Give a list of texts: [text].")
    try:
        has_texts = isinstance(x, list | tuple) and any(isinstance(item, str) for item in x)
        array = np.asarray(x, dtype=object if has_texts else None)
        if array.ndim == 1 and array.dtype.kind in "OUT":
            return _as_texts(array)
        if array.dtype.kind == "c":
            raise TypeError("they are complex")
        if array.dtype.kind not in "buif":
            array = array.astype(np.float64)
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
        finite = (array.max(within) <= _LARGEST) & (array.min(within) >= -_LARGEST)
        if not finite.all():
            row = first_row + finite.argmin()
            raise UserError(f"x[{row}] holds a NaN or an infinity. Fill or drop it.")
    return array


def _as_texts(array: np.ndarray) -> np.ndarray:
    texts = array.astype(object)
    for row, text in enumerate(texts):
        if not isinstance(text, str):
            raise UserError(f"x[{row}] is {text!r}, among texts. Fill or drop it.")
    return texts


def as_labels(y: ArrayLike, count: int | None = None) -> list[Label]:
    """Returns `y` as Python ints or as strings; `count` is the number of examples."""
    array = np.asarray(y, dtype=object)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1 or count not in (None, len(array)):
        raise UserError(f"y has shape {array.shape}, but needs one label for each example.")
    labels = [label.item() if isinstance(label, np.generic) else label for label in array]
    for row, label in enumerate(labels):
        if type(label) not in (int, str) or type(label) is not type(labels[0]):
            raise UserError(f"y[{row}] is {label!r}. Labels must be all ints or all strings.")
    return labels
