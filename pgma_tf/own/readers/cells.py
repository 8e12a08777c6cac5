"""Turns a table's cells into a model's inputs: numbers, positions of categories, or texts."""

import dataclasses
import datetime
import math
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from pgma_tf import console
from pgma_tf.errors import UserError
from pgma_tf.own import limits
from pgma_tf.own.checks import MISSING
from pgma_tf.own.readers import kinds
from pgma_tf.storage.columns import Columns

WHOLE_AS_FLOAT = r"^(-?[0-9]+)\.0$"  # pandas writes codes so if their column has a gap.
# A category's hash is a remainder of the number whose digits are its characters.
HASH_BASE, HASH_PRIME = 2**32, 2_000_000_011

_WORDS = dict.fromkeys(MISSING, np.nan) | kinds.BOOLEANS
_COULD_BE_THOUSANDS = re.compile(r"\s*[-+]?[1-9]\d{0,2}[.,]\d{3}\s*")
_SAMPLE = 1000
_LARGEST = float(np.finfo(np.float32).max)

Fail = Callable[[Any, str], UserError]  # Makes the error for a row or a column, and a problem.
Cells = Sequence[str] | np.ndarray  # A column as it is spelt, or the numbers of a typed one.


def spelt(value: object) -> str:
    """Returns a workbook's or a DataFrame's value as a CSV file would hold it."""
    if isinstance(value, str | int | np.integer | np.bool_):
        return str(value)
    if isinstance(value, float | np.floating):
        return str(float(value)).removesuffix(".0")
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, Collection) or hasattr(value, "__array_interface__"):
        return f"<{type(value).__name__} object>"  # Printed in full, it would pass for a text.
    return "" if value is None else str(value)


def as_texts(cells: Cells) -> Sequence[str]:
    """Returns a column as it would be spelt."""
    if not isinstance(cells, np.ndarray):
        return cells
    return ["" if math.isnan(value) else spelt(value) for value in cells.tolist()]


def code_of(value: str, positions: Mapping[str, int], is_hashed: bool) -> float:
    """Returns a category's position, or else its hash between -1 and 0, or else NaN for none."""
    if value in positions:
        return positions[value]
    if not is_hashed or value.lower() in MISSING:
        return np.nan
    number = int.from_bytes(value.encode("utf-32-le", "surrogatepass"), "little")
    return -0.5 - number % HASH_PRIME / HASH_BASE


def joined_texts(columns: Iterable[Cells], places: Sequence[Any], fail: Fail) -> np.ndarray:
    """Returns each row's cells as one text."""
    texts = []
    for place, *cells in zip(places, *map(as_texts, columns), strict=True):
        if not (words := [word for cell in cells for word in cell.split()]):
            raise fail(place, "the text is empty. Fill it or drop the row.")
        texts.append(unicodedata.normalize("NFC", " ".join(words)))
    return np.array(texts, object)


class Encoder:
    """Reads the blocks of one table. A missing cell, or an unknown category, becomes NaN."""

    def __init__(
        self,
        columns: Columns,
        coded: Collection[int],
        learns: bool,
        judge: Callable[[str, Sequence[str]], str],
        fail: Fail,
        decimal: str = "",
    ) -> None:
        """If it `learns`, it lists every new category, for `categories.py` to choose from.

        An empty column then takes categories if it is `coded`. Otherwise `judge` gives its kind,
        from its name and its first values.
        """
        self._columns, self._decimal, self._learns, self._fail = columns, decimal, learns, fail
        self._judge = judge
        self._identifiers: set[int] = set()
        self._unnamed: dict[int, str] = {}  # A hashed value of each column that also has a list.
        self._known = {k: {v: i for i, v in enumerate(values)} for k, values in columns.categories}
        self._known |= {k: {} for k in coded if k in columns.empty and learns}
        self._empty = set(columns.empty).difference(self._known)
        self._first: dict[str, tuple[Any, str]] = {}  # The first cell with each decimal mark.
        self._is_sure = bool(decimal)  # That the mark is not one of thousands.
        self._has_padding = False  # "1.200" beside "950" is not how decimals are written.

    @property
    def columns(self) -> Columns:
        """The columns, with the categories so far."""
        categories = tuple((k, tuple(self._known[k])) for k in sorted(self._known))
        empty = tuple(sorted(self._empty))
        return dataclasses.replace(self._columns, categories=categories, empty=empty)

    def encode(self, cells: Mapping[int, Cells], places: Sequence[Any]) -> np.ndarray:
        """Returns inputs as float64, given each column's position in the model and its cells."""
        x = np.full((len(places), len(self._columns.names)), np.nan)
        for k, column in cells.items():
            if self._learns and k in self._empty and k not in self._identifiers:
                self._take_kind(k, column)
            if k in self._known:
                x[:, k] = self._positions(k, as_texts(column))
            elif k not in self._empty:
                x[:, k] = self._numbers(self._columns.names[k], column, places)
        return x

    def finish(self, separator: str = "") -> None:
        """Refuses a table whose decimal mark, to its end, could have marked thousands.

        It also points out hashed categories, since a misspelt one is no longer an unknown one.
        """
        for k, value in self._unnamed.items():
            console.say(
                f"Column '{self._columns.names[k]}' has categories that the model does not name, "
                f"such as {value[:40]!r}. They are rare, new or misspelt."
            )
        for mark, (place, cell) in self._first.items():
            if not self._is_sure and (mark == "," or separator == ";" or self._has_padding):
                advice = "Say which is the decimal mark, with --decimal=. or --decimal=,"
                problem = f"the '{mark}' in '{cell}' may mark decimals or thousands. {advice}"
                raise self._fail(place, problem)

    def _take_kind(self, k: int, cells: Cells) -> None:
        """Settles what an empty column holds, if these cells fill it. An identifier does not."""
        if isinstance(cells, np.ndarray):
            kind = None if np.isnan(cells).all() else kinds.NUMBER
        else:
            values = kinds.filled(cells)[:_SAMPLE]
            kind = self._judge(self._columns.names[k], values) if values else None
        if kind == kinds.IDENTIFIER:
            self._identifiers.add(k)
        elif kind:
            self._empty.remove(k)
        if kind == kinds.CATEGORY:
            self._known[k] = {}

    def _positions(self, k: int, cells: Sequence[str]) -> list[float]:
        known, codes = self._known[k], {}
        for cell in dict.fromkeys(cells):
            value = re.sub(WHOLE_AS_FLOAT, r"\1", unicodedata.normalize("NFC", cell.strip()))
            if self._learns and value.lower() not in MISSING:
                known.setdefault(value, len(known))
            codes[cell] = code_of(value, known, k in self._columns.hashed)
            if known and codes[cell] < 0:
                self._unnamed.setdefault(k, value)
        limits.check_categories(self._columns.names[k], len(known))
        return [codes[cell] for cell in cells]

    def _numbers(self, name: str, cells: Cells, places: Sequence[Any]) -> np.ndarray:
        if isinstance(cells, np.ndarray):
            self._require_numbers(name, cells.astype(np.float64), cells, places)
            return cells
        if self._decimal and (other := ",."[self._decimal == ","]) in "".join(cells):
            grouped = re.compile(rf"\s*[-+]?[1-9]\d{{0,2}}([{other}]\d{{3}})+([^{other}]\d*)?")
            cells = [c.replace(other, "") if grouped.fullmatch(c) else c for c in cells]
        joined, plain = "".join(cells), cells
        if "," in joined or "\u2212" in joined:
            plain = [cell.replace(",", ".").replace("\u2212", "-") for cell in cells]
        try:
            values = np.fromiter(map(float, plain), np.float64, len(plain))
        except ValueError:
            values = np.fromiter(map(_number, plain), np.float64, len(plain))
        self._require_numbers(name, values, cells, places)
        firsts = {next(i for i, c in enumerate(cells) if m in c): m for m in ".," if m in joined}
        for i, mark in sorted(firsts.items()):
            self._first.setdefault(mark, (places[i], cells[i]))
            if mark != (expected := self._decimal or next(iter(self._first))):
                problem = f"'{cells[i]}' has a '{mark}', but the decimal mark here is '{expected}'"
                raise self._fail(places[i], f"{problem}. Use one throughout, or give --decimal.")
            if not self._is_sure:
                marked = [cell.strip() for cell in cells if mark in cell]
                self._is_sure = not all(map(_COULD_BE_THOUSANDS.fullmatch, marked))
                is_padded = any(cell.endswith("0") for cell in marked)
                self._has_padding |= is_padded and any(map(str.isdecimal, cells))
        return values

    def _require_numbers(
        self, name: str, values: np.ndarray, cells: Cells, places: Sequence[Any]
    ) -> None:
        if (invalid := np.abs(values) > _LARGEST).any():
            i = int(invalid.argmax())
            cell = str(cells[i]).strip()[:40]
            raise self._fail(
                places[i],
                f"column '{name}' is {cell!r}, where others are numbers. Correct or empty the "
                "cell. If the column holds codes or names, begin the model with it in "
                "--categories or --ignore.",
            )


def _number(cell: str) -> float:
    """Returns infinity, which is refused, for a cell that is neither a number nor missing."""
    try:
        return float(cell)
    except ValueError:
        return _WORDS.get(cell.strip().lower(), np.inf)
