"""`.npz` files with `x` and `y`, or with `x_train`, `y_train`, `x_test` and `y_test`."""

import contextlib
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from pgma_tf.data import files, limits
from pgma_tf.data.checks import as_inputs, as_labels
from pgma_tf.data.own.records import Records, Request
from pgma_tf.errors import UserError


def names(path: Path) -> dict[str, str]:
    """Returns the archive's members by their arrays' names, in lower case."""
    with _opened(path) as archive:
        return {member.removesuffix(".npy").lower(): member for member in archive.namelist()}


def read(path: Path, request: Request) -> Iterator[Records]:
    """Yields the file's examples in one block."""
    members = names(path)
    endings = [end for end in (f"_{request.split}", "", "_train") if f"x{end}" in members]
    if not request.labelled and len(members) == 1:
        endings, members = [""], {"x": next(iter(members.values()))}
    if not endings or (request.labelled and f"y{endings[0]}" not in members):
        raise UserError(
            f"{path} holds {', '.join(members) or 'nothing'}, but needs arrays named x and y, or "
            f"x_{request.split} and y_{request.split}."
        )
    x = _array(path, members[f"x{endings[0]}"])
    y = _array(path, members[f"y{endings[0]}"]) if request.labelled else np.zeros(0, int)
    try:
        x = as_inputs(x)
        if not len(x):
            raise UserError("it has no examples.")
        if request.labelled:
            if y.dtype.kind in "fb" and (np.abs(y) < 2**53).all() and (y == y.round()).all():
                y = y.astype(np.int64)
            elif y.dtype.kind == "f":
                row = np.argwhere(~(np.abs(y) < 2**53) | (y != y.round()))[0, 0]
                raise UserError(f"y[{row}] is {y[row]}. Labels must be whole numbers or strings.")
            y = np.array(as_labels(y, len(x)), dtype=object)
    except UserError as error:
        raise UserError(f"{path}: {error}") from error
    yield Records(x, y, np.arange(len(x)), has_typed_labels=True)


def _array(path: Path, member: str) -> np.ndarray:
    """Reads one array, once its header shows that it is within the limits."""
    npy = np.lib.format
    with _opened(path) as archive, archive.open(member) as file:
        is_old = npy.read_magic(file) == (1, 0)
        shape, _, dtype = (npy.read_array_header_1_0 if is_old else npy.read_array_header_2_0)(file)
        if dtype.hasobject:
            raise UserError(
                f"{path} holds {member} as a pickle, which could run code when opened. Save "
                "texts and labels with .astype(str), and numbers with .astype(float)."
            )
        limits.check_size(path, shape, dtype.itemsize)
        file.seek(0)
        array = npy.read_array(file, allow_pickle=False)
        return np.strings.decode(array) if dtype.kind == "S" else array


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with files.reading(path), zipfile.ZipFile(path) as archive:
            yield archive
    except UserError:
        raise
    except (zipfile.BadZipFile, zlib.error, ValueError, RuntimeError) as error:
        raise files.damaged(path, error) from error
