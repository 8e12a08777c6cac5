"""The parts of an editable config: fields that follow a preset, and sections that come late."""

from collections.abc import Callable
from typing import Any

from ml_collections import ConfigDict, FieldReference

from pgma_tf.config import plugins
from pgma_tf.config.schema import SCHEMA, Key, unknown_key
from pgma_tf.errors import UserError

Settings = dict[str, Any]  # By dotted key: {"solver.keep": 0.9}.
Recipe = Callable[[str, int], Settings]  # From the method and the task count.

RECIPE_INPUTS = ("method", "data.num_tasks", "data.classes_per_task")


class _Following(FieldReference):
    """A field whose value follows other fields until it is set."""

    def __init__(self, default: Any, field_type: type) -> None:
        super().__init__(default, field_type)
        self.is_set = False

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Copies every attribute. The base class would copy only its own."""
        self.__dict__.update(state)

    def set(self, value: Any, type_safe: bool = True) -> None:
        """Takes the user's value."""
        self.is_set = True
        super().set(value, type_safe)


class TaskCount(_Following):
    """`data.num_tasks`, which follows the length of `data.classes_per_task`."""

    def __init__(self, default: int, sizes: FieldReference) -> None:
        """Makes the field. It has `default` while there are no sizes."""
        super().__init__(default, int)
        self._sizes = sizes

    def get(self) -> Any:
        """Returns the user's value, or else the number of sizes, or else the default."""
        return (not self.is_set and len(self._sizes.get() or ())) or super().get()


class Recommended(_Following):
    """A field that follows a recipe, as the method and task count change."""

    def __init__(self, key: str, entry: Key, recipe: Recipe | None, config: ConfigDict) -> None:
        """Makes the field `key` of `config`. Where the recipe is silent, it has entry's default."""
        super().__init__(entry.default, entry.rule.type)
        self.recipe = recipe
        self._key = key
        self._inputs = config.get_ref("method"), config.data.get_ref("num_tasks")

    def get(self) -> Any:
        """Returns the user's value, or else the recipe's, or else the default."""
        if self.is_set or self.recipe is None:
            return super().get()
        method, num_tasks = (reference.get() for reference in self._inputs)
        settings = self.recipe(method, num_tasks or 1)
        for key, value in zip(RECIPE_INPUTS, (method, num_tasks, ()), strict=True):
            if settings.get(key, value) != value:
                raise UserError(f"A preset follows config.{key}. Set that in `common` instead.")
        if others := settings.keys() - SCHEMA.keys():
            schema = plugins.schema_for(settings | {"method": method})
            if misspelt := others - schema.keys():
                raise unknown_key(min(misspelt), schema)
        return settings.get(self._key, super().get())


class Editable(ConfigDict):
    """A locked config that gains the settings of whichever method and extractor it names."""

    def __getitem__(self, key: str) -> Any:
        """Looks for an unknown section among the declared ones."""
        is_late = key not in self and not key.startswith("_") and "." not in key
        if is_late and "method" in self and "features" in self:
            self.declare()
        return super().__getitem__(key)

    def declare(self) -> plugins.Schema:
        """Adds the keys that are declared now, drops unset ones that are not, and returns all."""
        schema = plugins.schema_for({"method": self.method, "features.kind": self.features.kind})
        recipe = getattr(self.features.get_ref("kind"), "recipe", None)
        with self.unlocked():
            for key in schema.keys() - SCHEMA.keys():
                if field_of(self, key) is None:
                    put(self, key, Recommended(key, schema[key], recipe, self))
            for section in [name for name, value in self.items() if isinstance(value, ConfigDict)]:
                for name in self[section].keys():  # noqa: SIM118 (a copy, so that it can change)
                    field = field_of(self, key := f"{section}.{name}")
                    if key not in schema and isinstance(field, Recommended) and not field.is_set:
                        del self[section][name]
                if not len(self[section]):
                    del self[section]
        return schema


def put(config: ConfigDict, key: str, field: Any) -> None:
    """Makes `field` the field `key` of an unlocked config."""
    section, _, name = key.rpartition(".")
    if section and section not in config:
        config[section] = ConfigDict()
    parent = config[section] if section else config
    if name in parent:
        del parent[name]  # Assigning alone would only refill the old field.
    parent[name] = field


def field_of(config: ConfigDict, key: str) -> Any:
    """Returns the field `key` of a section, not its value; or None."""
    section, _, name = key.rpartition(".")
    if section not in config or not isinstance(config[section], ConfigDict):
        return None
    return dict(config[section].items(preserve_field_references=True)).get(name)
