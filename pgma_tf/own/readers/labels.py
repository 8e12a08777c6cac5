"""Gives a file's labels the model's type and spelling, and keeps them out of the inputs."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from pgma_tf import console
from pgma_tf.data.dataset import Label
from pgma_tf.own.readers.cells import Fail, spelt
from pgma_tf.own.readers.kinds import BOOLEANS, is_number
from pgma_tf.own.readers.records import Records
from pgma_tf.own.readers.sheet import key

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


class Twins:
    """Follows the columns of a first table whose values stand one to one for its labels."""

    def __init__(self, columns: Iterable[int]) -> None:
        """Suspects all of `columns`."""
        self._maps: dict[int, Any] = {k: ({}, {}) for k in columns}
        self._rows = 0

    def add(self, cells_of: Callable[[int], Iterable[Any]], labels: Sequence[Any]) -> None:
        """Takes some more rows."""
        self._rows += len(labels)
        for k, (to, back) in list(self._maps.items()):
            pairs = zip(cells_of(k), labels, strict=True)
            if not all(to.setdefault(a, b) == b and back.setdefault(b, a) == a for a, b in pairs):
                del self._maps[k]

    def check(self, header: Sequence[str], label: str, chosen: list[int], refuse: Fail) -> None:
        """Refuses a twin, and points out one that may be chance or that the user has `chosen`."""
        for k, (label_of, value_of) in self._maps.items():
            classes = len(label_of)
            is_copy = all(spelt(value).strip() == str(y) for value, y in label_of.items())
            # Any column can match one class by chance, and one of 0 and 1 can match two.
            has_words = not is_number(str(next(iter(value_of))))
            fewest_classes = 2 if is_copy and has_words else 3
            is_beyond_chance = classes >= fewest_classes and self._rows >= 5 * classes
            is_suspect = is_beyond_chance or _is_named_like(header[k], label, is_copy)
            is_wanted = k in chosen and not is_copy
            if is_suspect and not is_wanted and self._rows > classes:
                raise refuse(header[k], "repeats the labels, so a model would learn nothing else")
            if 1 < classes <= self._rows / 5:
                console.say(f"Column '{header[k]}' gives away the labels. Should it be an input?")


def _is_named_like(name: str, label: str, is_copy: bool) -> bool:
    """Tells whether a column's name suggests that it is the label in another form."""
    words = set(re.findall(r"\w+", key(name)))
    usual = {"label", "labels", "target"}
    if is_copy:
        usual |= {"class", "y"}
    return bool(words & usual) or set(key(label).split()) <= words
