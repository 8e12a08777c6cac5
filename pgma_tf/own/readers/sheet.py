"""Splits a delimited text file into rows of cells, whatever its separator."""

import collections
import contextlib
import csv
import io
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from pgma_tf.data import files
from pgma_tf.errors import UserError
from pgma_tf.own import limits

Row = tuple[int, list[str]]  # The line on which it starts, and its cells.

_SEPARATORS = "\t;|,"  # A tie goes to the earlier, as commas also occur in numbers and texts.
_NOT_TEXT = re.compile("[\0\udc80-\udcff]")  # Python's stand-ins for bytes that it cannot decode.
_CHUNK = 2**22
_LONGEST_LINE = 2**24
_SAMPLE_ROWS = 1000
_SAMPLE_CELLS = 200_000


class RowSource:
    """Rows of cells from a file.

    Attributes:
        lines: A bound on the number of rows, if that is known before they are read.
        sample: The first rows that are not blank.
    """

    path: Path
    sample: list[Row]
    lines = 0
    separator = ""

    def rows(self) -> Iterator[Row]:
        """Yields every row that is not blank."""
        raise NotImplementedError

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
        self.lines, self._encoding = self._count_lines(), encoding or "UTF-8"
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
        """Yields every row that is not blank."""
        quoting = csv.QUOTE_MINIMAL if self._is_quoted else csv.QUOTE_NONE
        return self._rows(delimiter=self.separator, quoting=quoting, strict=True)

    def _rows(self, **dialect: object) -> Iterator[Row]:
        line = 1
        with files.reading(self.path), files.open_bytes(self.path) as raw:
            try:
                text = io.TextIOWrapper(raw, self._encoding, "surrogateescape", newline="")
            except LookupError as error:
                raise UserError(f"Unknown encoding '{self._encoding}'. Try utf-8.") from error
            lines = (self._checked(number, line) for number, line in enumerate(text, 1))
            if dialect["delimiter"] == " ":
                lines = (line.replace("\t", " ").strip() for line in lines)
            spaces = dialect["delimiter"] != "\t"
            reader = csv.reader(lines, skipinitialspace=spaces, **dialect)  # type: ignore[arg-type]
            try:
                for cells in reader:
                    if any(map(str.strip, cells)):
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

    def _count_lines(self) -> int:
        lines, run = 0, 0
        with files.reading(self.path), files.open_bytes(self.path) as file:
            while chunk := file.read(_CHUNK):
                breaks = chunk.count(b"\n") or chunk.count(b"\r")
                lines, run = lines + breaks, 0 if breaks else run + len(chunk)
                if lines > limits.ROWS + _SAMPLE_ROWS or run > _LONGEST_LINE:
                    raise UserError(
                        f"{self.path} passes the limit of {limits.ROWS:,} rows, or of "
                        f"{_LONGEST_LINE // 2**20} MiB a row. Split it."
                    )
        return lines

    def _checked(self, number: int, line: str) -> str:
        if _NOT_TEXT.search(line):
            raise self._other_encoding(number)
        return line.removeprefix("\ufeff")

    def _other_encoding(self, line: int) -> UserError:
        return self.error(
            line,
            f"it is not {self._encoding} text. Save the file as UTF-8 CSV, or name its encoding, "
            "such as --encoding=cp1252, --encoding=utf-16 or --encoding=gb18030.",
        )


def sample_size(width: int) -> int:
    """Returns how many of a table's first rows show what its columns hold."""
    return min(max(_SAMPLE_CELLS // max(width, 1), 20), _SAMPLE_ROWS)


def first_rows(path: Path, rows: Iterable[Row]) -> list[Row]:
    """Returns a table's sample."""
    sample = []
    for row in rows:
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
        for k, name in enumerate(self._names):
            self._exact[name].append(k)
            self._by_key[key(name)].append(k)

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
