"""Gives the labels that a file spells as text the type and the spelling of the model's."""

import re
import unicodedata
from collections.abc import Callable, Sequence

import numpy as np

from pgma_tf.data.dataset import Label
from pgma_tf.own.readers.cells import BOOLEANS
from pgma_tf.own.readers.records import Records

# As an int or a float is printed, unlike "007", "+1" or "1,000".
_WHOLE = re.compile(r"(0|-?[1-9][0-9]{0,17})(\.0+|,00?)?")
_SCIENTIFIC = re.compile(r"-?[0-9]\.[0-9]+e\+0[0-9]")  # As `numpy.savetxt` writes every number.


def whole_number(label: Label) -> int | None:
    """Returns the int that a label spells, if it does."""
    if match := _WHOLE.fullmatch(str(label)):
        return int(match[1])
    is_whole = _SCIENTIFIC.fullmatch(str(label)) and float(label).is_integer()
    return int(float(label)) if is_whole else None


def matcher(classes: Sequence[Label]) -> Callable[[Label], Label]:
    """Returns a function from a label to the class that it means; a new label stays as it is.

    So 1, "1" and "1.0" are one class, unless the model has several of them.
    """

    def value(label: Label) -> Label:
        number = BOOLEANS.get(str(label).lower(), whole_number(label))
        return label if number is None else int(number)

    by_value = {value(label): label for label in reversed(classes)}
    by_spelling = {str(label): label for label in classes}
    return lambda label: by_spelling.get(str(label), by_value.get(value(label), label))


def typed_labels(records: Records, classes: Sequence[Label] = ()) -> np.ndarray:
    """Returns the labels as ints if that loses nothing and suits `classes`, else as strings."""
    if records.has_typed_labels and not classes:
        return records.y
    match = matcher(classes)
    meant = {label: match(label) for label in set(records.y.tolist())}
    numbers = {label: whole_number(known) for label, known in meant.items()}
    as_ints = None not in numbers.values() and all(isinstance(c, int) for c in classes[:1])
    typed = numbers if as_ints else {label: str(known) for label, known in meant.items()}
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
