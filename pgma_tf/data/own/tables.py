"""CSV and TSV files of numbers or of texts."""

import itertools
import re
import unicodedata
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from pgma_tf.data import limits
from pgma_tf.data.own.layout import MISSING, Layout, expected_names, find_layout
from pgma_tf.data.own.records import Records, Request
from pgma_tf.data.own.sheet import Row, Sheet

_BLOCK_CELLS = 2**19
_BLOCK_ROWS = 2**14
_COULD_BE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_LARGEST = float(np.finfo(np.float32).max)


def read(path: Path, request: Request) -> Iterator[Records]:
    """Yields a table's examples, some rows at a time."""
    sheet = Sheet(path, request.encoding, expected_names(request))
    layout = find_layout(sheet, request)
    if request.labelled:
        limits.check_size(path, (sheet.lines, len(layout.inputs)))
    numbers = _Numbers(sheet, layout, request.decimal)
    rows = (row for row in sheet.rows() if row[0] >= layout.first_line)
    size = min(_BLOCK_CELLS // len(layout.header) + 1, _BLOCK_ROWS)
    classes: dict[str, str] = {}
    while block := list(itertools.islice(rows, size)):
        for row in block:
            _check_row(sheet, layout, row)
        if layout.is_text:
            x = np.array([_text(sheet, layout, row) for row in block], dtype=object)
        else:
            x = numbers.parse(block)
        labels = [_label(sheet, layout, row) for row in block] if request.labelled else []
        y = np.array([classes.setdefault(label, label) for label in labels], dtype=object)
        limits.check_classes(len(classes))
        yield Records(x, y, np.array([line for line, _ in block]), layout.columns)
    numbers.finish()


def _check_row(sheet: Sheet, layout: Layout, row: Row) -> None:
    """Lets pass only empty cells at the end, which spreadsheets add to rows and headers alike."""
    (line, cells), header = row, layout.header
    if len(cells) != len(header) and (any(cells[len(header) :]) or any(header[len(cells) :])):
        advice = "Complete it." if len(cells) < len(header) else "Quote cells with a separator."
        raise sheet.error(line, f"it has {len(cells)} cells, not {len(header)}. {advice}")
    if cells == header and not layout.columns.width:
        raise sheet.error(line, "it repeats the header. Remove it.")


def _label(sheet: Sheet, layout: Layout, row: Row) -> str:
    assert layout.label is not None
    label = row[1][layout.label].strip()
    if label in ("", "nan", "NaN", "#N/A"):
        raise sheet.error(row[0], f"the label is {label or 'empty'}. Fill it or drop the row.")
    return unicodedata.normalize("NFC", label)


def _text(sheet: Sheet, layout: Layout, row: Row) -> str:
    words = [word for k in layout.inputs for word in row[1][k].split()]
    if not words:
        raise sheet.error(row[0], "the text is empty. Fill it or drop the row.")
    return unicodedata.normalize("NFC", " ".join(words))


class _Numbers:
    """Reads cells as numbers, and checks that the whole file has one decimal mark."""

    def __init__(self, sheet: Sheet, layout: Layout, decimal: str | None) -> None:
        self._sheet, self._layout, self._decimal = sheet, layout, decimal
        self._first: dict[str, tuple[int, str]] = {}  # The first cell with each mark.
        self._comma_is_decimal = decimal == ","

    def parse(self, block: list[Row]) -> np.ndarray:
        inputs = self._layout.inputs
        cells = [row[k] for _, row in block for k in inputs]
        joined = "".join(cells)
        for mark in {".", ","} - self._first.keys():
            if mark in joined:
                place = next(i for i, cell in enumerate(cells) if mark in cell)
                self._first[mark] = block[place // len(inputs)][0], cells[place]
        plain = cells
        if "," in joined or "\u2212" in joined:
            plain = [cell.replace(",", ".").replace("\u2212", "-") for cell in cells]
            self._comma_is_decimal = self._comma_is_decimal or any(
                "," in cell and not _COULD_BE_THOUSANDS.fullmatch(cell.strip()) for cell in cells
            )
        values = _floats(plain)
        if not (valid := np.abs(values) <= _LARGEST).all():
            place = int(valid.argmin())
            cell, name = cells[place].strip(), self._layout.header[inputs[place % len(inputs)]]
            is_missing = cell.lower() in MISSING
            cure = "Fill it or drop the row" if is_missing else "Write it as a plain number"
            problem = f"column '{name}' is {repr(cell[:40]) if cell else 'empty'}. {cure}."
            raise self._sheet.error(block[place // len(inputs)][0], problem)
        self._check_marks()
        return values.astype(np.float32).reshape(len(block), len(inputs))

    def finish(self) -> None:
        if "," in self._first and not self._comma_is_decimal:
            line, cell = self._first[","]
            raise self._sheet.error(
                line,
                f"the comma in '{cell}' may mark decimals or thousands. Give --decimal=, or save "
                "the numbers with no thousands separator.",
            )

    def _check_marks(self) -> None:
        marks = sorted(self._first, key=self._first.__getitem__)
        expected = self._decimal or (marks[0] if marks else ".")
        for mark in set(marks) - {expected}:
            line, cell = self._first[mark]
            raise self._sheet.error(
                line,
                f"'{cell}' has a '{mark}', but the decimal mark here is '{expected}'. Use one mark "
                "throughout, and no thousands separator.",
            )


def _floats(cells: list[str]) -> np.ndarray:
    """Returns NaN for a cell that is no number."""

    def one(cell: str) -> float:
        try:
            return float(cell)
        except ValueError:
            return np.nan

    try:
        return np.fromiter(map(float, cells), np.float64, len(cells))
    except ValueError:
        return np.array([one(cell) for cell in cells])
