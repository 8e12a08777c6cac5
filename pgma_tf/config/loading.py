"""Makes the config that a user edits, from an experiment's name or file."""

import functools
import runpy
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from pgma_tf.config import plugins
from pgma_tf.config.schema import SCHEMA
from pgma_tf.config.values import AUTO, Config, Settings, checked, flatten, nested
from pgma_tf.errors import UserError, unknown


class _WithDeclaredSections(ConfigDict):
    """A `ConfigDict` in which a section appears once the config names a class that declares it."""

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_") and name not in self:
            declared = nested(dict.fromkeys(plugins.schema_for(flatten(self)), AUTO))
            if name in declared:
                with self.unlocked():
                    self[name] = declared[name]
        return super().__getattr__(name)


def get_config(name: str) -> Config:
    """Returns a new config. What its preset tunes is "auto", until `resolve` fills that in.

    It runs the file's own `get_config`, which in our experiments calls `build_config`.

    Args:
        name: A shipped experiment or the path of a Python file with a `get_config` function,
            and after a colon an optional preset: "mnist", "mnist:paper", "my/config.py".
    """
    file, colon, preset = str(name).rpartition(":")
    if not colon or preset.endswith(".py"):
        file, preset = str(name), ""
    try:
        build = run_file(file)["get_config"]
        made = build(preset) if preset else build()
        values = made.to_dict(preserve_field_references=True)
    except UserError:
        raise
    except Exception as error:
        raise UserError(
            f"{file} failed with {type(error).__name__}: {error}. It must define get_config(), "
            "which returns a ConfigDict."
        ) from error
    # A file of the user's may hold settings for several methods.
    values["allow_unread"] = file not in shipped_experiments()
    return _WithDeclaredSections(values, type_safe=False)


def build_config(file: str, preset: str) -> Config:
    """Returns the config of an experiment file, which defines `COMMON` and `PRESETS`.

    `COMMON` holds what the presets share. `PRESETS` maps each one's name to a function from the
    method and the number of tasks to its settings.
    """
    path = Path(file).resolve()
    experiment = path.stem if path in shipped_experiments().values() else str(path)
    names = run_file(experiment)
    if preset not in names["PRESETS"]:
        raise unknown("preset", preset, names["PRESETS"])
    values: Settings = dict.fromkeys(SCHEMA, AUTO)
    for key, setting in SCHEMA.items():
        if key in ("name", "seed") or key.startswith("data."):  # No preset tunes these.
            values[key] = names["COMMON"].get(key, setting.default)
    values["data.num_tasks"] = AUTO  # It may follow `data.classes_per_task`.
    values.update(experiment=experiment, preset=preset, allow_unread=False)
    return _WithDeclaredSections(nested(values), type_safe=False)


@functools.cache
def shipped_experiments() -> dict[str, Path]:
    """Returns the experiment files by name. A wheel has them inside the package."""
    package = Path(__file__).resolve().parents[1]
    folder = package / "experiments"
    if not folder.is_dir():
        folder = package.parent / "experiments"
    return {path.stem: path for path in sorted(folder.glob("[a-z]*.py"))}


def run_file(file: str) -> dict[str, Any]:
    """Returns what a shipped experiment, or the Python file at a path, defines."""
    shipped = shipped_experiments()
    if file in shipped:
        return _run_once(shipped[file], shipped[file].stat().st_mtime_ns)
    if Path(file).is_file():
        return runpy.run_path(file)
    if file.endswith(".py"):
        raise UserError(f"There is no file {file}. Give its path, or one of: {', '.join(shipped)}.")
    raise unknown("experiment", file, shipped)


@functools.cache  # A grid resolves hundreds of configs.
def _run_once(path: Path, changed_at: int) -> dict[str, Any]:
    return runpy.run_path(str(path))


def apply_overrides(config: Config, overrides: Mapping[str, Any]) -> Config:
    """Sets dotted keys in place and returns `config`. Text is read as on the command line."""
    schema = plugins.schema_for(flatten(config) | dict(overrides))
    for key, value in overrides.items():
        if key in schema:  # `resolve` decides about the others.
            is_none = str(value).lower() == "none" and schema[key].values.optional
            value = checked(key, None if is_none else value, schema)
        section, _, name = key.rpartition(".")
        if section and section not in config:
            config[section] = {}
        holder = config[section] if section else config
        holder[name] = value
    return config
