"""Splits a CSV or TSV file into rows of cells, whatever its encoding and separator."""

import codecs
import collections
import contextlib
import csv
import io
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

import charset_normalizer

from pgma_tf import console
from pgma_tf.data import files, limits
from pgma_tf.errors import UserError

Row = tuple[int, list[str]]  # The line on which it starts, and its cells.

_SEPARATORS = "\t;|,"  # A tie goes to the earlier, as commas also occur in numbers and texts.
_OTHER_ENCODINGS = ["utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
_CHUNK = 2**22
_LONGEST_LINE = 2**24
_SAMPLE_ROWS = 200
_SAMPLE_CELLS = 200_000


class Sheet:
    """A delimited text file, gzipped or not.

    Attributes:
        lines: The number of lines, which bounds that of the rows.
        sample: The first rows that are not blank.
    """

    def __init__(self, path: Path, encoding: str | None, names: set[str]) -> None:
        """Works out how the file is written. A row with one of `names` shows its separator."""
        self.path = path
        csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_LINE))
        self.lines, self._encoding = self._survey(encoding)
        samples = {separator: self._sample(separator) for separator in _SEPARATORS}
        self._separator = max(samples, key=lambda s: _fitness(samples[s], names))
        self.sample = samples[self._separator]
        # Tab-separated files are often written with no quoting at all.
        self._is_quoted = self._separator != "\t" or self._quotes_pair_up()
        if not self._is_quoted:
            self.sample = list(itertools.islice(self.rows(), len(self.sample) + 1))
        if not self.sample:
            raise UserError(f"{path} has no rows.")

    def rows(self) -> Iterator[Row]:
        """Yields every row that is not blank."""
        quoting = csv.QUOTE_MINIMAL if self._is_quoted else csv.QUOTE_NONE
        return self._rows(delimiter=self._separator, quoting=quoting, strict=True)

    def error(self, line: int, problem: str) -> UserError:
        """Returns an error that names the file and the row."""
        return UserError(f"{self.path}, row {line}: {problem}")

    def _rows(self, **dialect: object) -> Iterator[Row]:
        line = 1
        with files.reading(self.path), files.open_bytes(self.path) as raw:
            text = io.TextIOWrapper(raw, self._encoding, newline="")
            lines = (line.removeprefix("\ufeff") for line in text)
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
                raise self._unknown_encoding() from error

    def _sample(self, separator: str) -> list[Row]:
        sample, cells = [], 0
        for row in itertools.islice(self._rows(delimiter=separator), _SAMPLE_ROWS):
            limits.check_size(self.path, (1, len(row[1]) - 1))
            sample.append(row)
            cells += len(row[1])
            if cells > _SAMPLE_CELLS and len(sample) >= 20:
                break
        return sample

    def _quotes_pair_up(self) -> bool:
        with contextlib.suppress(UserError):
            collections.deque(self._rows(delimiter="\t", strict=True), maxlen=0)
            return True
        return False

    def _survey(self, encoding: str | None) -> tuple[int, str]:
        """Returns the number of lines and the encoding, from one quick pass over the bytes."""
        utf8, odd, lines, run = codecs.getincrementaldecoder("utf-8")(), b"", 0, 0
        with files.reading(self.path), files.open_bytes(self.path) as file:
            head = chunk = file.read(_CHUNK)
            while chunk:
                breaks = chunk.count(b"\n") or chunk.count(b"\r")
                lines, run = lines + breaks, 0 if breaks else run + len(chunk)
                if lines > limits.ROWS + _SAMPLE_ROWS or run > _LONGEST_LINE:
                    raise UserError(
                        f"{self.path} passes the limit of {limits.ROWS:,} rows, or of "
                        f"{_LONGEST_LINE // 2**20} MiB a row. Split it."
                    )
                if not odd:
                    try:
                        utf8.decode(chunk, final=len(chunk) < _CHUNK)
                    except UnicodeDecodeError:
                        odd = chunk
                chunk = file.read(_CHUNK)
        if encoding:
            try:
                "".encode(encoding)
            except LookupError as error:
                raise UserError(f"Unknown encoding '{encoding}'. Try utf-8 or cp1252.") from error
            return lines, encoding
        if not odd and b"\0" not in head:
            return lines, "utf-8"
        guess = charset_normalizer.from_bytes(odd or head, cp_isolation=_OTHER_ENCODINGS).best()
        if guess is None or head.startswith(codecs.BOM_UTF8):
            raise self._unknown_encoding()
        console.say(f"{self.path} is not UTF-8. Reading it as {guess.encoding}; see --encoding.")
        return lines, guess.encoding

    def _unknown_encoding(self) -> UserError:
        return UserError(
            f"{self.path} is not text, or its encoding is unclear. Save it as UTF-8 CSV, or name "
            "the encoding, such as --encoding=gb18030."
        )


def key(name: object) -> str:
    """Returns a column's name as it is matched: regardless of case and of spacing."""
    return " ".join(str(name).split()).casefold()


def places_of(name: str, header: Sequence[object]) -> list[int]:
    """Returns the columns with exactly this name, or failing that, with its `key`."""
    exact = [k for k, other in enumerate(header) if str(other) == name]
    return exact or [k for k, other in enumerate(header) if key(other) == key(name)]


def _fitness(sample: list[Row], names: set[str]) -> tuple[int, int]:
    """Ranks a separator by the known names that it uncovers, then by rows of one width."""
    widths = collections.Counter(len(cells) for _, cells in sample)
    headers = [(len(names.intersection(map(key, cells))), len(cells)) for _, cells in sample]
    found, width = max(headers, default=(0, 0))
    return found, widths[width] if found else max((widths[w] for w in widths if w > 1), default=0)
