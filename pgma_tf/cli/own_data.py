"""The flags that the commands on users' own models and files share."""

from pathlib import Path
from typing import Any

from absl import flags

from pgma_tf.cli.arguments import Overrides
from pgma_tf.config.loading import parse_value
from pgma_tf.errors import UserError
from pgma_tf.own.readers.records import TABLE_OPTIONS
from pgma_tf.storage import user_path


def define_model(values: flags.FlagValues) -> None:
    """Adds `--model` and `--allow`."""
    flags.DEFINE_string("model", None, "The model's folder.", flag_values=values)
    text = "The modules or packages from which the model may import its method and extractor."
    flags.DEFINE_list("allow", [], text, flag_values=values)


def define_data(values: flags.FlagValues) -> None:
    """Adds `--data`, and the flags that say how to read a table."""
    text = "A CSV, TSV, .xlsx or .npz file, or a folder of images with a subfolder for each class."
    flags.DEFINE_string("data", None, text, flag_values=values)
    define_table(values)


def define_table(values: flags.FlagValues) -> None:
    """Adds the flags that say how to read a table."""
    text = (
        "The label's column: a name, or with no header a position from 1. Default: the model's, "
        "or `label`."
    )
    flags.DEFINE_string("label_column", None, text, flag_values=values)
    text = "The input columns. Default: the model's, or all others."
    flags.DEFINE_list("columns", [], text, flag_values=values)
    flags.DEFINE_list("ignore", [], "Columns to leave out.", flag_values=values)
    text = "Columns to take as categories, even if they hold numbers or many different values."
    flags.DEFINE_list("categories", [], text, flag_values=values)
    flags.DEFINE_string("sheet", None, "The sheet of an .xlsx file.", flag_values=values)
    text = "The table's encoding, if not UTF-8: cp1252, utf-16, gb18030, ..."
    flags.DEFINE_string("encoding", None, text, flag_values=values)
    text = "The table's decimal mark, if it is unclear."
    flags.DEFINE_enum("decimal", None, [".", ","], text, flag_values=values)


def define_overwrite(values: flags.FlagValues) -> None:
    """Adds `--overwrite`."""
    text = "Replace an output file even if it is not an earlier output of this command."
    flags.DEFINE_bool("overwrite", False, text, flag_values=values)


def table_settings(values: flags.FlagValues) -> dict[str, Any]:
    """Returns the table's flags that were given, as settings of `config.data`."""
    return {f"data.{name}": values[name].value for name in TABLE_OPTIONS if values[name].value}


def take_table_settings(values: flags.FlagValues, overrides: Overrides) -> None:
    """Gives the table's flags the values of their keys of `config.data`, where those are set."""
    for name in TABLE_OPTIONS:
        if (key := f"data.{name}") in overrides and not values[name].value:
            values[name].value = parse_value(key, overrides.pop(key))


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
