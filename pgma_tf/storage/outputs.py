"""Writes files that are for people: tables, figures, predictions and reports."""

import contextlib
import hashlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO

from pgma_tf.storage import ownership
from pgma_tf.storage.atomic import atomic_file


def write_outputs(contents: Mapping[Path, str | bytes], overwrite: bool = False) -> None:
    """Writes all of some files or, if one is in the way and there is no `overwrite`, none."""
    encoded = {
        path: content.encode(errors="backslashreplace") if isinstance(content, str) else content
        for path, content in contents.items()
    }
    for path, content in encoded.items():
        is_file = path.is_file() and not ownership.is_stream(path)
        loses_nothing = is_file and ownership.sha256(path) == hashlib.sha256(content).hexdigest()
        if not (overwrite or loses_nothing):
            ownership.require_replaceable(path)
    for path, content in encoded.items():
        with output_file(path, overwrite=True) as file:
            file.write(content)


@contextlib.contextmanager
def output_file(path: Path, overwrite: bool = False) -> Iterator[IO[bytes]]:
    """Yields a file that replaces `path` once it is complete, and records its hash."""
    if not overwrite:
        ownership.require_replaceable(path)
    with atomic_file(path) as file:
        yield file
        if ownership.is_stream(path):
            return
        if not overwrite:  # It may have been edited while we wrote.
            ownership.require_replaceable(path)
        file.seek(0)
        written = hashlib.file_digest(file, "sha256")  # type: ignore[call-overload]
        ownership.record(path, written.hexdigest())
