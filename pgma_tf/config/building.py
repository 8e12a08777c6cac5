"""Builds a config from a preset's recipe, and checks and freezes it before use."""

from collections.abc import Collection, Mapping
from typing import Any, TypeAlias

from ml_collections import ConfigDict, FrozenConfigDict

from pgma_tf.config import plugins
from pgma_tf.config.editable import Editable, Recipe, resolved
from pgma_tf.config.presets import METHOD_OF_PRESET
from pgma_tf.config.schema import SCHEMA, Settings, checked, unknown_key
from pgma_tf.errors import UserError, unknown

Config: TypeAlias = ConfigDict


def build_config(preset: str, common: Settings, recipes: Mapping[str, Recipe]) -> Config:
    """Returns an experiment's config.

    Args:
        preset: The key of `recipes` to follow.
        common: What all of the experiment's presets share, over the schema's defaults.
        recipes: For each preset, its settings as a function of the method and the task count.
            They follow later changes of those two, so `--config.data.num_tasks=5` brings the
            settings tuned for five tasks. A field that the user sets keeps the user's value.
    """
    if preset not in recipes:
        raise unknown("preset", preset, recipes)
    method = {"method": METHOD_OF_PRESET[preset]} if preset in METHOD_OF_PRESET else {}
    return Editable(method | common | {"preset": preset}, recipes[preset], {})


def from_settings(settings: Settings) -> Config:
    """Returns a config with `settings` over the defaults. They may be for several methods."""
    return Editable({}, None, _checked(settings), excused=settings)


def flatten(config: Config | Mapping[str, Any]) -> Settings:
    """Returns the values of a config, or of its nested dictionary, by dotted key."""
    settings: Settings = {}
    for name, value in config.items():
        if isinstance(value, ConfigDict | Mapping):
            settings |= {f"{name}.{key}": inner for key, inner in flatten(value).items()}
        else:
            settings[name] = value
    return settings


def freeze(config: Config | Mapping[str, Any]) -> Config:
    """Returns a checked copy, complete with defaults, that later changes do not reach."""
    settings = resolved({}, None, _checked(flatten(config)))
    if misspelt := set(settings["follow_data"]) - settings.keys():
        raise unknown_key(min(misspelt), settings)
    if isinstance(config, Editable):
        plugins.require_read(config.given.keys() - config.excused, settings)
        settings["follow_data"] = tuple(k for k in settings["follow_data"] if k not in config.given)
    frozen = _frozen(settings)
    _check_protocol(frozen.data)
    if frozen.train.batch_size < 2:
        raise UserError("config.train.batch_size must be at least 2: the MMD compares examples.")
    if not frozen.replay.with_replacement and frozen.replay.batch_size > frozen.replay.bank_size:
        raise UserError(
            "Without replacement, config.replay.batch_size cannot exceed config.replay.bank_size."
        )
    if frozen.train.distribute != "none" and frozen.train.xla:
        raise UserError("config.train.distribute does not go with config.train.xla. Leave one out.")
    return frozen


def _check_protocol(data: Config) -> None:
    if data.class_order and data.order_seed is not None:
        raise UserError("Give config.data.class_order or config.data.order_seed, not both.")
    if data.scenario == "shuffled" and (data.classes_per_task or data.order_seed is not None):
        raise UserError(
            "Each shuffled task has all classes. Leave out config.data.classes_per_task and "
            "config.data.order_seed."
        )
    if data.classes_per_task and len(data.classes_per_task) != data.num_tasks:
        raise UserError(
            f"config.data.classes_per_task makes {len(data.classes_per_task)} tasks, but "
            f"config.data.num_tasks is {data.num_tasks}. Make them agree."
        )


def _checked(settings: Settings) -> Settings:
    schema = plugins.schema_for(settings)
    return {key: checked(key, value, schema) for key, value in settings.items()}


def _frozen(settings: Settings) -> Config:
    nested: dict[str, Any] = {}
    for key, value in settings.items():
        section, _, name = key.rpartition(".")
        (nested.setdefault(section, {}) if section else nested)[name] = value
    return FrozenConfigDict(nested)


def as_stored(values: Config | Mapping[str, Any]) -> Config:
    """Returns a config from a file, frozen. It imports nothing.

    So the settings that its method and extractor declare stay unchecked, until `freeze`.
    """
    settings = {key: setting.default for key, setting in SCHEMA.items()}
    for key, value in flatten(values).items():
        is_declared = "." in key and key.partition(".")[0] not in plugins.OUR_SECTIONS
        settings[key] = value if is_declared else checked(key, value, SCHEMA)
    return _frozen(settings)


def portable(config: Config) -> dict[str, Any]:
    """Returns a config as stored files hold it: without this machine's data folder and devices."""
    values = config.to_dict()
    values["data"]["dir"] = None
    values["train"]["distribute"] = "none"
    return values


def identity(config: Config) -> Settings:
    """Returns the portable settings that a run reads. Two configs that agree in them are one."""
    settings = flatten(portable(config))
    return restricted(settings, plugins.keys_read(settings))


def restricted(settings: Settings, keys: Collection[str]) -> Settings:
    """Returns the settings among some keys, also in the list of those that follow the data."""
    following = tuple(key for key in settings["follow_data"] if key in keys)
    return {key: settings[key] for key in keys if key in settings} | {"follow_data": following}


def left_to_preset(config: Config | Mapping[str, Any]) -> set[str]:
    """Returns the keys whose values come from the preset, since the user has not set them."""
    if not isinstance(config, Editable):
        return set()
    # The top level and `data` name the run, so a workdir never supplies them.
    keys = {key for key in flatten(config) if "." in key and not key.startswith("data.")}
    return {*keys, "data.sort_rows", "retired"} - config.given.keys()
