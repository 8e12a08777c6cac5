"""The flags that the commands on users' own models and files share."""

import functools
from pathlib import Path
from typing import Any

from absl import flags

from pgma_tf.cli.arguments import LIST, SWITCH, TEXT, Flags, Overrides
from pgma_tf.config.schema import SCHEMA
from pgma_tf.config.values import checked
from pgma_tf.errors import UserError
from pgma_tf.storage import user_path
from pgma_tf.storage.model_files import Trust

# fmt: off
MODEL: Flags = {
    "model": (TEXT, None, "The model's folder."),
    "allow": (LIST, [], "The modules from which the model may import its method and extractor."),
    "accept_changed_code": (SWITCH, False, "Use the model although that code has changed."),
}
TABLE: Flags = {
    "label_column": (TEXT, None, "The label's column: a name, or with no header a position from 1. "
                     "Default: the model's, or `label`."),
    "columns": (LIST, [], "The input columns. Default: the model's, or all others."),
    "ignore": (LIST, [], "Columns to leave out."),
    "categories": (LIST, [], "Columns to take as categories, whatever they hold."),
    "sheet": (TEXT, None, "The sheet of an .xlsx file."),
    "encoding": (TEXT, None, "The table's encoding, if not UTF-8: cp1252, utf-16, gb18030, ..."),
    "decimal": (functools.partial(flags.DEFINE_enum, enum_values=[".", ","]), None,
                "The table's decimal mark, if it is unclear."),
}
MODEL_AND_DATA: Flags = MODEL | TABLE | {
    "data": (TEXT, None, "A CSV, TSV, .xlsx, Parquet or .npz file, or a folder of images."),
}
# fmt: on


def trust(values: flags.FlagValues) -> Trust:
    """Returns what the user lets a saved model do with outside code."""
    return Trust(tuple(values.allow), values.accept_changed_code)


def table_settings(values: flags.FlagValues) -> dict[str, Any]:
    """Returns the table's flags that were given, as settings of `config.data`."""
    return {f"data.{name}": values[name].value for name in TABLE if values[name].value}


def take_table_settings(values: flags.FlagValues, overrides: Overrides) -> None:
    """Gives the table's flags the values of their keys of `config.data`, where those are set."""
    for name in TABLE:
        if (key := f"data.{name}") in overrides and not values[name].value:
            values[name].value = checked(key, overrides.pop(key), SCHEMA)


def required_path(values: flags.FlagValues, name: str) -> Path:
    """Returns the path that a flag must give."""
    if not values[name].value:
        raise UserError(f"--{name} is missing. {values[name].help}")
    return user_path(str(values[name].value))


def output_path(values: flags.FlagValues, name: str = "output") -> Path:
    """Returns an output's path, unless writing it would destroy the data or the model."""
    output = required_path(values, name)
    data = required_path(values, "data").resolve()
    model = required_path(values, "model").resolve()
    target = output.resolve()
    is_of_model = target.parent == model and target.suffix in (".json", ".npz")
    if target == data or is_of_model or target.is_dir():
        raise UserError(f"--{name}={output} is a folder, the data or the model. Name a new file.")
    return output


def refuse_overrides(overrides: Overrides) -> None:
    """Refuses settings, for a command that takes a model as it is."""
    if overrides:
        raise UserError(f"--config.{min(overrides)} has no effect here: a model holds its config.")
