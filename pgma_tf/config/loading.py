"""Loads an experiment file by path or short name, and applies overrides given as text."""

import ast
import runpy
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from pgma_tf.config import plugins
from pgma_tf.config.building import Config, flatten, from_settings
from pgma_tf.config.editable import Editable
from pgma_tf.config.schema import SCHEMA, Schema, Settings, checked
from pgma_tf.errors import UserError, unknown


def shipped_experiments() -> dict[str, Path]:
    """Returns the experiment files by name. A wheel has them inside the package."""
    package = Path(__file__).parents[1]
    folder = package / "experiments"
    if not folder.is_dir():
        folder = package.parent / "experiments"
    return {path.stem: path for path in sorted(folder.glob("[a-z]*.py"))}


def get_config(name: str) -> Config:
    """Returns a new config.

    Args:
        name: A shipped experiment or the path of a Python file with a `get_config` function,
            and after a colon an optional preset: "mnist", "mnist:paper", "my/config.py".
    """
    file, colon, preset = str(name).rpartition(":")
    if not colon or preset.endswith(".py"):
        file, preset = str(name), ""
    path = _find(file)
    try:
        build = runpy.run_path(str(path)).get("get_config")
        config = (build(preset) if preset else build()) if build else None
    except UserError:
        raise
    except Exception as error:
        raise UserError(f"{path} failed with {type(error).__name__}: {error}") from error
    if not isinstance(config, ConfigDict):
        raise UserError(f"{path} must define get_config(), which returns a ConfigDict.")
    if not isinstance(config, Editable):
        return from_settings(flatten(config))
    config.excused.update(config.given)  # A file may hold settings for several methods.
    return config


def _find(file: str) -> Path:
    shipped = shipped_experiments()
    if file in shipped:
        return shipped[file]
    if Path(file).is_file():
        return Path(file)
    if file.endswith(".py"):
        raise UserError(f"There is no file {file}. Give its path, or one of: {', '.join(shipped)}.")
    raise unknown("experiment", file, shipped)


def apply_overrides(config: Config, overrides: Mapping[str, Any]) -> Config:
    """Sets dotted keys in place and returns `config`. Text is read as on the command line."""
    fixed = ("preset",) if config.name == "custom" else ("preset", "data.name")
    # The method and the extractor come first, since they may bring the other keys.
    for key, value in sorted(overrides.items(), key=lambda item: item[0] not in plugins.CLASS_KEYS):
        if key in fixed and value != config[key]:
            raise UserError(f"config.{key} comes with the experiment: use --config=NAME:PRESET.")
        schema = SCHEMA if key in SCHEMA else plugins.schema_for(flatten(config))
        config[key] = parse_value(key, value, schema) if isinstance(value, str) else value
    return config


def dealt_out(overrides: Mapping[str, Any], runs: Mapping[Any, Settings]) -> dict[Any, Settings]:
    """Gives each run the overrides, less the keys that only other runs' classes declare."""
    keys = {name: plugins.schema_for(run | dict(overrides)).keys() for name, run in runs.items()}
    free = overrides.keys() - set().union(*keys.values())
    return {name: {k: v for k, v in overrides.items() if k in keys[name] | free} for name in runs}


def share_settings(configs: Sequence[Config]) -> None:
    """Lets one command's configs hold what the user has set, if any of them reads it."""
    given = {key for config in configs for key in config.given.keys() - config.excused}
    plugins.require_read(given, *map(flatten, configs))
    for config in configs:
        config.excused.update(given)


def parse_value(key: str, text: str, schema: Schema = SCHEMA) -> Any:
    """Reads a value for `key`. A tuple needs no brackets: `600,600`."""
    kind = schema[key].values.type if key in schema else str
    value: Any = {"none": None, "true": True, "false": False}.get(text.lower(), text)
    if kind is str:
        is_none = value is None and (key not in schema or schema[key].values.optional)
        return checked(key, None if is_none else text, schema)
    if kind is tuple and schema[key].values.allows(("text",)) and not text.startswith(("(", "[")):
        return checked(key, tuple(name.strip() for name in text.split(",") if name.strip()), schema)
    try:
        value = ast.literal_eval(text)
    except (ValueError, SyntaxError):
        value = () if kind is tuple and not text else value
    if kind is tuple and isinstance(value, int | float):
        value = (value,)
    return checked(key, value, schema)
