"""Reads users' own data: `.npz` files, tables, and folders of images. Needs no TensorFlow."""

from collections.abc import Iterator
from pathlib import Path

from pgma_tf.errors import UserError
from pgma_tf.own.readers import arrays, images, tabular
from pgma_tf.own.readers.records import Records, Request

_ADVICE = {
    **dict.fromkeys((".xls", ".xlsb", ".ods", ".numbers"), "Save the sheet as .xlsx or CSV."),
    **dict.fromkeys((".zip", ".tar", ".tgz", ".7z", ".rar"), "Unpack it, and give what is inside."),
    **dict.fromkeys((".json", ".jsonl", ".parquet", ".pkl"), "Convert it to CSV or .npz."),
    ".npy": "Save it with numpy.savez(path, x=..., y=...).",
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
    return arrays.read(path, request) if suffix == ".npz" else tabular.read(path, request)


def read(path: Path, request: Request) -> Records:
    """Returns all examples of a file or folder."""
    return Records.join(read_blocks(path, request))


def has_test_part(path: Path) -> bool:
    """Tells whether a source sets some of its examples aside for testing."""
    if path.is_dir():
        return bool(images.parts_of(path).keys() - {"train"})
    return path.suffix.lower() == ".npz" and "x_test" in arrays.names(path)
