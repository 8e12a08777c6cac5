"""Builds a config from a preset's recipe, and checks and freezes it before use."""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from ml_collections import ConfigDict, FieldReference, FrozenConfigDict

from pgma_tf.config.schema import SCHEMA
from pgma_tf.errors import UserError, unknown

Config: TypeAlias = ConfigDict
Settings = dict[str, Any]  # By dotted key: {"solver.keep": 0.9}.
Recipe = Callable[[str, int], Settings]  # From the method and the task count.

_ADDED_KEYS = (  # Since format 1.
    "data.sort_rows",
    "features.recipe",
    "features.precision",
    "solver.init_scale",
    "solver.fresh_codes",
    "hypernetwork.output_dropout",
    "hypernetwork.init_scale",
    "wae.batch_norm",
    "wae.shared_prior",
    "wae.pretrain_target",
    "replay.with_replacement",
    "train.batches",
    "train.shared_adam_count",
    "train.distribute",
    "train.xla",
)


class _Recommended(FieldReference):
    """A field that follows a recipe, as the method and task count change, until it is set."""

    def __init__(self, key: str, field: FieldReference, recipe: Recipe, config: Config) -> None:
        super().__init__(field.get(), field.get_type())
        self._key = key
        self._recipe: Recipe | None = recipe
        self._inputs = config.get_ref("method"), config.data.get_ref("num_tasks")

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)  # The base class would copy only its own attributes.

    @property
    def is_set(self) -> bool:
        return self._recipe is None

    def set(self, value: Any, type_safe: bool = True) -> None:
        self._recipe = None
        super().set(value, type_safe)

    def get(self) -> Any:
        if self._recipe is None:
            return super().get()
        method, num_tasks = (reference.get() for reference in self._inputs)
        settings = self._recipe(method, num_tasks or 1)
        for key in settings.keys() - SCHEMA.keys():
            raise _unknown_key(key)
        return settings.get(self._key, super().get())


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
    for key in SCHEMA:
        section, _, name = key.rpartition(".")
        if section not in ("", "data") or key == "data.sort_rows":  # The others name the run.
            field = FieldReference(config[key], SCHEMA[key].rule.type)
            del config[section][name]  # Assigning alone would only refill the old field.
            config[section][name] = _Recommended(key, field, recipes[preset], config)
    return config.lock()


def from_settings(settings: Mapping[str, Any]) -> Config:
    """Returns a locked config with `settings` over the schema's defaults."""
    values = {key: entry.default for key, entry in SCHEMA.items()}
    values |= {key: checked(key, value) for key, value in settings.items()}
    config = ConfigDict()
    for key, value in values.items():
        section, _, name = key.rpartition(".")
        if section and section not in config:
            config[section] = ConfigDict()
        (config[section] if section else config)[name] = FieldReference(
            value, SCHEMA[key].rule.type
        )
    return config.lock()


def checked(key: str, value: Any) -> Any:
    """Returns `value` if the schema allows it for `key`, a list as a tuple."""
    if key not in SCHEMA:
        raise _unknown_key(key)
    value = tuple(value) if isinstance(value, list) else value
    if not SCHEMA[key].rule.allows(value):
        raise UserError(f"config.{key} is {value!r}, but must be {SCHEMA[key].rule.words}.")
    return value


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
    settings = flatten(config)
    following = checked("follow_data", settings.get("follow_data", ()))
    settings["follow_data"] = tuple(key for key in following if not _is_set(config, key))
    frozen = FrozenConfigDict(from_settings(settings).to_dict())
    shares, layers = frozen.solver.generated, len(frozen.solver.hidden) + 1
    if frozen.method == "pgma" and len(shares) != layers:
        raise UserError(
            f"config.solver.generated is {shares}, but the solver has {layers} layers. Give one "
            "share for each hidden layer and one for the output layer."
        )
    if frozen.train.batch_size < 2:
        raise UserError("config.train.batch_size must be at least 2: the MMD compares examples.")
    if not frozen.replay.with_replacement and frozen.replay.batch_size > frozen.replay.bank_size:
        raise UserError(
            "Without replacement, config.replay.batch_size cannot exceed config.replay.bank_size."
        )
    if frozen.train.distribute != "none" and (frozen.train.xla or frozen.method == "lda"):
        raise UserError(
            "config.train.distribute goes neither with config.train.xla nor with lda, which takes "
            "no steps. Leave one of them out."
        )
    return frozen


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
    return {key for key in SCHEMA if not getattr(_recommended(config, key), "is_set", True)}


def _is_set(config: Config | Mapping[str, Any], key: str) -> bool:
    """Tells whether the user has given a value of their own to a field that had a recipe."""
    if key not in SCHEMA:
        raise _unknown_key(key)
    field = _recommended(config, key)
    return field is not None and field.is_set


def _recommended(config: Config | Mapping[str, Any], key: str) -> _Recommended | None:
    section, _, name = key.rpartition(".")
    if not isinstance(config, ConfigDict) or isinstance(config, FrozenConfigDict):
        return None
    field = config[section].get_ref(name) if name in config.get(section, ()) else None
    return field if isinstance(field, _Recommended) else None


def _unknown_key(key: str) -> UserError:
    # A bare name, or one in the wrong section, is nearer to its key than any spelling is.
    same_name = [k for k in SCHEMA if k.rpartition(".")[2] == key.rpartition(".")[2]]
    if same_name:
        return UserError(f"Unknown config key '{key}'. Did you mean {' or '.join(same_name)}?")
    return UserError(f"{unknown('config key', key, SCHEMA)} `pgma config` lists the keys.")
