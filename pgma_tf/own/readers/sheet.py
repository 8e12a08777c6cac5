"""Splits a delimited text file into rows of cells, whatever its separator."""

import collections
import contextlib
import csv
import functools
import io
import re
import string
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from pgma_tf.data import files
from pgma_tf.errors import UserError
from pgma_tf.own import limits
from pgma_tf.own.readers import vectors

Row = tuple[int, list[str]]  # The line on which it starts, and its cells.

SAVE_AGAIN = (
    "Save arrays with numpy.savez(path, x=..., y=...), and a table as Parquet or as UTF-8 CSV."
)

_TEXT_SUFFIXES = {".csv", ".tsv", ".tab", ".psv", ".txt"}
_SEPARATORS = "\t;|,"  # A tie goes to the earlier, as commas also occur in numbers and texts.
_NOT_TEXT = re.compile("[\0\udc80-\udcff]")  # Python's stand-ins for bytes that it cannot decode.
_CHUNK = 2**22
_LONGEST_LINE = 2**24
_SAMPLE_ROWS = 1000
_SAMPLE_CELLS = 200_000


class RowSource:
    """Rows of cells from a file.

    Attributes:
        sample: The first rows that have a value.
        has_header: The first row is known to be the header.
    """

    path: Path
    sample: list[Row]
    has_header = False
    separator = ""

    def rows(self) -> Iterator[Row]:
        """Yields every row that pandas would count, even if all of its cells are empty."""
        raise NotImplementedError

    def count_rows(self) -> int:
        """Returns about the number of rows, or 0 if only reading them would tell."""
        return 0

    def faults(self) -> Iterable[tuple[int, int, str]]:
        """Returns the row, the column and the problem of each cell that only looks empty."""
        return ()

    def error(self, line: int, problem: str) -> UserError:
        """Returns an error that names the file and the row."""
        return UserError(f"{self.path}, row {line}: {problem}")


class Sheet(RowSource):
    """A delimited text file, compressed or not."""

    def __init__(self, path: Path, encoding: str | None, names: set[str]) -> None:
        """Works out how the file is written. A row with one of `names` shows its separator."""
        self.path = path
        csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_LINE))
        self._encoding = encoding or "UTF-8"
        samples = {mark: first_rows(path, self._rows(delimiter=mark)) for mark in _SEPARATORS}
        if all(_fitness(sample, set())[1] <= len(sample) / 2 for sample in samples.values()):
            spaced = first_rows(path, self._rows(delimiter=" "))
            samples |= {" ": spaced} if _has_columns(spaced) else {}
        self.separator = max(samples, key=lambda mark: _fitness(samples[mark], names))
        self.sample = samples[self.separator]
        # Tab-separated files are often written with no quoting at all.
        self._is_quoted = self.separator != "\t" or self._quotes_pair_up()
        if not self._is_quoted:
            self.sample = first_rows(path, self.rows())
        if not self.sample:
            raise UserError(f"{path} has no rows.")

    def rows(self) -> Iterator[Row]:
        """Yields a row for every line that is not blank."""
        quoting = csv.QUOTE_MINIMAL if self._is_quoted else csv.QUOTE_NONE
        return self._rows(delimiter=self.separator, quoting=quoting, strict=True)

    def count_rows(self) -> int:
        """Counts the lines, until they pass the limit."""
        lines = 0
        with files.reading(self.path), files.open_bytes(self.path) as file:
            while lines <= limits.ROWS + _SAMPLE_ROWS and (chunk := file.read(_CHUNK)):
                lines += chunk.count(b"\n") or chunk.count(b"\r")
        if lines > limits.ROWS + _SAMPLE_ROWS:
            raise UserError(f"{self.path} passes the limit of {limits.ROWS:,} rows. Split it.")
        return lines

    def _rows(self, **dialect: object) -> Iterator[Row]:
        line = 1
        with files.reading(self.path), files.open_bytes(self.path) as raw:
            try:
                text = io.TextIOWrapper(raw, self._encoding, "surrogateescape", newline="")
            except LookupError as error:
                raise UserError(f"Unknown encoding '{self._encoding}'. Try utf-8.") from error
            read_line = functools.partial(text.readline, _LONGEST_LINE)
            lines = (self._checked(*pair) for pair in enumerate(iter(read_line, ""), 1))
            blank = string.whitespace.replace(str(dialect["delimiter"]), "")
            lines = (line if line.strip(blank) else "\n" for line in lines)
            if dialect["delimiter"] == " ":
                lines = (line.replace("\t", " ").strip() for line in lines)
            spaces = dialect["delimiter"] != "\t"
            reader = csv.reader(lines, skipinitialspace=spaces, **dialect)  # type: ignore[arg-type]
            try:
                for cells in reader:
                    if cells:
                        yield line, cells
                    line = reader.line_num + 1
            except csv.Error as error:
                advice = 'Close each quoted cell, and write a quote inside one as "".'
                raise self.error(line, f"{error}. {advice}") from error
            except UnicodeError as error:
                raise self._other_encoding(line) from error

    def _quotes_pair_up(self) -> bool:
        with contextlib.suppress(UserError):
            collections.deque(self._rows(delimiter="\t", strict=True), maxlen=0)
            return True
        return False

    def _checked(self, number: int, line: str) -> str:
        if _NOT_TEXT.search(line):
            raise self._other_encoding(number)
        if len(line) == _LONGEST_LINE:
            raise self.error(number, f"it passes the limit of {_LONGEST_LINE // 2**20} MiB a row.")
        return line.removeprefix("\ufeff")

    def _other_encoding(self, line: int) -> UserError:
        if _TEXT_SUFFIXES.isdisjoint(map(str.lower, self.path.suffixes)):
            return self.error(line, f"it is not {self._encoding} text. {SAVE_AGAIN}")
        return self.error(
            line,
            f"it is not {self._encoding} text. Save the file as UTF-8 CSV, or name its encoding, "
            "such as --encoding=cp1252, --encoding=utf-16 or --encoding=gb18030.",
        )


def sample_size(width: int) -> int:
    """Returns how many of a table's first rows show what its columns hold."""
    return min(max(_SAMPLE_CELLS // max(width, 1), 20), _SAMPLE_ROWS)


def has_values(row: Row) -> bool:
    """Tells whether any cell of a row is filled."""
    return any(map(str.strip, row[1]))


def first_rows(path: Path, rows: Iterable[Row]) -> list[Row]:
    """Returns a table's sample."""
    sample = []
    for row in filter(has_values, rows):
        limits.check_size(path, (1, len(row[1]) - 1))
        sample.append(row)
        if len(sample) > sample_size(len(row[1])):
            break
    return sample


def key(name: object) -> str:
    """Returns a column's name as it is matched: regardless of case, spacing and underscores."""
    return unicodedata.normalize("NFC", " ".join(str(name).replace("_", " ").split()).casefold())


class Header:
    """Finds columns by name, in constant time: exactly, or failing that, by their `key`."""

    def __init__(self, names: Sequence[object], where: object, advice: str = "") -> None:
        """Indexes the names of the table `where`."""
        self._names, self._where, self._advice = list(map(str, names)), where, advice
        self._exact, self._by_key = collections.defaultdict(list), collections.defaultdict(list)
        self._parts = collections.defaultdict(list)
        for k, name in enumerate(self._names):
            if whole := vectors.whole_name(name):
                self._parts[key(whole)].append(name)
            self._exact[name].append(k)
            self._by_key[key(name)].append(k)

    def with_parts(self, names: Iterable[str]) -> list[str]:
        """Returns the names that a user gave, with that of a vector replaced by its parts'."""
        return [part for name in names for part in self._parts.get(key(name), [name])]

    def find(self, names: Iterable[str], required: bool = True) -> list[int]:
        """Returns the names' columns. It refuses a name that two have."""
        found = []
        for name in names:
            if len(places := self._exact.get(name) or self._by_key[key(name)]) > 1:
                raise UserError(
                    f"{self._where} has {len(places)} columns named '{name}'. Rename some."
                )
            if required and not places:
                has = f"It has {listed(self._names)}. {self._advice}"
                raise UserError(f"{self._where} has no column '{name}'. {has}")
            found += places
        return found


def listed(names: Sequence[str]) -> str:
    """Returns the first few names, for a message."""
    return ", ".join(repr(name[:30]) for name in names[:8]) + ", ..." * (len(names) > 8)


def _has_columns(sample: list[Row]) -> bool:
    """Tells columns between spaces from a sentence on each line: by one width, and by numbers."""
    rows = [cells for _, cells in sample[-20:]]
    widths = collections.Counter(map(len, rows)).most_common(1)
    cells = [cell for row in rows for cell in row]
    numbers = sum(bool(re.fullmatch(r"[-+.\deE]*\d", cell)) for cell in cells)
    is_regular = any(width > 1 and count > 0.8 * len(rows) for width, count in widths)
    return is_regular and 4 * numbers > len(cells)


def _fitness(sample: list[Row], names: set[str]) -> tuple[int, int]:
    """Ranks a separator by the known names that it uncovers, then by rows of one width."""
    widths = collections.Counter(len(cells) for _, cells in sample)
    headers = [(len(names.intersection(map(key, cells))), len(cells)) for _, cells in sample]
    found, width = max(headers, default=(0, 0))
    return found, widths[width] if found else max((widths[w] for w in widths if w > 1), default=0)
