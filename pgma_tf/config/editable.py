"""The config that a user edits: the defaults, then the preset, then what the user has set."""

from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

from ml_collections import ConfigDict

from pgma_tf.config import plugins
from pgma_tf.config.schema import SCHEMA, Settings, checked
from pgma_tf.errors import UserError

Recipe: TypeAlias = Callable[[str, int], Settings]  # From the method and the task count.

_RECIPE_INPUTS = ("method", "data.num_tasks", "data.classes_per_task")


def resolved(common: Settings, recipe: Recipe | None, given: Settings) -> Settings:
    """Returns every key's value, without those of a method or extractor that was replaced."""
    inputs = {key: (common | given).get(key, SCHEMA[key].default) for key in _RECIPE_INPUTS}
    method, num_tasks, sizes = (checked(key, value, SCHEMA) for key, value in inputs.items())
    if sizes and "data.num_tasks" not in given:
        num_tasks = len(sizes)
    tuned = recipe(plugins.tuned_as(method), num_tasks) if recipe else {}
    if followed := tuned.keys() & _RECIPE_INPUTS:
        raise UserError(f"A preset follows config.{min(followed)}. Set that in `common` instead.")
    schema = plugins.schema_for(common | tuned | given)
    settings = {key: setting.default for key, setting in schema.items()} | common | tuned
    settings |= {"data.num_tasks": num_tasks} | {k: v for k, v in given.items() if k in schema}
    gone = plugins.schema_for(common | tuned).keys() - schema.keys()
    return {key: checked(key, value, schema) for key, value in settings.items() if key not in gone}


class Editable(ConfigDict):
    """A config whose other values follow the preset whenever one is set.

    Attributes:
        given: What the user has set.
        excused: The keys among those that the method need not read, as they may be for another.
    """

    given: Settings
    excused: set[str]

    def __init__(
        self, common: Settings, recipe: Recipe | None, given: Settings, excused: Iterable[str] = ()
    ) -> None:
        """Takes what an experiment's presets share, one of those, and the user's values."""
        super().__init__()
        self.__dict__.update(
            _common=common, _recipe=recipe, given=dict(given), excused=set(excused)
        )
        self._fill(resolved(common, recipe, given))

    def __setitem__(self, key: str, value: Any) -> None:
        """Sets a dotted key, or raises `UserError` and changes nothing."""
        known = SCHEMA if key in SCHEMA else plugins.schema_for(self._settings)
        given = {key: checked(key, value, known)}
        self._fill(resolved(self._common, self._recipe, self.given | given))
        self.given.update(given)
        self.excused.discard(key)

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        """Makes a copy from what this config was made from."""
        return Editable, (self._common, self._recipe, self.given, self.excused)

    def _fill(self, settings: Settings) -> None:
        """Reuses the sections, since a caller may hold one."""
        before = dict(self._fields)
        self.__dict__.update(_settings=settings, _fields={})
        for key, value in settings.items():
            section, _, name = key.rpartition(".")
            if section and section not in self._fields:
                self._fields[section] = before.get(section) or _Section(self, section)
                self._fields[section]._fields.clear()
            (self._fields[section] if section else self)._fields[name] = value


class _Section(ConfigDict):
    """A part such as `config.loss`, which hands each change to the whole config."""

    def __init__(self, whole: Editable, name: str) -> None:
        super().__init__()
        self.__dict__.update(_whole=whole, _name=name)

    def __setitem__(self, key: str, value: Any) -> None:
        self._whole[f"{self._name}.{key}"] = value

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return ConfigDict, (self.to_dict(),)
