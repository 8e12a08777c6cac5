"""The checkpoint and cached features of a task that the learn command has not finished.

They derive from the examples. So they lie in the user's own cache, never in the model's folder,
which may be copied or shared, and they go when the task is done.
"""

import contextlib
import re
from pathlib import Path

from pgma_tf import storage
from pgma_tf.errors import UserError
from pgma_tf.storage import ownership
from pgma_tf.training.driver import read_checkpoint, write_checkpoint

_CHECKPOINT = "checkpoint.json"


class Unfinished:
    """The folder of one user's unfinished work on one model."""

    def __init__(self, model: Path) -> None:
        """Names the folder; nothing is created yet."""
        name = storage.digest(str(model.resolve()), str(storage.user_path("~")))
        self.folder = storage.cache_dir() / f"unfinished-{name}"
        self.checkpoint = self.folder / _CHECKPOINT
        self._in_model = model / ".unfinished"  # Up to format 3.

    def exists(self) -> bool:
        """Tells whether a task was begun and not finished."""
        return self.folder.exists() or self._in_model.exists()

    def create(self) -> Path:
        """Returns the folder, which no other user can read."""
        try:
            self.folder.mkdir(0o700, parents=True, exist_ok=True)
        except OSError as error:
            raise UserError(
                f"Cannot use {self.folder} for unfinished work: {error.strerror}. Set "
                "PGMA_CACHE_DIR to a folder that you can write to."
            ) from error
        return self.folder

    def take_from_model(self) -> None:
        """Moves the checkpoint that an earlier release left in the model's folder."""
        with contextlib.suppress(UserError):  # There is none, or the task just starts again.
            notes, snapshot = read_checkpoint(self._in_model / _CHECKPOINT)
            if snapshot:
                self.create()
                own_notes = {name: notes.get(name) for name in ("key", "task")}
                write_checkpoint(self.checkpoint, own_notes, snapshot)
        _clear(self._in_model)

    def clear(self, only_of_task: str | None = None) -> None:
        """Removes the folder, unless it is that of another task."""
        is_checked = only_of_task and self.checkpoint.exists()
        if not is_checked or storage.read_json(self.checkpoint).get("task") == only_of_task:
            _clear(self.folder)

    def remove_features(self) -> None:
        """Removes all but the checkpoints."""
        _remove_features(self.folder)


def _clear(folder: Path) -> None:
    for bundle in folder.glob(f"*{_CHECKPOINT}"):
        storage.remove_bundle(bundle)
    storage.remove_bundle(folder / _CHECKPOINT)  # A kill may have left its arrays alone.
    _remove_features(folder)


def _remove_features(cache: Path) -> None:
    folders = [path for path in cache.glob("*") if path.is_dir()]
    for folder in (*folders, cache):
        # Cache entries are named by a hash of their content.
        entries = [p for p in folder.glob("*") if re.fullmatch(r"[0-9a-f]{32}\.(npz|lock)", p.name)]
        ours = [path for path in entries if ownership.is_signed(path) or not path.stat().st_size]
        for path in (*ours, *ownership.abandoned(folder)):
            storage.remove(path)
    ownership.remove_if_empty([*folders, cache])
