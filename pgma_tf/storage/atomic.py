"""Writes a file so that a reader finds the old one or the new one, even after a kill."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from pgma_tf.storage import ownership
from pgma_tf.storage.paths import failed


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
        raise failed("write", path, error) from error
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


def write_text(path: Path, text: str) -> None:
    """Writes UTF-8 text atomically."""
    with atomic_file(path) as file:
        file.write(text.encode(errors="backslashreplace"))
