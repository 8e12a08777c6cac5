"""The one rule for replacing or removing a file: it must still be as we wrote it.

A JSON file holds the checksum of its own content. For any other output, a hidden file in its folder
records the hashes of what we wrote under its name. An `.npz` file is signed with its own name,
which a copy or a file saved again lacks. An empty file has nothing to lose, and a pipe or a device
is written through.
"""

import contextlib
import hashlib
import json
import os
import re
import socket
import uuid
import zipfile
import zlib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

import psutil

from pgma_tf.errors import UserError

RECORD = ".pgma_tf-written"

_FORMATS_WITHOUT_CHECKSUM = (1, 2)
_HOST = f"{zlib.crc32(socket.gethostname().encode()):08x}"
_PARTIAL = re.compile(rf"\..*\.pgma-{_HOST}-(\d+)-[0-9a-f]{{8}}\.partial")


def is_stream(path: Path) -> bool:
    """Tells whether a path is a pipe, a device, or an open file such as standard output."""
    is_descriptor = re.match(r"/(dev/(std|fd/)|proc/\w+/fd/)", str(path))
    return bool(is_descriptor) or (path.exists() and not (path.is_file() or path.is_dir()))


def require_replaceable(path: Path, way_out: str = "give --overwrite") -> None:
    """Refuses a path that holds anything but what we recorded for it."""
    if not (_has_nothing_to_lose(path) or _is_recorded(path)):
        raise not_ours(path, way_out)


def record(path: Path, checksum: str) -> None:
    """Notes the SHA-256 of a file that is about to be put at `path`.

    Lines are only ever added, so several processes can share the record, and a kill leaves both
    the old file and the new one replaceable.
    """
    record_file, line = _entry(path, checksum)
    if line not in _lines(record_file):
        with contextlib.suppress(PermissionError), record_file.open("ab") as file:
            file.write(line + b"\n")


def sha256(path: Path) -> str | None:
    """Returns a file's hash, or None if it cannot be read."""
    with contextlib.suppress(OSError), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
    return None


def _is_recorded(path: Path) -> bool:
    record_file, line = _entry(path, sha256(path))
    return line in _lines(record_file)


def _entry(path: Path, checksum: str | None) -> tuple[Path, bytes]:
    """Returns the record that a file belongs in, and its line there."""
    target = Path(os.path.realpath(path))
    return target.with_name(RECORD), f"{checksum}  {quote(os.fsencode(target.name))}".encode()


def _lines(record_file: Path) -> list[bytes]:
    with contextlib.suppress(OSError):
        return record_file.read_bytes().splitlines()
    return []


def _has_nothing_to_lose(path: Path) -> bool:
    return not path.exists() or is_stream(path) or (path.is_file() and not path.stat().st_size)


def json_checksum(content: Mapping[str, Any]) -> str:
    """Returns the hash of a JSON file's values. Spacing and line endings do not count."""
    values = {key: value for key, value in content.items() if key != "checksum"}
    return hashlib.sha256(json.dumps(values).encode()).hexdigest()[:32]


def is_replaceable_json(path: Path, with_key: str = "format_version") -> bool:
    """Tells whether `path` is free, or is a JSON file as we wrote it that has a certain key."""
    if _has_nothing_to_lose(path):
        return True
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return False
    if not isinstance(content, dict) or with_key not in content:
        return False
    is_of_earlier_release = content.get("format_version") in _FORMATS_WITHOUT_CHECKSUM
    return is_of_earlier_release or content.get("checksum") == json_checksum(content)


def began_as_ours(path: Path) -> bool:
    """Tells whether a JSON file is worth reading as one of ours, even if edited or damaged."""
    with contextlib.suppress(OSError):
        return b'"format_version"' in path.read_bytes()
    return False


def require_replaceable_json(
    path: Path, way_out: str = "choose another place", with_key: str = "format_version"
) -> None:
    """Refuses a path for which `is_replaceable_json` does not hold."""
    if not is_replaceable_json(path, with_key):
        raise not_ours(path, way_out)


def not_ours(path: Path, way_out: str) -> UserError:
    """Returns the error for a file that is in the way."""
    return UserError(
        f"{path} exists, and pgma_tf did not write it as it is now. Move it, or {way_out}."
    )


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
