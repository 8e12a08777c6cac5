"""The command line. Each command is a module with `FLAGS` and `run`."""

import bdb
import contextlib
import importlib
import inspect
import io
import multiprocessing
import os
import signal
import sys
import threading
import traceback
from collections.abc import Iterator
from types import ModuleType

from absl import app, flags

from pgma_tf import console, runtime
from pgma_tf.cli.arguments import define, parse, split_overrides
from pgma_tf.cli.own_data import TABLE
from pgma_tf.errors import UserError, unknown
from pgma_tf.version import VERSION

COMMANDS = (
    "train",
    "tables",
    "search",
    "compare",
    "config",
    "benchmark",
    "learn",
    "evaluate",
    "predict",
    "export",
)

_HELP = {"--help", "-h", "-help", "--helpshort", "--helpfull"}


def keep_arguments(argv: list[str]) -> list[str]:
    """Stands in for absl's parser: which flags exist depends on the command."""
    flags.FLAGS(argv[:1])
    return argv[1:]


def main(arguments: list[str]) -> int:
    """Runs a command and returns the exit status: 2 for a mistake of the user's."""
    if arguments == ["--version"]:
        print(f"pgma_tf {VERSION}")
        return 0
    runtime.own_process()
    if isinstance(sys.stdout, io.TextIOWrapper):  # A label may not fit the terminal's encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    is_debugging = False
    try:
        is_named = bool(arguments) and not arguments[0].startswith("-")
        command = _command(arguments[0] if is_named else "train")
        values = define(command.FLAGS)
        if not arguments or _HELP.intersection(arguments):
            print(_help(command, values))
            return 0
        rest, overrides = split_overrides(arguments[is_named:], values)
        parse(rest, values)
        is_debugging = "debug" in values and values.debug
        with _stopping_cleanly(), runtime.debugging(is_debugging):
            return command.run(values, overrides) or 0
    except UserError as error:
        if is_debugging:
            traceback.print_exc()
        console.say("\n".join([f"Error: {error}", *getattr(error, "__notes__", ())]))
        return 2
    except MemoryError:
        console.say("Error: The data does not fit in memory. Split it into tasks.")
        return 2
    except BrokenPipeError:  # A reader such as `head` has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (KeyboardInterrupt, bdb.BdbQuit):  # The second leaves a breakpoint.
        console.say("\nStopped. To continue, run it again on the same --workdir or --model.")
        return 130


def run() -> None:
    """The installed `pgma` command."""
    app.run(main, flags_parser=keep_arguments)


@contextlib.contextmanager
def _stopping_cleanly() -> Iterator[None]:
    """Treats SIGTERM as Ctrl-C, so that partial files and child processes are cleared."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    def stop(*_: object) -> None:
        for child in multiprocessing.active_children():
            child.terminate()
        raise KeyboardInterrupt

    before = signal.signal(signal.SIGTERM, stop)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)


def _command(name: str) -> ModuleType:
    if name not in COMMANDS:
        raise unknown("command", name, COMMANDS)
    return importlib.import_module(f"{__name__}.{name}")


def _help(command: ModuleType, values: flags.FlagValues) -> str:
    for_tables = [name for name in values if name in TABLE]
    usual = [name for name in values if name not in TABLE]
    lines = [f"{inspect.getdoc(command)}\n\nFlags:", *(_described(values[n]) for n in usual)]
    if for_tables:
        lines.append("\nFlags for reading a table of your own:")
        lines += [_described(values[name]) for name in for_tables]
    lines.append("\nCommands (`pgma COMMAND --help`; `python launch.py` is the same as `pgma`):")
    for name in COMMANDS:
        summary = str(_command(name).__doc__).splitlines()[0]
        lines.append(_wrapped(name, summary))
    lines.append("\n`pgma --version` prints the version.")
    return "\n".join(lines)


def _described(flag: flags.Flag) -> str:
    meaning = flag.help.split(";\n")[0]  # absl adds a note of its own to a repeated flag.
    default = f" Default: {flag.default}." if flag.default else ""
    return _wrapped(f"--{flag.name}", meaning + default)


def _wrapped(name: str, text: str) -> str:
    return flags.text_wrap(text, 100, " " * 18, f"  {name:<16}")
