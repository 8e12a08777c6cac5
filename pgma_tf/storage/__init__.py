"""Stored files: atomic writes, format versions, bundles of arrays, and the cache folder."""

import contextlib
import hashlib
import io
import json
import os
import re
import shutil
import uuid
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any, Literal

import filelock
import numpy as np
import platformdirs

from pgma_tf.errors import UserError
from pgma_tf.storage import migration, ownership

LOCK = ".lock"

Arrays = dict[str, np.ndarray]

_NUMBER_LIST = re.compile(r'\[\n([^][{}"]*)\]')  # Put on one line, so that a matrix reads as one.
_DAMAGE = (OSError, ValueError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error)


def user_path(text: str | os.PathLike[str]) -> Path:
    """Returns a path as the user typed it. A shell leaves the `~` in `--flag=~/x` to us."""
    return Path(os.path.expanduser(text))  # noqa: PTH111 (pathlib raises for an unknown user)


def for_tensorflow(path: Path) -> Path:
    """Refuses a path that TensorFlow cannot write to."""
    if re.search(r"[\ud800-\udfff]", str(path)):  # Python's stand-ins for other bytes.
        raise UserError(f"The name {str(path)!a} is not UTF-8, which TensorFlow needs. Rename it.")
    return path


def cache_dir() -> Path:
    """Returns the folder for downloads, prepared data and features. All of it can be deleted."""
    return user_path(os.environ.get("PGMA_CACHE_DIR") or platformdirs.user_cache_dir("pgma_tf"))


@contextlib.contextmanager
def locked(folder: Path, kind: Literal["model", "workdir"]) -> Iterator[None]:
    """Makes this the one writer to a folder. The lock ends with the process, even a killed one."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        # Whoever holds a model may still call `Learner.save` on it.
        lock = filelock.FileLock(folder.resolve() / LOCK, is_singleton=kind == "model")
        held = lock.acquire(timeout=0)
    except filelock.Timeout as error:
        raise UserError(
            f"Another run is writing to {folder}. Wait, or choose another --{kind}."
        ) from error
    except OSError as error:
        raise UserError(f"Cannot use {folder} as a {kind}: {error.strerror}.") from error
    with held:
        yield


@contextlib.contextmanager
def atomic_file(path: Path, like: Path | None = None) -> Iterator[IO[bytes]]:
    """Yields a file that replaces `path` once it is complete and on disk.

    It gets the permissions of the file that it replaces, or of `like`. A link, a pipe or a device
    is written through. The caller has made sure that `path` is ours to replace.
    """
    target = Path(os.path.realpath(path))
    partial = ownership.partial_beside(target)
    try:
        if ownership.is_stream(path):
            with path.open("ab") as file:
                yield file
            return
        target.parent.mkdir(parents=True, exist_ok=True)
        for stale in ownership.abandoned(target.parent):
            with contextlib.suppress(OSError):
                stale.unlink()
        with partial.open("w+b") as file:
            with contextlib.suppress(OSError):
                shutil.copymode(like or target, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise UserError(
            f"Cannot write {path}: {error.strerror or error}. Free some space or choose another "
            "folder; what was saved before is intact."
        ) from error
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    """Writes `content` atomically, with the format version."""
    text = json.dumps(
        {"format_version": migration.FORMAT_VERSION, **content}, indent=1, ensure_ascii=False
    )
    text = _NUMBER_LIST.sub(lambda match: f"[{' '.join(match[1].split())}]", text)
    write_report(path, f"{text}\n", ownership.JSON)


def write_report(path: Path, text: str, head: bytes | None = None) -> None:
    """Writes text over nothing but a file that begins as `head` says, or with the same line."""
    first_line = re.escape(text.partition("\n")[0].encode(errors="backslashreplace") + b"\n")
    ownership.require_replaceable(path, head or first_line)
    write_text(path, text)


def write_text(path: Path, text: str) -> None:
    """Writes UTF-8 text atomically."""
    with atomic_file(path) as file:
        file.write(text.encode(errors="backslashreplace"))


def read_json(path: Path) -> dict[str, Any]:
    """Reads what `write_json` wrote, in the present format. It refuses a newer one."""
    return _upgraded(path, _read_json(path), {})[0]


def _read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
        is_newer = content["format_version"] > migration.FORMAT_VERSION
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise damaged(path, error) from error
    if is_newer:
        raise UserError(
            f"{path} has format {content['format_version']}, and this pgma_tf reads up to format "
            f"{migration.FORMAT_VERSION}. Upgrade pgma_tf."
        )
    return content


def _upgraded(path: Path, content: dict[str, Any], arrays: Arrays) -> tuple[dict[str, Any], Arrays]:
    try:
        migration.upgrade(content, arrays)
    except (AttributeError, KeyError, TypeError) as error:
        raise damaged(path, error) from error
    return content, arrays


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


def write_bundle(manifest: Path, content: Mapping[str, Any], arrays: Arrays) -> str:
    """Writes a JSON file and its arrays so that a reader finds the old pair or the new one.

    The arrays get a fresh name, which is returned. The JSON file that names them is replaced last.
    """
    ownership.require_replaceable(manifest, ownership.JSON)
    old = _arrays_of(manifest)
    new = manifest.with_name(f"{manifest.stem}-{uuid.uuid4().hex[:8]}.npz")
    write_arrays(new, arrays, like=old or manifest)
    try:
        write_json(manifest, {**content, "arrays": new.name, "array_count": len(arrays)})
    except UserError:  # The disk is full, say: give back the room.
        new.unlink(missing_ok=True)
        raise
    _remove_arrays(manifest, old, but=new)
    return new.name


def remove_bundle(manifest: Path) -> None:
    """Deletes what `write_bundle` wrote, and nothing beside it."""
    _remove_arrays(manifest, _arrays_of(manifest))
    if ownership.begins_with(manifest, ownership.JSON):
        manifest.unlink()


def _arrays_of(manifest: Path) -> Path | None:
    """Returns the file that a manifest names, if we chose that name."""
    with contextlib.suppress(UserError):
        name = str(read_json(manifest).get("arrays"))
        if re.fullmatch(rf"{re.escape(manifest.stem)}-[0-9a-f]{{8}}\.npz", name):
            return manifest.with_name(name)
    return None


def _remove_arrays(manifest: Path, old: Path | None, but: Path | None = None) -> None:
    """Removes the last arrays, and any that a killed writer left."""
    signed = filter(ownership.is_signed, manifest.parent.glob(f"{manifest.stem}-*.npz"))
    for stale in {old, *signed} - {but}:
        if stale:
            stale.unlink(missing_ok=True)


def read_bundle(manifest: Path) -> tuple[dict[str, Any], Arrays]:
    """Reads what `write_bundle` wrote."""
    while True:
        content = _read_json(manifest)
        try:
            path = manifest.with_name(Path(str(content.get("arrays"))).name)
            arrays = read_arrays(path)
            if len(arrays) != content.get("array_count", len(arrays)):
                raise damaged(path, ValueError("it lacks some arrays"))
        except UserError:
            if _read_json(manifest) == content:  # Otherwise a writer has just replaced the pair.
                raise
        else:
            return _upgraded(manifest, content, arrays)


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


def damaged(path: Path, error: Exception) -> UserError:
    """Returns the error for a stored file that cannot be used."""
    if isinstance(error, PermissionError):
        return UserError(f"{path} cannot be read. Give yourself permission to read it.")
    return UserError(f"{path} is missing or damaged ({error}). Restore it from a copy.")
