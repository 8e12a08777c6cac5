"""Gives the labels that a file spells as text the type of the model's."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from pgma_tf.data.checks import Label
from pgma_tf.data.own.records import Records

_PLAIN_INT = re.compile(r"0|-?[1-9][0-9]{0,17}")  # Prints as it is spelt, unlike "007" or "+1".


def typed_labels(records: Records, classes: Sequence[Label] = ()) -> np.ndarray:
    """Returns the labels as ints if that loses nothing and suits `classes`, else as strings."""
    distinct = set(records.y.tolist())
    as_ints = all(_PLAIN_INT.fullmatch(str(label)) for label in distinct)
    if classes:
        as_ints &= isinstance(classes[0], int)
    elif records.has_typed_labels:
        return records.y
    typed = {label: int(label) if as_ints else str(label) for label in distinct}
    return np.array([typed[label] for label in records.y], dtype=object)


def lookalikes(labels: Sequence[Label]) -> list[tuple[Label, Label]]:
    """Returns pairs of different labels that may be meant as one, such as "Cat" and "cat"."""
    first: dict[str, Label] = {}
    pairs = []
    for label in dict.fromkeys(labels):
        plain = unicodedata.normalize("NFKC", str(label)).casefold()
        twin = first.setdefault(re.sub(r"(?<=\d)[.,]0+$|\.$", "", plain), label)
        if twin != label:
            pairs.append((twin, label))
    return pairs
