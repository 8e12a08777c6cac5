"""Configs as files hold them, and how they differ from the present one."""

from collections.abc import Mapping
from typing import Any

from ml_collections import FrozenConfigDict

from pgma_tf.config import plugins
from pgma_tf.config.schema import SCHEMA
from pgma_tf.config.values import Config, Settings, checked, flatten, nested, plain


def portable(config: Config) -> dict[str, Any]:
    """Returns a config as stored files hold it: without this machine's data folder and devices."""
    return nested(flatten(config) | {"data.dir": None, "train.distribute": "none"})


def stored_settings(values: Config | Mapping[str, Any]) -> Settings:
    """Returns the settings of a config from a file. It imports nothing.

    So the settings that its method and extractor declare stay unchecked, until `resolve`.
    """
    settings = {key: setting.default for key, setting in SCHEMA.items()}
    for key, value in flatten(values).items():
        is_declared = "." in key and key.partition(".")[0] not in plugins.OUR_SECTIONS
        settings[key] = plain(value) if is_declared else checked(key, value, SCHEMA)
    return settings


def as_stored(values: Config | Mapping[str, Any]) -> Config:
    """Returns a config from a file, frozen, with the values of `stored_settings`."""
    return FrozenConfigDict(nested(stored_settings(values)))


def settings_read(config: Config) -> Settings:
    """Returns the portable settings that a run reads. Two configs that agree in them are one."""
    settings = flatten(portable(config))
    return {key: settings[key] for key in plugins.keys_read(settings)}


def differences(keys: list[str], old: Settings, new: Settings) -> str:
    """Returns a line for each key, to follow the first line of an error."""
    return "".join(f"\n  {key}: {old.get(key)!r} there, {new[key]!r} now" for key in keys)
