"""The one way to keep unfinished training on disk, and to continue from it."""

import dataclasses
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pgma_tf import storage
from pgma_tf.storage import Arrays


@dataclasses.dataclass(frozen=True)
class Snapshot:
    """What is needed to continue from the middle of a task, beside the model at its start."""

    step: int
    seconds: float
    arrays: Arrays


class Checkpoint:
    """A JSON file with its owner's notes and, in the middle of training, a snapshot."""

    def __init__(self, path: Path, every_seconds: float = 0) -> None:
        """Names the file, and starts the clock that says when the next save is due."""
        self.path = path
        self._every_seconds = every_seconds
        self._saved_at = time.perf_counter()

    @property
    def is_due(self) -> bool:
        """Whether enough time has passed since the last save."""
        return time.perf_counter() - self._saved_at >= self._every_seconds

    def save(self, notes: Mapping[str, Any], snapshot: Snapshot | None = None) -> None:
        """Replaces the checkpoint. A kill leaves the old one or the new one."""
        content = dict(notes)
        if snapshot:
            content["snapshot"] = {"step": snapshot.step, "seconds": snapshot.seconds}
        storage.write_bundle(self.path, content, snapshot.arrays if snapshot else {})
        self._saved_at = time.perf_counter()

    def load(self) -> tuple[dict[str, Any], Snapshot | None]:
        """Returns what was saved last."""
        notes, arrays = storage.read_bundle(self.path)
        return notes, Snapshot(**notes["snapshot"], arrays=arrays) if "snapshot" in notes else None

    def remove(self) -> None:
        """Deletes the checkpoint's files."""
        storage.remove_bundle(self.path)
