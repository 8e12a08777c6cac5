"""Turns a table's cells into a model's inputs: numbers, positions of categories, or texts."""

import dataclasses
import datetime
import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pgma_tf.data.dataset import Columns
from pgma_tf.errors import UserError
from pgma_tf.own import limits

MISSING = ("", "nan", "na", "n/a", "<na>", "null", "none", "?", "-", "\u2013", "\u2014", "#n/a")
BOOLEANS = {"false": 0.0, "true": 1.0}

_WORDS = dict.fromkeys(MISSING, np.nan) | BOOLEANS
_COULD_BE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_LARGEST = float(np.finfo(np.float32).max)

Fail = Callable[[Any, str], UserError]  # Makes the error for a row's place and its problem.


def spelt(value: object) -> str:
    """Returns a workbook's or a DataFrame's value as a CSV file would hold it."""
    if isinstance(value, float | np.floating):
        return str(float(value)).removesuffix(".0")
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    return "" if value is None else str(value)


def joined_text(cells: Sequence[str], place: Any, fail: Fail) -> str:
    """Returns a row's cells as one text."""
    words = [word for cell in cells for word in cell.split()]
    if not words:
        raise fail(place, "the text is empty. Fill it or drop the row.")
    return unicodedata.normalize("NFC", " ".join(words))


class Encoder:
    """Reads the blocks of one table. A missing cell, or an unknown category, becomes NaN."""

    def __init__(self, columns: Columns, decimal: str | None, learns: bool, fail: Fail) -> None:
        """If it `learns`, new categories are added to those of `columns`."""
        self._columns, self._decimal, self._learns, self._fail = columns, decimal, learns, fail
        self._known = {k: {v: i for i, v in enumerate(values)} for k, values in columns.categories}
        self._first: dict[str, tuple[Any, str]] = {}  # The first cell with each decimal mark.
        self._comma_is_decimal = decimal == ","

    @property
    def columns(self) -> Columns:
        """The columns, with the categories so far."""
        categories = tuple((k, tuple(known)) for k, known in self._known.items())
        return dataclasses.replace(self._columns, categories=categories)

    def encode(
        self, rows: Sequence[Sequence[str]], places: Sequence[Any], inputs: dict[int, int]
    ) -> np.ndarray:
        """Returns float32 columns. `inputs` maps each one's position in the model to its cell's."""
        x, order = np.empty((len(rows), len(inputs)), np.float32), list(inputs.items())
        numeric = [i for i, (k, _) in enumerate(order) if k not in self._known]
        taken = [order[i][1] for i in numeric]
        names = [self._columns.names[order[i][0]] for i in numeric]
        values = self._numbers([row[j] for row in rows for j in taken], places, names)
        x[:, numeric] = values.reshape(len(rows), len(numeric))
        for i, (k, j) in enumerate(order):
            if k in self._known:
                x[:, i] = self._positions(k, [row[j] for row in rows])
        return x

    def finish(self) -> None:
        """Refuses a table whose commas, to its end, could have marked thousands."""
        if "," in self._first and not self._comma_is_decimal:
            place, cell = self._first[","]
            raise self._fail(
                place,
                f"the comma in '{cell}' may mark decimals or thousands. Give --decimal=, or save "
                "the numbers with no thousands separator.",
            )

    def _positions(self, k: int, cells: list[str]) -> list[float]:
        known, positions = self._known[k], {}
        for cell in dict.fromkeys(cells):
            value = re.sub(r"^(-?\d+)\.0$", r"\1", unicodedata.normalize("NFC", cell.strip()))
            if self._learns and value.lower() not in MISSING:
                known.setdefault(value, len(known))
            positions[cell] = known.get(value, np.nan)
        limits.check_categories(self._columns.names[k], len(known))
        return [positions[cell] for cell in cells]

    def _numbers(self, cells: list[str], places: Sequence[Any], names: list[str]) -> np.ndarray:
        joined, plain = "".join(cells), cells
        found = [mark for mark in ".," if mark in joined and mark not in self._first]
        firsts = {next(i for i, cell in enumerate(cells) if mark in cell): mark for mark in found}
        for i, mark in sorted(firsts.items()):
            self._first[mark] = places[i // len(names)], cells[i]
        if "," in joined or "\u2212" in joined:
            plain = [cell.replace(",", ".").replace("\u2212", "-") for cell in cells]
            self._comma_is_decimal = self._comma_is_decimal or any(
                "," in cell and not _COULD_BE_THOUSANDS.fullmatch(cell.strip()) for cell in cells
            )
        try:
            values = np.fromiter(map(float, plain), np.float64, len(plain))
        except ValueError:
            values = np.fromiter(map(_number, plain), np.float64, len(plain))
        if (invalid := np.abs(values) > _LARGEST).any():
            i = int(invalid.argmax())
            name, cell = names[i % len(names)], cells[i].strip()[:40]
            problem = f"column '{name}' is {cell!r}. Write a plain number there, or nothing."
            raise self._fail(places[i // len(names)], problem)
        self._check_marks()
        return values

    def _check_marks(self) -> None:
        expected = self._decimal or next(iter(self._first), ".")
        for mark, (place, cell) in self._first.items():
            if mark != expected:
                raise self._fail(
                    place,
                    f"'{cell}' has a '{mark}', but the decimal mark here is '{expected}'. Use one "
                    "mark throughout, and no thousands separator.",
                )


def _number(cell: str) -> float:
    """Returns infinity, which is refused, for a cell that is neither a number nor missing."""
    try:
        return float(cell)
    except ValueError:
        return _WORDS.get(cell.strip().lower(), np.inf)
