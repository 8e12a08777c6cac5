"""Finds, checks and opens data files, compressed or not."""

import bz2
import contextlib
import functools
import gzip
import hashlib
import lzma
import os
import tarfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

from pgma_tf.config import Config
from pgma_tf.errors import UserError
from pgma_tf.storage import cache_dir, user_path

DAMAGE = (OSError, EOFError, zlib.error, lzma.LZMAError, tarfile.TarError)
OPENERS = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}


def downloads_dir() -> Path:
    """Returns where downloads go. It is laid out like the user's data folder."""
    return cache_dir() / "downloads"


def data_roots(data: Config) -> list[Path]:
    """Returns the folders to search: the user's, if there is one, and then the downloads."""
    given = data.dir or os.environ.get("PGMA_DATA_DIR")
    if not given:
        return [downloads_dir()]
    folder = user_path(given)
    if not folder.is_dir():
        setting = "config.data.dir" if data.dir else "PGMA_DATA_DIR"
        raise UserError(f"{setting} is {given}, which is not a folder. Correct it or unset it.")
    return [folder, downloads_dir()]


def find(folder: Path, name: str) -> Path | None:
    """Returns the file or folder `name` in `folder`, or its compressed twin."""
    paths = (folder / f"{name}{suffix}" for suffix in ("", *OPENERS))
    return next((path for path in paths if path.exists()), None)


def sha256(path: Path) -> str:
    """Returns a file's checksum, or that of the names and contents of a folder's files."""
    if path.is_dir():
        parts = (f"{part.name}:{sha256(part)}" for part in sorted(path.glob("[!.]*")))
        return hashlib.sha256(os.fsencode("/".join(parts))).hexdigest()
    with reading(path):
        status = path.stat()
        return _sha256(path.absolute(), status.st_size, status.st_mtime_ns, status.st_ctime_ns)


@functools.lru_cache(64)  # A plan asks for the same large files for hundreds of runs.
def _sha256(path: Path, *version: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def damaged(path: Path, why: object) -> UserError:
    """Returns the error for a file that is not what it should be."""
    return UserError(f"{path} is truncated or corrupt ({why}). Replace it with a fresh copy.")


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turns a failure to read or unpack `path` into a message that names it."""
    try:
        yield
    except PermissionError as error:
        raise UserError(f"{path} cannot be read. Give yourself permission to read it.") from error
    except DAMAGE as error:
        raise damaged(path, error) from error


def open_bytes(path: Path) -> IO[bytes]:
    """Opens a file, decompressed if its name says that it is compressed."""
    return OPENERS.get(path.suffix, open)(path, "rb")  # type: ignore[operator]


def lines(path: Path, decode: Callable[[bytes], str] = bytes.decode) -> Iterator[tuple[int, str]]:
    """Yields the number and text of each line of a UTF-8 file that is not blank.

    Only a newline ends a line: articles and vocabularies hold Unicode's other separators.
    """
    with reading(path), open_bytes(path) as file:
        for number, line in enumerate(file, 1):
            try:
                text = decode(line).removeprefix("\ufeff").rstrip("\r\n")
            except UnicodeDecodeError as error:
                raise damaged(path, f"line {number} is not UTF-8") from error
            if text:
                yield number, text


def read_bytes(path: Path) -> bytes:
    """Returns a file's content, decompressed."""
    with reading(path), open_bytes(path) as file:
        return file.read()
