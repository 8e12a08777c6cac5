"""Builds a config from a preset's recipe, and checks and freezes it before use."""

from collections.abc import Mapping
from typing import Any, TypeAlias

from ml_collections import ConfigDict, FieldReference, FrozenConfigDict

from pgma_tf.config import plugins
from pgma_tf.config.fields import (
    RECIPE_INPUTS,
    Editable,
    Recipe,
    Recommended,
    Settings,
    TaskCount,
    field_of,
    put,
)
from pgma_tf.config.plugins import Schema
from pgma_tf.config.schema import SCHEMA, unknown_key
from pgma_tf.errors import UserError, unknown

Config: TypeAlias = ConfigDict

_ADDED_KEYS = (  # Since format 1.
    "data.sort_rows",
    "data.order_seed",
    "data.classes_per_task",
    "data.ignore",
    "data.categories",
    "data.sheet",
    "features.categorical",
    "features.recipe",
    "features.precision",
    "solver.init_scale",
    "solver.fresh_codes",
    "hypernetwork.output_dropout",
    "hypernetwork.init_scale",
    "wae.batch_norm",
    "wae.winograd",
    "wae.shared_prior",
    "wae.pretrain_target",
    "replay.with_replacement",
    "plus.same_dropout",
    "train.batches",
    "train.shared_adam_count",
    "train.precision",
    "train.distribute",
    "train.xla",
)


def build_config(preset: str, common: Settings, recipes: Mapping[str, Recipe]) -> Config:
    """Returns an experiment's locked config.

    Args:
        preset: The key of `recipes` to follow.
        common: What all of the experiment's presets share, over the schema's defaults.
        recipes: For each preset, its settings as a function of the method and the task count.
            They follow later changes of those two, so `--config.data.num_tasks=5` brings the
            settings tuned for five tasks. A field that the user sets keeps the user's value.
    """
    if preset not in recipes:
        raise unknown("preset", preset, recipes)
    config = from_settings({**common, "preset": preset}).unlock()
    recipe = recipes[preset]
    for key, entry in config.declare().items():
        if key not in RECIPE_INPUTS:
            put(config, key, Recommended(key, entry._replace(default=config[key]), recipe, config))
    return config.lock()


def from_settings(settings: Mapping[str, Any]) -> Config:
    """Returns a locked config with `settings` over the defaults."""
    schema = plugins.schema_for(settings)
    given = {key: checked(key, value, schema) for key, value in settings.items()}
    config = Editable()
    for key, entry in SCHEMA.items():
        put(config, key, FieldReference(given.get(key, entry.default), entry.rule.type))
    count = TaskCount(config.data.num_tasks, config.data.get_ref("classes_per_task"))
    count.is_set = "data.num_tasks" in given and bool(config.data.classes_per_task)
    put(config, "data.num_tasks", count)
    config.declare()
    config.update_from_flattened_dict({key: given[key] for key in given.keys() - SCHEMA.keys()})
    return config.lock()


def checked(key: str, value: Any, schema: Schema = SCHEMA) -> Any:
    """Returns `value` if the schema allows it for `key`, a list as a tuple."""
    if key not in schema:
        raise unknown_key(key, schema)
    value = tuple(value) if isinstance(value, list) else value
    if not schema[key].rule.allows(value):
        raise UserError(f"config.{key} is {value!r}, but must be {schema[key].rule.words}.")
    return value


def flatten(config: Config | Mapping[str, Any]) -> Settings:
    """Returns the values of a config, or of its nested dictionary, by dotted key."""
    if isinstance(config, Editable):
        config.declare()
    settings: Settings = {}
    for name, value in config.items():
        if isinstance(value, ConfigDict | Mapping):
            settings |= {f"{name}.{key}": inner for key, inner in flatten(value).items()}
        else:
            settings[name] = value
    return settings


def freeze(config: Config | Mapping[str, Any]) -> Config:
    """Returns a checked copy, complete with defaults, that later changes do not reach."""
    settings = flatten(config)
    following = checked("follow_data", settings.get("follow_data", ()))
    settings["follow_data"] = tuple(key for key in following if not _is_set(config, key))
    frozen = FrozenConfigDict(from_settings(settings).to_dict())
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


def as_stored(values: Config | Mapping[str, Any]) -> Config:
    """Returns a config from a file, frozen and with the schema's defaults. It imports nothing.

    So the settings that its method and extractor declare stay unchecked, until `freeze`.
    """
    settings = flatten(values)
    named = {key: checked(key, settings.pop(key)) for key in plugins.CLASS_KEYS if key in settings}
    sections = {key.partition(".")[0] for key in SCHEMA}
    declared = {k: v for k, v in settings.items() if "." in k and k.split(".")[0] not in sections}
    config = ConfigDict(freeze({k: v for k, v in settings.items() if k not in declared}).to_dict())
    for key, value in (named | declared).items():
        put(config, key, value)
    return FrozenConfigDict(config)


def portable(config: Config) -> dict[str, Any]:
    """Returns a config as stored files hold it: without this machine's data folder and devices."""
    values = config.to_dict()
    values["data"]["dir"] = None
    values["train"]["distribute"] = "none"
    return values


def identity(config: Config) -> dict[str, Any]:
    """Returns a config for a hash that is stored. A key added to the schema must not change it."""
    values = portable(config)
    for key in _ADDED_KEYS:
        section, name = key.split(".")
        if values[section][name] == SCHEMA[key].default:
            del values[section][name]
    return values


def left_to_preset(config: Config | Mapping[str, Any]) -> set[str]:
    """Returns the keys whose values come from the preset, since the user has not set them."""
    # The top level and `data` name the run, so a workdir never supplies them.
    keys = [k for k in flatten(config) if not k.startswith("data.") or k == "data.sort_rows"]
    fields = {key: _recommended(config, key) for key in keys}
    return {key for key, field in fields.items() if field is not None and not field.is_set}


def _is_set(config: Config | Mapping[str, Any], key: str) -> bool:
    """Tells whether the user has given a value of their own to a field that had a recipe."""
    if key not in SCHEMA:
        raise unknown_key(key, SCHEMA)
    field = _recommended(config, key)
    return field is not None and field.is_set


def _recommended(config: Config | Mapping[str, Any], key: str) -> Recommended | None:
    if not isinstance(config, ConfigDict) or isinstance(config, FrozenConfigDict):
        return None
    field = field_of(config, key)
    return field if isinstance(field, Recommended) else None
