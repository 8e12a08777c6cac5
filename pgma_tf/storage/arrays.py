"""Named arrays: their `.npz` files, and their hashes."""

import hashlib
import io
import json
import zipfile
import zlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from pgma_tf.errors import UserError
from pgma_tf.storage import ownership
from pgma_tf.storage.atomic import atomic_file
from pgma_tf.storage.paths import damaged

Arrays = dict[str, np.ndarray]

_DAMAGE = (OSError, ValueError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error)


def write_arrays(path: Path, arrays: Mapping[str, Any], like: Path | None = None) -> None:
    """Writes an `.npz` file atomically, with no pickle."""
    with atomic_file(path, like) as file, zipfile.ZipFile(file, "w") as archive:
        archive.comment = ownership.signature(path)
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.asarray(array), allow_pickle=False)


def read_arrays(path: Path) -> Arrays:
    """Reads a whole `.npz` file."""
    try:
        # Only a member that is read to its end has its checksum checked.
        with zipfile.ZipFile(path) as archive:
            return {
                name.removesuffix(".npy"): np.lib.format.read_array(io.BytesIO(archive.read(name)))
                for name in archive.namelist()
            }
    except _DAMAGE as error:
        raise damaged(path, error) from error


def read_cached(path: Path) -> Arrays | None:
    """Returns a cache entry, or None if it is absent or damaged and must be computed again."""
    try:
        return read_arrays(path)
    except UserError:
        return None


def with_prefix(prefix: str, arrays: Mapping[str, Any]) -> dict[str, Any]:
    """Puts the arrays' names under `prefix/`."""
    return {f"{prefix}/{name}": value for name, value in arrays.items()}


def under_prefix(prefix: str, arrays: Arrays) -> Arrays:
    """Undoes `with_prefix`, leaving out every other array."""
    start = f"{prefix}/"
    return {name.removeprefix(start): v for name, v in arrays.items() if name.startswith(start)}


def pack_texts(texts: Iterable[str]) -> np.ndarray:
    """Returns texts as one array of bytes; NumPy's own strings all take the longest one's room."""
    return np.frombuffer(json.dumps(list(texts), ensure_ascii=False).encode(), np.uint8)


def unpack_texts(packed: np.ndarray) -> np.ndarray:
    """Undoes `pack_texts`, giving an array of Python strings."""
    return np.array(json.loads(packed.tobytes()), dtype=object)


def digest(*parts: Any) -> str:
    """Returns a hash of arrays and JSON values, to name a cache entry by all that it depends on."""
    sha = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            array = pack_texts(part) if part.dtype == object else np.ascontiguousarray(part)
            sha.update(f"{array.dtype}{array.shape}".encode())
            sha.update(array.data)
        else:
            sha.update(json.dumps(part, sort_keys=True).encode() + b"\n")
    return sha.hexdigest()[:32]
