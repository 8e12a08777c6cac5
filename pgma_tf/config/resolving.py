"""`resolve` turns the config that a user edits into the one that a run or a model reads."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ml_collections import FrozenConfigDict

from pgma_tf.config import plugins
from pgma_tf.config.loading import run_file
from pgma_tf.config.presets import METHOD_OF_PRESET
from pgma_tf.config.schema import SCHEMA
from pgma_tf.config.values import (
    AUTO,
    Config,
    Schema,
    Settings,
    checked,
    flatten,
    is_auto,
    nested,
    plain,
)
from pgma_tf.errors import UserError, unknown


def resolve(config: Config | Mapping[str, Any]) -> Config:
    """Returns a checked, frozen copy: the defaults, then the preset, then all that is not "auto".

    What the first task decides stays "auto". Resolving the result again changes nothing.
    """
    given = given_values(config)
    tuned: Settings = {}
    if experiment := config.get("experiment"):
        tuned = _preset(run_file(experiment), given)
        require_no_rivals(given, tuned)
    elif "preset" in given and not SCHEMA.keys() <= given.keys():  # In a stored one it is a record.
        raise UserError("config.preset needs an experiment. Begin with pgma_tf.get_config(NAME).")
    schema = plugins.schema_for(tuned | given)
    settings = {key: setting.default for key, setting in schema.items()}
    settings |= tuned | rivals_set_aside(given, tuned) | given

    # A preset may hold keys of a class that does not run. So may a config that serves several runs.
    droppable = settings.keys() - (() if config.get("allow_unread") else given.keys())
    settings = _without_idle_keys(settings, droppable, schema)
    settings = {key: checked(key, value, schema) for key, value in settings.items()}
    if experiment and not config.get("allow_unread"):
        plugins.require_read(given, settings)
    return FrozenConfigDict(nested(settings))


def replaced(config: Config, changes: Settings) -> Config:
    """Returns a resolved config with some values changed."""
    return resolve(flatten(config) | changes)


def undecided(config: Config) -> list[str]:
    """Returns the keys of a resolved config that the first task has yet to decide."""
    return [key for key, value in flatten(config).items() if is_auto(key, value)]


def with_defaults(config: Config, prefix: str = "") -> Config:
    """Gives the undecided keys that begin with `prefix` their defaults."""
    keys = [key for key in undecided(config) if key.startswith(prefix)]
    if not keys:
        return config
    filled = replaced(config, {key: SCHEMA[key].default for key in keys})
    if "solver.generated" in keys:  # It needs a share for each layer.
        filled = replaced(
            filled, {"solver.generated": (0.0,) * len(filled.solver.hidden) + (1 / 3,)}
        )
    return filled


def given_values(config: Config | Mapping[str, Any]) -> Settings:
    """Returns the values that a config does not leave to its preset."""
    values = {key: plain(value) for key, value in flatten(config).items()}
    values.pop("allow_unread", None)
    if values.pop("experiment", None):
        return {key: value for key, value in values.items() if not is_auto(key, value)}
    return values


def _without_idle_keys(settings: Settings, droppable: set[str], schema: Schema) -> Settings:
    """Leaves out the droppable keys whose whole section is not in the schema."""
    sections = nested(schema)
    idle = {key for key in droppable if "." in key and key.partition(".")[0] not in sections}
    return {key: value for key, value in settings.items() if key not in idle}


def _preset(experiment: dict[str, Any], given: Settings) -> Settings:
    """Returns an experiment's settings for the preset, the method and the number of tasks."""
    common, presets = experiment["COMMON"], experiment["PRESETS"]
    preset = given.get("preset", AUTO)
    if preset not in presets:
        raise unknown("preset", preset, presets)
    if common["data.name"] not in ("custom", given.get("data.name")):
        raise UserError("config.data.name comes with the experiment: use --config=custom.")
    method = given.get("method") or METHOD_OF_PRESET.get(preset, "pgma")
    settings = common | rivals_set_aside(given, common) | given
    num_tasks = checked("data.num_tasks", settings.get("data.num_tasks", 2), SCHEMA)
    tuned = presets[preset](plugins.tuned_as(method), num_tasks)
    return common | tuned | {"method": method, "data.num_tasks": num_tasks}


def rivals_set_aside(given: Settings, others: Settings) -> Settings:
    """Of two keys for one thing, the one that the user has set wins over the one in `others`."""
    settings: Settings = {}
    if "train.epochs" in given:
        settings = {"train.steps_per_task": None, "train.min_steps": 1, "train.max_steps": None}
    if given.get("features.kind") and others.get("features.model") != AUTO:
        settings["features.model"] = None
    if sizes := checked("data.classes_per_task", given.get("data.classes_per_task", ()), SCHEMA):
        settings["data.num_tasks"] = len(sizes)
    return settings


def require_no_rivals(given: Settings, others: Settings) -> None:
    """Refuses a value that the user has set, if another key would take its place."""
    settings = others | rivals_set_aside(given, others) | given
    counts_steps = settings.get("train.steps_per_task", SCHEMA["train.steps_per_task"].default)
    for key in ("train.epochs", "train.last_task_epochs", "train.min_steps", "train.max_steps"):
        if given.get(key) and counts_steps:
            raise UserError(
                f"config.{key} has no effect while config.train.steps_per_task is set. Set that to "
                "None, or leave one out."
            )
    kind = given.get("features.kind")
    if kind and given.get("features.model") and not kind.endswith("_model"):
        raise UserError("Give config.features.kind or config.features.model, not both.")


def share_settings(configs: Sequence[Config], keys: Iterable[str]) -> None:
    """Lets one command's configs all hold its `keys`, provided that some run reads each."""
    for config in configs:
        config.allow_unread = True
    plugins.require_read(keys, *(flatten(resolve(config)) for config in configs))
