"""A run's folder: its config, its lock, and the checkpoints from which a rerun continues."""

import contextlib
import dataclasses
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from pgma_tf import console, datasets, storage
from pgma_tf.config import AUTO, Config, flatten, plugins, replaced, resolve
from pgma_tf.config.loading import run_file
from pgma_tf.config.plugins import is_outside
from pgma_tf.config.resolving import given_values, undecided
from pgma_tf.config.schema import SCHEMA
from pgma_tf.config.stored import differences, portable, stored_settings
from pgma_tf.config.values import nested
from pgma_tf.errors import UserError
from pgma_tf.reporting.results import Results, read_results
from pgma_tf.runs.identity import Identity, changed_keys, sources_of
from pgma_tf.storage import ownership
from pgma_tf.storage.model_files import MANIFEST
from pgma_tf.training.driver import Snapshot, read_checkpoint, write_checkpoint

_WAYS_OUT = "Go back to what that run used, choose another --workdir, or delete that folder."


@dataclasses.dataclass
class History:
    """What a run has measured so far."""

    data: dict[str, Any]  # The copy of the data that it was measured on.
    stages: list[dict[str, Any]] = dataclasses.field(default_factory=list)  # One a learned task.
    points: list[dict[str, Any]] = dataclasses.field(default_factory=list)  # Of the curves.
    seconds: float = 0.0


def asked_for(run: Results, keys: Collection[str] | None = None) -> dict[str, Any]:
    """Returns a stored run's config with "auto" in what the data decided, or in such `keys`."""
    decided = [key for key in run.get("from_data", ()) if keys is None or key in keys]
    return nested(flatten(run["config"]) | dict.fromkeys(decided, AUTO))


class Workdir:
    """The files of one run.

    After a task the checkpoint is written first and the model second. The model's count of tasks
    says how much of the checkpoint holds, so a kill between the two loses only that task.
    """

    def __init__(
        self, path: Path, is_writer: bool = True, accept_changed_code: bool = False
    ) -> None:
        """Names the files; nothing is created yet. Of several workers, one `is_writer`."""
        self.path = path
        self.is_writer = is_writer
        self._accepted = plugins.CLASS_KEYS if accept_changed_code else ()
        self.stages = path / "stages"
        self.model = path / "model"
        self.results = path / "results.json"
        self.curves = path / "curves.png"
        self.confusion = path / "confusion.png"
        self.tensorboard = path / "tensorboard"
        self._config = path / "config.json"
        self.checkpoint = path / "checkpoints" / "checkpoint.json"

    @property
    def has_model(self) -> bool:
        """Whether a task has been learned and saved."""
        return (self.model / MANIFEST).exists()

    def continued(self, config: Config, given: Config) -> Config:
        """Returns a resolved config, with the stored run's values where `given` left them open.

        So a run outlives a change of its preset. `check` refuses any other difference.
        """
        run = self.stored()
        if run is None:
            return config
        stored = asked_for(run, undecided(config))
        keys = changed_keys(stored, config)
        if not keys:
            return config
        old, new = stored_settings(stored), flatten(config)
        # A stored name of a module is never taken over, since that would import it.
        fixed = _fixed_keys(given) | {key for key in plugins.CLASS_KEYS if is_outside(old[key])}
        if others := [key for key in keys if key in fixed]:
            raise self._other_config(others, stored, config)
        console.say(
            f"The run in {self.path} keeps the values that it began with. For the preset's "
            f"present ones, choose another --workdir.{differences(keys, old, new)}"
        )
        unchanged = {key: new[key] for key in old if key in new and key not in keys}
        return resolve(nested(old | unchanged) | {"allow_unread": True})

    def check(self, config: Config, ignoring: Collection[str] = ()) -> None:
        """Refuses a folder that holds work done with another config, other data or other code."""
        run = self.stored()
        if run is None:
            if config.train.keep_stages and self.stages.exists() and not self._config.exists():
                raise ownership.not_ours(self.stages, "choose another --workdir")
            return
        stored = asked_for(run, undecided(config))
        if keys := [key for key in changed_keys(stored, config) if key not in ignoring]:
            raise self._other_config(keys, stored, config)
        if "data" in run:
            checksums = datasets.checksums(config.data) if "sha256" in run["data"] else None
            present = Identity.of(
                config, {"sha256": checksums or {}, "sources": sources_of(config)}
            )
            self._require_same_inputs(present, Identity.of(config, run["data"]))

    def data_settings(self, config: Config) -> Config:
        """Returns `config.data`. A run that began without a file's own tasks goes on without."""
        run = self.stored()
        if run and run["config"]["data"]["scenario"] != "given":
            return replaced(config, {"data.task_column": None}).data
        return config.data

    def stored(self) -> Results | None:
        """Returns the run's results or, if it has only begun, their "config" and "from_data"."""
        self._require_ours()
        if self.results.exists():
            return read_results(self.results)
        if self._config.exists() and (self.checkpoint.exists() or self.has_model):
            config = storage.read_json(self._config)
            del config["format_version"]
            from_data = config.pop("from_data", [])
            return {"config": config, "from_data": from_data}
        return None

    def _require_ours(self) -> None:
        """Refuses a folder that has files of the user's under the names that a run writes."""
        way_out = "choose another --workdir"
        if self.results.exists():  # A finished run writes nothing, so edits do no harm.
            if not ownership.began_as_ours(self.results):
                raise ownership.not_ours(self.results, way_out)
            return
        ownership.require_replaceable_json(self._config, way_out)
        pictures = self.curves, self.confusion
        for path in (*pictures, self.model, self.checkpoint.parent, self.tensorboard):
            is_used = path.is_file() or any(p.name != storage.LOCK for p in path.glob("*"))
            if is_used and not self._config.exists():
                raise ownership.not_ours(path, way_out)
        for path in (self.model / MANIFEST, self.checkpoint):
            ownership.require_replaceable_json(path, way_out)
        for path in pictures:
            ownership.require_replaceable(path, way_out)

    def _other_config(self, keys: list[str], stored: dict[str, Any], config: Config) -> UserError:
        lines = differences(keys, stored_settings(stored), flatten(config))
        return UserError(f"{self.path} holds a run with another config:{lines}\n{_WAYS_OUT}")

    def _require_same_inputs(
        self, present: Identity, stored: Identity, has_learned: bool = True
    ) -> None:
        if present.has_other_data(stored):
            raise UserError(f"{self.path} holds a run on another copy of the data.\n{_WAYS_OUT}")
        keys = [key for key in present.changed_sources(stored) if key not in self._accepted]
        if has_learned and keys:
            accept = " If the code still computes the same, give --accept_changed_code."
            raise UserError(
                f"{self.path} holds a run from before a change to the code or file that "
                f"config.{keys[0]} names.\n{_WAYS_OUT}{accept * (keys[0] in plugins.CLASS_KEYS)}"
            )

    @contextlib.contextmanager
    def claim(self, config: Config) -> Iterator[None]:
        """Holds the folder for this process and this config."""
        with storage.locked(self.path, "workdir"), storage.locked(self.model, "model"):
            self.check(config)
            if self.stored() is None:
                self.save_config(config, undecided(config))
            yield

    def save_config(self, config: Config, from_data: list[str]) -> None:
        """Stores the config, and which of its keys the first task decides."""
        storage.write_json(self._config, portable(config) | {"from_data": from_data})

    def save_checkpoint(self, history: History, snapshot: Snapshot | None = None) -> None:
        """Stores the measurements and, within a task, the state of training."""
        write_checkpoint(self.checkpoint, dataclasses.asdict(history), snapshot)

    def load_checkpoint(
        self, config: Config, data: dict[str, Any], tasks_learned: int
    ) -> tuple[History, Snapshot | None]:
        """Returns where the run stands, given the number of tasks that its model has learned."""
        if not tasks_learned and not self.checkpoint.exists():
            return History(data), None
        content, snapshot = read_checkpoint(self.checkpoint)
        present, stored = Identity.of(config, data), Identity.of(config, content["data"])
        self._require_same_inputs(present, stored, has_learned=tasks_learned > 0)
        is_changed = present.changed_sources(stored) or present.has_other_features(stored)
        if is_changed and not tasks_learned:
            console.say("The features or the code have changed, so task 1 starts again.")
            return History(data), None
        sources = stored.inputs.get("sources", {}) | data["sources"]  # A file may have gone.
        data = data | {"sources": sources}
        is_mid_task = snapshot is not None and len(content["stages"]) == tasks_learned
        points = [p for p in content["points"] if p["stage"] < tasks_learned + is_mid_task]
        history = History(data, content["stages"][:tasks_learned], points, content["seconds"])
        return history, snapshot if is_mid_task else None

    def keep_only_results(self) -> None:
        """Deletes the rest of a finished run. Its results include its config."""
        for bundle in (self.model / MANIFEST, self.checkpoint):
            storage.remove_bundle(bundle)
        with contextlib.suppress(OSError):
            (self.model / storage.LOCK).unlink()
        if ownership.is_replaceable_json(self._config):
            storage.remove(self._config)
        ownership.remove_if_empty([self.model, self.checkpoint.parent])


def _fixed_keys(given: Config) -> set[str]:
    """Returns the keys that a stored run never supplies: the user's, and those that name a run."""
    naming = {key for key in SCHEMA if "." not in key or key.startswith("data.")}
    if not given.get("experiment"):  # With no preset, every value is the user's.
        return naming | flatten(resolve(given)).keys()
    fixed = (naming | given_values(given).keys()) - {"retired"}
    common = run_file(given["experiment"])["COMMON"]
    for key in ("data.sort_rows", "data.validation"):  # An experiment may change these.
        if flatten(given)[key] == common.get(key, SCHEMA[key].default):
            fixed.remove(key)
    return fixed
