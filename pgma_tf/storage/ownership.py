"""The one rule for writing and removing: a file goes only if its content shows that we wrote it.

A name proves nothing. An empty file has nothing to lose, and a pipe or a device is written through.
"""

import contextlib
import os
import re
import socket
import uuid
import zipfile
import zlib
from collections.abc import Iterable
from pathlib import Path

import psutil

from pgma_tf.errors import UserError

# How our files begin.
JSON = rb'\{\s*"format_version": \d+[,\s}]'
PNG = rb"\x89PNG.*Software\0(pgma_tf|Matplotlib.*pHYs\0\0\x13\xfe)"  # Format 1's: by its dpi.
# Neither a paper that includes our PDF, nor one that a viewer has appended notes to.
PDF = rb"%PDF-1\.4\n%\xac\xdc \xab\xba\n.*/Creator \(pgma_tf\)[^%]*%%EOF\n\Z"

_HEAD, _WHOLE = 2**12, 2**24  # Bytes to read; the second for a pattern that spans the file.
_HOST = f"{zlib.crc32(socket.gethostname().encode()):08x}"
_PARTIAL = re.compile(rf"\..*\.pgma-{_HOST}-(\d+)-[0-9a-f]{{8}}\.partial")


def is_stream(path: Path) -> bool:
    """Tells whether a path is a pipe, a device, or an open file such as standard output."""
    is_descriptor = re.match(r"/(dev/(std|fd/)|proc/\w+/fd/)", str(path))
    return bool(is_descriptor) or (path.exists() and not (path.is_file() or path.is_dir()))


def begins_with(path: Path, pattern: bytes) -> bool:
    """Tells whether `path` is a file whose first bytes match `pattern`."""
    with contextlib.suppress(OSError), path.open("rb") as file:
        head = file.read(_WHOLE if pattern.endswith(rb"\Z") else _HEAD)
        return bool(re.match(pattern, head, re.DOTALL))
    return False


def require_replaceable(path: Path, pattern: bytes, way_out: str = "") -> None:
    """Refuses a path that holds anything but a file of ours, which begins with `pattern`."""
    if path.exists() and not is_stream(path) and not begins_with(path, rb"\Z|" + pattern):
        raise not_ours(path, way_out)


def not_ours(path: Path, way_out: str = "") -> UserError:
    """Returns the error for a file that is in the way."""
    way_out = way_out or "choose another place"
    return UserError(f"{path} exists, and pgma_tf did not write it. Move it, or {way_out}.")


def is_signed(path: Path) -> bool:
    """Tells whether an `.npz` file carries its own name, as ours do and a renamed copy does not."""
    with contextlib.suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        return archive.comment == signature(path)
    return False


def signature(path: Path) -> bytes:
    """Returns the comment of the `.npz` file that we write at `path`."""
    return b"pgma_tf " + os.fsencode(path.name)


def partial_beside(path: Path) -> Path:
    """Returns a name under which to write `path`. It says which process is writing."""
    writer = f"{_HOST}-{os.getpid()}-{uuid.uuid4().hex[:8]}"
    return path.with_name(f".{path.name[:40]}.pgma-{writer}.partial")


def abandoned(folder: Path) -> list[Path]:
    """Returns the partial files and folders whose process, on this machine, has ended."""
    found = ((path, _PARTIAL.fullmatch(path.name)) for path in folder.glob(".*.partial"))
    return [path for path, match in found if match and not psutil.pid_exists(int(match[1]))]


def remove_if_empty(folders: Iterable[Path]) -> None:
    """Removes each folder that has nothing left in it."""
    for folder in folders:
        with contextlib.suppress(OSError):
            folder.rmdir()
