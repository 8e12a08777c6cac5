"""Compares a stored config with the present one."""

from typing import Any

from pgma_tf.config.building import Config, as_stored, flatten, identity, restricted
from pgma_tf.config.schema import Settings

# These change no result; the data is known by its checksums.
FREE_KEYS = ("data.dir", "data.path", "train.checkpoint_seconds", "train.distribute")
LENGTH_KEYS = ("train.steps_per_task", "train.epochs", "train.min_steps", "train.max_steps")


def changed_keys(stored: dict[str, Any], config: Config) -> list[str]:
    """Returns the settings in which a stored config differs from `config`.

    Keys that the present run does not read, or that the stored one lacks, do not count.
    """
    new = identity(config)
    old = restricted(flatten(as_stored(stored)), new)
    free = {*FREE_KEYS, *set(old["follow_data"]).intersection(new["follow_data"])}
    if not new["features.categorical"]:  # The table decides.
        free.add("features.categorical")
    if new["features.model"] or new["features.kind"] in ("pixels", "patches"):
        free.add("features.steps")  # No CNN is trained.
    keys = [key for key in new if old.get(key, new[key]) != new[key] and key not in free]
    return [key for key in keys if key != "follow_data"] or keys


def differences(keys: list[str], old: Settings, new: Settings) -> str:
    """Returns a line for each key, to follow the first line of an error."""
    return "".join(f"\n  {key}: {old.get(key)!r} there, {new[key]!r} now" for key in keys)
