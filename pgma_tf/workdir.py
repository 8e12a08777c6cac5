"""A run's folder: its config, its lock, and the checkpoints from which a rerun continues."""

import contextlib
import dataclasses
import shutil
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pgma_tf import console, storage
from pgma_tf.config import Config, Settings, flatten, freeze, portable
from pgma_tf.data.sources import checksums_on_disk
from pgma_tf.errors import UserError
from pgma_tf.saved import MANIFEST

if TYPE_CHECKING:
    from pgma_tf.training.loop import Snapshot

# These change no result; the data is known by its checksums.
FREE_KEYS = ("data.dir", "data.path", "train.checkpoint_seconds", "train.distribute")
_UNREAD_WITH_A_MODEL = (
    "features.vectors",
    "features.steps",
    "features.recipe",
    "features.precision",
)
_WAYS_OUT = "Go back to what that run used, choose another --workdir, or delete that folder."


@dataclasses.dataclass
class History:
    """What a run has measured so far."""

    data: dict[str, Any]  # The copy of the data that it was measured on.
    stages: list[dict[str, Any]] = dataclasses.field(default_factory=list)  # One a learned task.
    points: list[dict[str, Any]] = dataclasses.field(default_factory=list)  # Of the curves.
    seconds: float = 0.0


class Workdir:
    """The files of one run.

    After a task the checkpoint is written first and the model second. The model's count of tasks
    says how much of the checkpoint holds, so a kill between the two loses only that task.
    """

    def __init__(self, path: Path, is_writer: bool = True) -> None:
        """Names the files; nothing is created yet. Of several workers, one `is_writer`."""
        self.path = path
        self.is_writer = is_writer
        self.model = path / "model"
        self.results = path / "results.json"
        self.curves = path / "curves.png"
        self.tensorboard = path / "tensorboard"
        self._config = path / "config.json"
        self._checkpoint = path / "checkpoints" / "checkpoint.json"

    @property
    def has_model(self) -> bool:
        """Whether a task has been learned and saved."""
        return (self.model / MANIFEST).exists()

    def continued(self, config: Config, open_keys: Collection[str]) -> Config:
        """Returns `config`, with the stored run's values for the keys that the user left open.

        So a run outlives a change of its preset. `check` refuses any other difference.
        """
        stored, _ = self._stored()
        if stored is None or not (keys := changed_keys(stored, config)):
            return config
        if others := [key for key in keys if key not in open_keys]:
            raise self._other_config(others, stored, config)
        old, new = flatten(freeze(stored)), flatten(config)
        console.say(
            f"The run in {self.path} keeps the values that it began with. For the preset's "
            f"present ones, choose another --workdir.{differences(keys, old, new)}"
        )
        return freeze(new | {key: old[key] for key in keys})

    def check(self, config: Config, ignoring: Collection[str] = ()) -> None:
        """Refuses a folder that holds work done with another config or on other files."""
        stored, checksums = self._stored()
        if stored is None:
            return
        if keys := [key for key in changed_keys(stored, config) if key not in ignoring]:
            raise self._other_config(keys, stored, config)
        if checksums and checksums_on_disk(config.data) not in (None, checksums):
            raise self._other_data()

    def _stored(self) -> tuple[dict[str, Any] | None, dict[str, str] | None]:
        """Returns the config of the work in the folder and, once it is finished, its checksums."""
        if self.results.exists():
            results = storage.read_json(self.results)
            return results["config"], results["data"].get("sha256")
        if self._config.exists() and (self._checkpoint.exists() or self.has_model):
            stored = storage.read_json(self._config)
            del stored["format_version"]
            return stored, None
        return None, None

    def _other_config(self, keys: list[str], stored: dict[str, Any], config: Config) -> UserError:
        lines = differences(keys, flatten(freeze(stored)), flatten(config))
        return UserError(f"{self.path} holds a run with another config:{lines}\n{_WAYS_OUT}")

    def _other_data(self) -> UserError:
        return UserError(f"{self.path} holds a run on another copy of the data.\n{_WAYS_OUT}")

    @contextlib.contextmanager
    def claim(self, config: Config) -> Iterator[None]:
        """Holds the folder for this process and this config."""
        with storage.locked(self.path, "workdir"), storage.locked(self.model, "model"):
            self.check(config)
            storage.write_json(self._config, portable(config))
            yield

    def save_checkpoint(self, history: History, snapshot: "Snapshot | None" = None) -> None:
        """Stores the measurements and, within a task, the state of training."""
        content = dataclasses.asdict(history)
        if snapshot:
            content["snapshot"] = {"step": snapshot.step, "seconds": snapshot.seconds}
        storage.write_bundle(self._checkpoint, content, snapshot.arrays if snapshot else {})

    def load_checkpoint(
        self, data: dict[str, Any], tasks_learned: int
    ) -> tuple[History, "Snapshot | None"]:
        """Returns where the run stands, given the number of tasks that its model has learned."""
        from pgma_tf.training.loop import Snapshot

        if not tasks_learned and not self._checkpoint.exists():
            return History(data), None
        content, arrays = storage.read_bundle(self._checkpoint)
        if content["data"] | {"copy": data["copy"]} != data:  # A user's file may be renamed.
            raise self._other_data()
        is_mid_task = "snapshot" in content and len(content["stages"]) == tasks_learned
        points = [p for p in content["points"] if p["stage"] < tasks_learned + is_mid_task]
        history = History(data, content["stages"][:tasks_learned], points, content["seconds"])
        return history, Snapshot(**content["snapshot"], arrays=arrays) if is_mid_task else None

    def keep_only_results(self) -> None:
        """Deletes the rest of a finished run. Its results include its config."""
        self._config.unlink()
        for folder in (self.model, self._checkpoint.parent):
            shutil.rmtree(folder, ignore_errors=True)


def changed_keys(stored: dict[str, Any], config: Config) -> list[str]:
    """Returns the settings in which a stored config differs from `config`."""
    old, new = flatten(freeze(stored)), flatten(config)
    free = {*FREE_KEYS, *set(old["follow_data"]).intersection(new["follow_data"])}
    if old["features.model"] and new["features.model"]:
        free |= set(_UNREAD_WITH_A_MODEL)
    keys = [key for key in new if old[key] != new[key] and key not in free]
    return [key for key in keys if key != "follow_data"] or keys


def differences(keys: list[str], old: Settings, new: Settings) -> str:
    """Returns a line for each key, to follow the first line of an error."""
    return "".join(f"\n  {key}: {old[key]!r} there, {new[key]!r} now" for key in keys)
