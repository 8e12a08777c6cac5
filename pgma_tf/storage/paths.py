"""Paths as users give them, the cache folder, and the lock on a folder."""

import contextlib
import errno
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import filelock
import platformdirs

from pgma_tf.errors import UserError

LOCK = ".lock"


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


def failed(action: str, path: object, error: OSError) -> UserError:
    """Returns the error for a file that the system would not let us write or remove."""
    advice = "Choose another folder"
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        advice = "Free some space or choose another folder"
    elif isinstance(error, PermissionError):  # Windows also says so of a file that is open.
        advice = "Close any program that has it open, or give yourself permission to change it"
    return UserError(
        f"Cannot {action} {path}: {error.strerror or error}. {advice}; what was saved before is "
        "intact."
    )


def remove(path: Path) -> None:
    """Removes a file, if it is there. The caller has made sure that it is ours."""
    try:
        path.unlink(missing_ok=True)
    except OSError as error:
        raise failed("remove", path, error) from error


def damaged(path: Path, error: Exception) -> UserError:
    """Returns the error for a stored file that cannot be used."""
    if isinstance(error, PermissionError):
        return UserError(
            f"{path} cannot be read. Give yourself permission to read it, or close any program "
            "that has it open."
        )
    return UserError(f"{path} is missing or damaged ({error}). Restore it from a copy.")
