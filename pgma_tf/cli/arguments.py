"""Parses flags, with `--config.KEY=VALUE` overrides and short messages for mistakes."""

import functools
from collections.abc import Callable
from typing import Any

from absl import flags

from pgma_tf.config import Config, apply_overrides, get_config
from pgma_tf.config.loading import shipped_experiments
from pgma_tf.config.resolving import share_settings
from pgma_tf.errors import UserError, unknown

Overrides = dict[str, str]
Flags = dict[str, tuple[Callable[..., Any], Any, str]]  # By name: the kind, default and meaning.

TEXT, LIST, SWITCH = flags.DEFINE_string, flags.DEFINE_list, flags.DEFINE_bool
COUNT = functools.partial(flags.DEFINE_integer, lower_bound=1)

# fmt: off
CONFIG: Flags = {
    "config": (TEXT, None, f"An experiment's file or name ({', '.join(shipped_experiments())}), "
               "then optionally a colon and a preset. Change any setting with --config.KEY=VALUE."),
}
JOBS: Flags = {"jobs": (COUNT, None, "Runs at a time. Default: as many as cores and memory allow.")}
SHARD: Flags = {
    "shard": (TEXT, "0/1", "I/N: make only every N-th run, from the I-th, to share out the work."),
}
OVERWRITE: Flags = {
    "overwrite": (SWITCH, False, "Replace a file even if it is not as pgma_tf wrote it."),
}
DEBUG: Flags = {
    "debug": (SWITCH, False, "Take eager steps in one process, so that print and breakpoint() work "
              "in them, and show whole tracebacks."),
}
CHANGED_CODE: Flags = {
    "accept_changed_code": (SWITCH, False, "Keep and continue runs although the code of your "
                            "method or extractor has changed."),
}
# fmt: on
_PREFIX = "--config."


def define(table: Flags) -> flags.FlagValues:
    """Returns a command's flags."""
    values = flags.FlagValues()
    for name, (kind, default, text) in table.items():
        kind(name, default, help=text, flag_values=values)
    return values


def split_overrides(arguments: list[str], values: flags.FlagValues) -> tuple[list[str], Overrides]:
    """Expands `--flagfile`, and returns the other arguments and the config overrides."""
    try:
        remaining = list(values.read_flags_from_files(arguments))
    except flags.Error as error:
        raise UserError(str(error).removeprefix("ERROR:: ")) from error
    rest, overrides = [], {}
    while remaining:
        argument = remaining.pop(0)
        if not argument.startswith(_PREFIX):
            rest.append(argument)
            continue
        key, equals, value = argument.removeprefix(_PREFIX).partition("=")
        if not equals:  # As absl reads them: `--flag value`, or a bare switch.
            has_value = remaining and not remaining[0].startswith("--")
            value = remaining.pop(0) if has_value else "True"
        overrides[key] = value
    return rest, overrides


def parse(arguments: list[str], values: flags.FlagValues) -> None:
    """Fills `values`, and refuses whatever is left over."""
    try:
        _, *extra = values(["pgma", *arguments])
    except flags.UnrecognizedFlagError as error:
        mistake = unknown("flag", f"--{error.flagname}", [f"--{name}" for name in values])
        raise UserError(f"{mistake} Settings are given as --config.KEY=VALUE.") from error
    except flags.Error as error:
        raise UserError(f"{error}. See --help.") from error
    if extra and "folders" in values:  # The one flag whose name may be left out.
        values["folders"].value = [*values.folders, *extra]
    elif extra:
        raise UserError(f"Unexpected argument '{extra[0]}'. The command comes first; see --help.")


def named_config(values: flags.FlagValues) -> Config:
    """Returns a new copy of the config that `--config` names."""
    if not values.config:
        raise UserError("Name an experiment with --config, such as --config=digits.")
    return get_config(values.config)


def read_config(values: flags.FlagValues, overrides: Overrides) -> Config:
    """Returns that config with the overrides, and refuses any that its run would not read."""
    config = apply_overrides(named_config(values), overrides)
    share_settings([config], overrides)
    return config
