"""Reads a Parquet file as a table. Its numbers and vectors are never spelt as text."""

import contextlib
import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from pgma_tf.data import files
from pgma_tf.errors import UserError
from pgma_tf.own import limits
from pgma_tf.own.readers import vectors
from pgma_tf.own.readers.cells import Cells, Fail, as_texts, spelt
from pgma_tf.own.readers.sheet import Row, RowSource, sample_size

SUFFIXES = (".parquet", ".parq", ".pq")

_BUFFER_BYTES = 2**20  # With no buffer, a whole group of rows would be read at once.


@dataclasses.dataclass(frozen=True)
class _Field:
    """A column as the file stores it."""

    name: str
    length: int  # Of its vectors, or 0 if it has none.
    start: int  # Its first column in the table.

    @property
    def names(self) -> list[str]:
        """The names of its columns in the table."""
        return vectors.part_names(self.name, self.length) or [self.name]

    def cells(self, values: Any, lines: range, fail: Fail | None) -> dict[int, Cells]:
        """Returns some of its values by the table's columns."""
        if not self.length:
            return {self.start: _cells(values)}
        rows = vectors.stacked(self.name, _lists(values), self.length, lines, fail)
        return dict(enumerate(rows.T, self.start))


class Parquet(RowSource):
    """A Parquet file, with a column for each number of a vector. Its header is row 0."""

    has_header = True

    def __init__(self, path: Path) -> None:
        """Finds the vectors, and spells the first rows."""
        self.path = path
        with self._opened() as file:
            self._count, names = file.metadata.num_rows, file.schema_arrow.names
            if not self._count:
                raise UserError(f"{path} has no rows.")
            first = next(file.iter_batches(sample_size(len(names)), use_threads=False))
            self._fields: list[_Field] = []
            header: list[str] = []
            for name, values in zip(names, first.columns, strict=True):
                self._fields.append(_Field(name, vectors.length_of(_lists(values)), len(header)))
                header += self._fields[-1].names
            limits.check_size(path, (1, len(header) - 1))
            self.sample = [(0, header), *self._spelt(first.slice(0, sample_size(len(header))))]

    def count_rows(self) -> int:
        """Returns the number that the file states."""
        return self._count

    def blocks(
        self, size: int, wanted: set[int | None]
    ) -> Iterator[tuple[range, dict[int, Cells]]]:
        """Yields the numbers of `size` rows at a time, and the cells of the `wanted` columns."""
        fields = [f for f in self._fields if wanted & {*range(f.start, f.start + len(f.names))}]
        names, lines = [field.name for field in fields], range(1, 1)
        with self._opened() as file:
            for batch in file.iter_batches(size, columns=names, use_threads=False):
                lines = range(lines.stop, lines.stop + len(batch))
                cells: dict[int, Cells] = {}
                for field in fields:
                    cells |= field.cells(batch.column(field.name), lines, self.error)
                yield lines, cells

    def _spelt(self, batch: Any) -> list[Row]:
        """Returns the sample's rows. A faulty vector is empty there, since it may not be used."""
        lines = range(1, len(batch) + 1)
        cells: dict[int, Cells] = {}
        for field, values in zip(self._fields, batch.columns, strict=True):
            cells |= field.cells(values, lines, None)
        rows = zip(*map(as_texts, cells.values()), strict=True)
        return list(zip(lines, map(list, rows), strict=True))

    @contextlib.contextmanager
    def _opened(self) -> Iterator[Any]:
        import pyarrow.parquet

        try:
            with files.reading(self.path), self.path.open("rb") as file:
                yield pyarrow.parquet.ParquetFile(file, buffer_size=_BUFFER_BYTES, pre_buffer=False)
        except (pyarrow.ArrowInvalid, pyarrow.ArrowNotImplementedError) as error:
            raise files.damaged(self.path, error) from error


def _lists(column: Any) -> Any:
    """Returns an array or None for each of a column's lists, and nothing for any other column."""
    is_of_lists = hasattr(column.type, "value_field")
    return column.to_numpy(zero_copy_only=False) if is_of_lists else []


def _cells(column: Any) -> Cells:
    """Returns numbers as an array, unless a gap would round whole ones, which may be codes."""
    from pyarrow import types

    if types.is_floating(column.type) or (types.is_integer(column.type) and not column.null_count):
        return np.asarray(column.to_numpy(zero_copy_only=False))
    if types.is_temporal(column.type) and not types.is_duration(column.type):
        column = column.cast("string")  # Python's own types cannot hold nanoseconds.
    return list(map(spelt, column.to_pylist()))
