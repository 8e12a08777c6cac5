"""Reads one sheet of an `.xlsx` workbook as rows of cells, as `Sheet` reads a CSV file."""

import contextlib
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from pgma_tf import console
from pgma_tf.data import files
from pgma_tf.errors import UserError, unknown
from pgma_tf.own import limits
from pgma_tf.own.readers.cells import spelt
from pgma_tf.own.readers.sheet import Row, RowSource, first_rows, key


class Workbook(RowSource):
    """A sheet's values as they were last calculated, whatever their format shows."""

    def __init__(self, path: Path, title: str | None, names: set[str]) -> None:
        """Takes the sheet `title`, or the only one with rows, or the only one with `names`."""
        self.path = path
        with self._opened() as book:
            shown = [s.title for s in book.worksheets if title or s.sheet_state == "visible"]
            if title and title not in shown:
                raise unknown(f"sheet of {path}", title, shown)
            titles = [title] if title else shown
            samples = {each: first_rows(path, _rows(book[each])) for each in titles}
        self._title = self._chosen({t: rows for t, rows in samples.items() if rows}, names)
        self.sample = samples[self._title]

    def rows(self) -> Iterator[Row]:
        """Yields every row."""
        with self._opened() as book:
            yield from _rows(book[self._title])

    def _chosen(self, samples: dict[str, list[Row]], names: set[str]) -> str:
        if not samples:
            raise UserError(f"{self.path} has no rows.")
        found = {
            title: max(len(names.intersection(map(key, cells))) for _, cells in rows)
            for title, rows in samples.items()
        }
        best = [title for title, count in found.items() if count == max(found.values())]
        if len(best) > 1:
            raise UserError(f"{self.path} has the sheets {best}. Choose one with --sheet.")
        if len(samples) > 1:
            console.say(f"Reading the sheet {best[0]!r} of {self.path}; see --sheet.")
        return best[0]

    def faults(self) -> Iterator[tuple[int, int, str]]:
        """Yields merged cells, and formulas that a script has saved without their values."""
        from openpyxl.utils import coordinate_to_tuple, range_boundaries

        with self._opened() as book, book[self._title]._get_source() as source:
            for _, tag in ElementTree.iterparse(source):
                name, cell = tag.tag.rpartition("}")[2], tag.get("r") or tag.get("ref")
                if name == "mergeCell":
                    left, _, right, bottom = range_boundaries(cell)
                    problem = f"the cells {cell} are merged. Unmerge them, and fill each."
                    yield from ((bottom, k, problem) for k in range(left - 1, right))
                elif name == "c" and cell and tag.find("{*}f") is not None:
                    if not tag.findtext("{*}v") and tag.get("t") != "str":
                        line, column = coordinate_to_tuple(cell)
                        advice = "Open the file in a spreadsheet program, and save it again."
                        yield line, column - 1, f"the formula in {cell} has no value. {advice}"
                elif name == "row":
                    tag.clear()

    @contextlib.contextmanager
    def _opened(self) -> Iterator[Any]:
        import openpyxl

        try:
            with files.reading(self.path), self.path.open("rb") as file:
                unpacked = sum(part.file_size for part in zipfile.ZipFile(file).infolist())
                limits.check_size(self.path, (1, 1, 1, unpacked), itemsize=1)
                with warnings.catch_warnings(action="ignore"):  # Of styles that it does not read.
                    book = openpyxl.load_workbook(file, read_only=True, data_only=True)
                yield book
        except (UserError, MemoryError):
            raise
        except Exception as error:  # Its XML parser's errors have no common class.
            raise files.damaged(self.path, error) from error


def _rows(sheet: Any) -> Iterator[Row]:
    """Pads each row to the widest so far, since a workbook does not store empty cells."""
    sheet.reset_dimensions()  # Some programs write a wrong size.
    width = 0
    for line, values in enumerate(sheet.iter_rows(values_only=True), 1):
        cells = [spelt(value) for value in values]
        while cells and not cells[-1].strip():
            cells.pop()
        width = max(width, len(cells))
        yield line, cells + [""] * (width - len(cells))
