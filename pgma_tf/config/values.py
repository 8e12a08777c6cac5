"""What a config is made of, and how one value is read and checked."""

import ast
import contextlib
import dataclasses
from collections.abc import Mapping
from typing import Any, TypeAlias

from ml_collections import ConfigDict

from pgma_tf.config.rules import Rule, rule_like
from pgma_tf.errors import UserError, unknown_key

AUTO = "auto"  # Left to the preset or, once a config is resolved, to the first task's data.

Config: TypeAlias = ConfigDict
Settings: TypeAlias = dict[str, Any]  # By dotted key: {"solver.keep": 0.9}.

# These hold the user's own names, which no preset tunes. In them, "auto" is a name too.
_NAMES = (
    *("name", "data.dir", "data.path", "data.sheet", "data.label_column", "data.task_column"),
    *("data.columns", "data.ignore", "data.categories"),
)
_WORDS = {"none": None, "true": True, "false": False}


@dataclasses.dataclass(frozen=True)
class Setting:
    """One key of a config. A method or an extractor declares its own in its `settings`.

    Without a `rule` from `pgma_tf.config.rules`, it takes any value of its default's type.
    """

    default: Any
    meaning: str = ""
    rule: Rule | None = None

    @property
    def values(self) -> Rule:
        """The values that it can take."""
        return self.rule or rule_like(self.default)


Schema: TypeAlias = dict[str, Setting]


def flatten(config: Config | Mapping[str, Any]) -> Settings:
    """Returns the values of a config, or of its nested dictionary, by dotted key."""
    settings = {}
    for name, value in config.items():
        if isinstance(value, ConfigDict | Mapping):
            for key, inner in value.items():
                settings[f"{name}.{key}"] = inner
        else:
            settings[name] = value
    return settings


def nested(settings: Settings) -> dict[str, Any]:
    """Undoes `flatten`."""
    sections: dict[str, Any] = {}
    for key, value in settings.items():
        section, _, name = key.rpartition(".")
        holder = sections.setdefault(section, {}) if section else sections
        holder[name] = value
    return sections


def is_auto(key: str, value: Any) -> bool:
    """Tells whether a value leaves its key to the preset or to the data."""
    return value == AUTO and key not in _NAMES


def checked(key: str, value: Any, schema: Schema) -> Any:
    """Returns `value` in its key's type, if the schema allows it. A flag's text is read too."""
    if key not in schema:
        raise unknown_key(key, schema)
    value, rule = plain(value), schema[key].values
    if is_auto(key, value):
        return value
    if isinstance(value, str) and rule.type is not str:
        value = plain(_parsed(value, rule))
    if not rule.allows(value):
        raise UserError(f"config.{key} is {value!r}, but must be {rule.words}.")
    return float(value) if rule.type is float and value is not None else value


def plain(value: Any) -> Any:
    """Turns NumPy's scalars into Python's, and any sequence into a tuple."""
    value = value.tolist() if hasattr(value, "tolist") else value
    return tuple(map(plain, value)) if isinstance(value, list | tuple | range) else value


def _parsed(text: str, rule: Rule) -> Any:
    """Reads a value as people type it. A tuple needs no brackets: `600,600`."""
    if rule.type is tuple and not text.startswith(("(", "[")):
        parts = [part.strip() for part in text.split(",") if part.strip()]
        return [_item(part, rule) for part in parts]
    return _literal(text)


def _item(text: str, rule: Rule) -> Any:
    """Reads one value of a tuple. Where names are allowed, one such as `007` keeps its spelling."""
    value = _literal(text)
    is_spelt_alike = rule.allows((value,)) and str(value) == text
    return text if rule.allows((text,)) and not is_spelt_alike else value


def _literal(text: str) -> Any:
    with contextlib.suppress(ValueError, SyntaxError):
        return ast.literal_eval(text)
    return _WORDS.get(text.lower(), text)
