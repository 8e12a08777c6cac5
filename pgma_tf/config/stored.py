"""Configs as files hold them, and how they differ from the present one."""

from collections.abc import Mapping
from typing import Any

from ml_collections import FrozenConfigDict

from pgma_tf.config import plugins
from pgma_tf.config.schema import SCHEMA
from pgma_tf.config.values import Config, Settings, checked, flatten, nested

# These change no result; the data is known by its checksums.
FREE_KEYS = ("data.dir", "data.path", "train.checkpoint_seconds", "train.distribute")


def portable(config: Config) -> dict[str, Any]:
    """Returns a config as stored files hold it: without this machine's data folder and devices."""
    return nested(flatten(config) | {"data.dir": None, "train.distribute": "none"})


def as_stored(values: Config | Mapping[str, Any]) -> Config:
    """Returns a config from a file, frozen. It imports nothing.

    So the settings that its method and extractor declare stay unchecked, until `resolve`.
    """
    settings = {key: setting.default for key, setting in SCHEMA.items()}
    for key, value in flatten(values).items():
        is_declared = "." in key and key.partition(".")[0] not in plugins.OUR_SECTIONS
        settings[key] = value if is_declared else checked(key, value, SCHEMA)
    return FrozenConfigDict(nested(settings))


def settings_read(config: Config) -> Settings:
    """Returns the portable settings that a run reads. Two configs that agree in them are one."""
    settings = flatten(portable(config))
    return {key: settings[key] for key in plugins.keys_read(settings)}


def changed_keys(stored: dict[str, Any], config: Config) -> list[str]:
    """Returns the settings in which a stored config differs from `config`.

    Keys that the present run does not read, or that the stored one lacks, do not count.
    """
    old, new = flatten(as_stored(stored)), settings_read(config)
    free = set(FREE_KEYS)
    if new["name"] == "custom":  # Its presets only choose the method.
        free.add("preset")
    if old["plus.weights"] is None:  # The model has its own.
        free.add("plus.weights")
    if not new["features.categorical"]:  # The table decides.
        free.add("features.categorical")
    if old["data.scenario"] == "given" and new["data.scenario"] == "disjoint":  # The data decides.
        free |= {"data.scenario", "data.num_tasks"}
    if new["features.kind"] in ("pixels", "patches") or new["features.model"]:
        free.add("features.steps")  # No CNN is trained.
    return [key for key in new if key not in free and old.get(key, new[key]) != new[key]]


def differences(keys: list[str], old: Settings, new: Settings) -> str:
    """Returns a line for each key, to follow the first line of an error."""
    return "".join(f"\n  {key}: {old.get(key)!r} there, {new[key]!r} now" for key in keys)
