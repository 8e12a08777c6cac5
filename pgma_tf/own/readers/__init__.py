"""Reads users' own data: `.npz` files, tables and images. Needs no TensorFlow."""

import dataclasses
from collections.abc import Collection, Iterator
from pathlib import Path

from pgma_tf.errors import UserError
from pgma_tf.own.readers import arrays, categories, image_lists, images, tabular
from pgma_tf.own.readers.records import Records, Request
from pgma_tf.own.readers.sheet import SAVE_AGAIN

_ADVICE = {
    **dict.fromkeys((".xls", ".xlsb", ".ods", ".numbers"), "Save the sheet as .xlsx or CSV."),
    **dict.fromkeys((".zip", ".tar", ".tgz", ".7z", ".rar"), "Unpack it, and give what is inside."),
    **dict.fromkeys((".json", ".jsonl", ".npy", ".pkl", ".mat", ".h5", ".hdf5", ".pt"), SAVE_AGAIN),
}


def read_blocks(path: Path, request: Request) -> Iterator[Records]:
    """Yields the examples of a file or folder, some at a time and at least one."""
    if not path.exists():
        raise UserError(f"There is no file or folder {path}.")
    if path.is_dir() or images.is_image(path):
        return images.read(path, request)
    suffix = Path(path.name.lower().removesuffix(".gz").removesuffix(".xz")).suffix
    if suffix in _ADVICE:
        raise UserError(
            f"{path} is not an .npz file, a table or a folder of images. {_ADVICE[suffix]}"
        )
    if suffix == ".npz" and request.known_columns and request.known_columns.categories:
        raise UserError(f"The model has columns of categories, so {path} must be a table instead.")
    return _from_arrays(path, request) if suffix == ".npz" else tabular.read(path, request)


def read(path: Path, request: Request) -> Records:
    """Returns all examples of a file or folder, with their categories as a model takes them."""
    records = Records.join(read_blocks(path, request))
    if not (records.columns and request.learns):
        return records
    columns = categories.settle(records.x, records.columns, request.known_columns)
    return dataclasses.replace(records, columns=columns)


def _from_arrays(path: Path, request: Request) -> Iterator[Records]:
    """Yields the examples of an `.npz` file, whose texts may be the paths of images."""

    def fail(row: int, problem: str) -> UserError:
        return UserError(f"{path}, x[{row}]: {problem}")

    rows = range(0)
    for records in arrays.read(path, request):
        rows = range(rows.stop, rows.stop + len(records.x))
        if image_lists.are_paths(records.x, request.known_shape):
            paths = image_lists.located(records.x, rows, path.parent, fail)
            yield from image_lists.read([dataclasses.replace(records, x=paths)], path, request)
        else:
            yield records


def held_out_parts(path: Path) -> list[str]:
    """Returns those of "validation" and "test" for which a source sets examples aside."""
    parts: Collection[str] = ()
    if path.is_dir():
        parts = images.parts_of(path)
    elif path.suffix.lower() == ".npz":
        parts = arrays.parts_of(arrays.names(path))
    return [part for part in ("validation", "test") if part in parts]
