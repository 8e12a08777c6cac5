"""`.npz` files with `x` and `y`, or with parts: `x_train`, `y_train`, `x_test` and so on."""

import contextlib
import dataclasses
import math
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

import numpy as np
import numpy.lib.format as npy

from pgma_tf.data import files
from pgma_tf.errors import UserError
from pgma_tf.own import limits
from pgma_tf.own.checks import as_inputs, as_labels
from pgma_tf.own.readers.records import PARTS, Records, Request

_BLOCK_BYTES = 2**24
_BLOCK_ROWS = 2**14


def names(path: Path) -> dict[str, str]:
    """Returns the archive's members by their arrays' names, in lower case."""
    with _opened(path) as archive:
        return {member.removesuffix(".npy").lower(): member for member in archive.namelist()}


def parts_of(members: Iterable[str]) -> dict[str, str]:
    """Returns the ending of the arrays of each part: "train", "validation" or "test"."""
    return {part: f"_{word}" for word, part in PARTS.items() if f"x_{word}" in members}


def read(path: Path, request: Request) -> Iterator[Records]:
    """Yields the file's examples: in blocks if they are streamed, else all at once."""
    members = names(path)
    parts = parts_of(members)
    preferred = [parts[part] for part in request.parts if part in parts]
    endings = [end for end in (*preferred, "", parts.get("train", "")) if f"x{end}" in members]
    if not request.labelled and len(members) == 1:
        endings, members = [""], {"x": next(iter(members.values()))}
    if not endings or (request.labelled and f"y{endings[0]}" not in members):
        raise UserError(
            f"{path} holds {', '.join(members) or 'nothing'}, but needs arrays named x and y, or "
            f"x_{request.split} and y_{request.split}."
        )
    with _opened(path) as archive, contextlib.ExitStack() as stack:

        def array(name: str) -> _Array:
            member = members[f"{name}{endings[0]}"]
            return _Array(path, member, stack.enter_context(archive.open(member)))

        blocks = _blocks(path, array("x"), array("y") if request.labelled else None, request)
        task = (request.task_column or "").lower()
        spellings = [f"{task}{endings[0]}", *([task] if request.split == "train" else [])]
        names_of_task = [name for name in spellings if name in members]
        if task and names_of_task and request.task_column not in request.ignore:
            member = members[names_of_task[0]]
            tasks = _Array(path, member, stack.enter_context(archive.open(member))).take(None)
            yield _with_tasks(path, Records.join(blocks), tasks, f"{task}{endings[0]}")
        else:
            yield from blocks


def _with_tasks(path: Path, records: Records, tasks: np.ndarray, name: str) -> Records:
    count = len(records.x)
    if tasks.shape != (count,):
        raise UserError(f"{path} needs an array {name} with a task for each of {count} examples.")
    try:
        checked = as_labels(tasks, count)
    except UserError as error:
        raise UserError(f"{path}: the tasks in {name} must be valid as labels. {error}") from error
    return dataclasses.replace(records, tasks=np.array(checked, dtype=object))


class _Array:
    """An array in an archive, read some rows at a time."""

    def __init__(self, path: Path, member: str, file: IO[bytes]) -> None:
        self._path, self._file = path, file
        is_old = npy.read_magic(file) == (1, 0)
        header = (npy.read_array_header_1_0 if is_old else npy.read_array_header_2_0)(file)
        self.shape, is_by_column, self._dtype = header
        if self._dtype.hasobject:
            raise UserError(
                f"{path} holds {member} as a pickle, which could run code when opened. Save "
                "texts and labels with .astype(str), and numbers with .astype(float)."
            )
        self.row_bytes = math.prod(self.shape[1:]) * self._dtype.itemsize
        self.has_rows = bool(self.shape and self.row_bytes) and not is_by_column

    def take(self, rows: int | None) -> np.ndarray:
        """Returns the next rows, or for None the whole array, if that is within the limits."""
        shape = self.shape if rows is None else (rows, *self.shape[1:])
        limits.check_size(self._path, shape, self._dtype.itemsize)
        if rows is None:
            self._file.seek(0)
            array = npy.read_array(self._file, allow_pickle=False)
        else:
            content = self._file.read(rows * self.row_bytes)
            array = np.frombuffer(content, self._dtype).reshape(shape)
        return np.strings.decode(array) if self._dtype.kind == "S" else array


def _blocks(path: Path, x: _Array, y: _Array | None, request: Request) -> Iterator[Records]:
    is_regular = x.has_rows and (y is None or (y.has_rows and y.shape[0] == x.shape[0]))
    parts: Iterable[tuple[int, int | None]] = [(0, None)]
    if request.streamed and is_regular and x.shape[0]:
        total, size = x.shape[0], min(_BLOCK_BYTES // x.row_bytes + 1, _BLOCK_ROWS)
        parts = ((start, min(size, total - start)) for start in range(0, total, size))
    for start, rows in parts:
        inputs, labels = x.take(rows), y.take(rows) if y else np.zeros(0, int)
        try:
            inputs = as_inputs(inputs, start)
            if not len(inputs):
                raise UserError("it has no examples.")
            if y:
                labels = np.array(as_labels(labels, len(inputs), start), dtype=object)
        except UserError as error:
            raise UserError(f"{path}: {error}") from error
        yield Records(inputs, labels, has_typed_labels=True)


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with files.reading(path), zipfile.ZipFile(path) as archive:
            yield archive
    except UserError:
        raise
    except (zipfile.BadZipFile, zlib.error, ValueError, RuntimeError) as error:
        raise files.damaged(path, error) from error
