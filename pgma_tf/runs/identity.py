"""The one notion of "the same run", for workdirs, searches, tables, comparisons and `learn`."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from pgma_tf import storage
from pgma_tf.config import AUTO, Config, Settings, plugins
from pgma_tf.config.schema import SCHEMA
from pgma_tf.config.stored import settings_read, stored_settings
from pgma_tf.data import files
from pgma_tf.data.vectors import reads_vectors, vectors_on_disk
from pgma_tf.storage import code_hash

# These change no result; the data is known by its checksums.
FREE_KEYS = ("data.dir", "data.path", "train.checkpoint_seconds", "train.distribute")
# Runs that differ only in these repeat each other.
REPEAT_KEYS = ("seed", "train.eval_every", "train.keep_stages")


@dataclasses.dataclass(frozen=True)
class Identity:
    """All that a run's results depend on. What only one of two runs knows does not part them."""

    settings: Settings  # Those that the run reads.
    # Hashes, as under "data" in `results.json`: "sha256" of the data, "sources" of the code and
    # files that the config names, and "features" of the fitted extractor.
    inputs: Mapping[str, Any]
    first_task: tuple[int, ...] = ()  # The classes that the extractor was fitted to.

    @classmethod
    def of(cls, config: Config, inputs: Mapping[str, Any] | None = None) -> "Identity":
        """Returns that of a run with a resolved config."""
        return cls(settings_read(config), inputs or {})

    @classmethod
    def of_stored(cls, run: Mapping[str, Any]) -> "Identity":
        """Returns that of stored results, or of their "config" alone. It imports no user's code."""
        settings = stored_settings(run["config"])
        if settings["method"] in plugins.METHODS:
            unread = SCHEMA.keys() - plugins.keys_read({"method": settings["method"]})
            settings = {key: value for key, value in settings.items() if key not in unread}
        first_task, *_ = run.get("tasks", [()])
        return cls(settings, run.get("data", {}), tuple(first_task))

    def changed_settings(self, stored: "Identity") -> list[str]:
        """Returns the keys in which this run differs from one that began earlier."""
        old, new = stored.settings, self.settings
        free = set(FREE_KEYS)
        if new["name"] == "custom":  # Its presets only choose the method.
            free.add("preset")
        if old.get("plus.weights") is None:  # The model has its own.
            free.add("plus.weights")
        if not new["features.categorical"]:  # The table decides.
            free.add("features.categorical")
        if (old["data.scenario"], new["data.scenario"]) == ("given", "disjoint"):  # The data does.
            free |= {"data.scenario", "data.num_tasks"}
        if new["features.kind"] in ("pixels", "patches") or new["features.model"]:
            free.add("features.steps")  # No CNN is trained.
        return [key for key in new if key not in free and old.get(key, new[key]) != new[key]]

    def has_other_data(self, other: "Identity") -> bool:
        """Compares by content, so files may be moved. One run may have taken more checksums."""
        checksums = (run.inputs.get("sha256", {}).items() for run in (self, other))
        fewer, more = sorted(checksums, key=len)
        return not fewer <= more

    def changed_sources(self, other: "Identity") -> list[str]:
        """Returns the keys that name other code or another file."""
        return code_hash.changed(other.inputs.get("sources", {}), self.inputs.get("sources", {}))

    def has_other_features(self, other: "Identity") -> bool:
        """Tells whether one extractor, fitted to one first task, gave two runs other features.

        A CNN differs with the processor and the threads that trained it, which moves every figure.
        """
        keys = ("name", "data.num_tasks", "features.kind", "features.model")
        is_one_extractor = all(self.settings[key] == other.settings[key] for key in keys)
        is_fitted_alike = is_one_extractor and self.first_task == other.first_task
        return is_fitted_alike and self.inputs.get("features") != other.inputs.get("features")

    def repeats(self, other: "Identity") -> bool:
        """Tells whether two runs are seeds of one experiment, whose features may follow those."""
        changed = {*self.changed_settings(other), *other.changed_settings(self)}
        if changed.difference(REPEAT_KEYS):
            return False
        return not (self.has_other_data(other) or self.changed_sources(other))

    def digest(self, *more: Any) -> str:
        """Returns a hash of the settings and the sources, to tell a checkpoint's run by."""
        settings = self.settings | {"train.checkpoint_seconds": None}
        return storage.digest(*more, settings, self.inputs["sources"])


def changed_keys(stored: Mapping[str, Any], config: Config) -> list[str]:
    """Returns the settings in which `config` differs from a stored one."""
    return Identity.of(config).changed_settings(Identity.of_stored({"config": stored}))


def sources_of(config: Config) -> dict[str, str]:
    """Returns a hash for each key that names outside code, or a file that is on disk."""
    hashes = code_hash.of_classes(config)
    model = config.features.model
    if model and model != AUTO:
        if (path := storage.user_path(model)).exists():
            hashes["features.model"] = files.sha256(path)
    elif reads_vectors(config) and (vectors := vectors_on_disk(config)):
        hashes["features.vectors"] = files.sha256(vectors)
    return hashes
