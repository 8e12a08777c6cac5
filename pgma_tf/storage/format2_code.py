"""The hash of outside code that formats 1 and 2 stored. It checks the workdirs that hold one.

It covers whole files, with their docstrings. Its output must never change.
"""

import ast
import functools
import inspect
import sys
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pgma_tf.storage.arrays import digest

MARK = "format2:"  # The migration puts it before such a hash.


def of_code(owner: type) -> str:
    """Returns a hash of the code behind a class. Comments and formatting do not count."""
    module = sys.modules[owner.__module__]
    if str(getattr(module, "__file__", "")).endswith(".py"):
        return MARK + _of_module(owner)
    return MARK + digest(_described(owner, dict(vars(module))))  # As in a notebook.


@functools.cache  # A file may be edited while its class is still in use.
def _of_module(owner: type) -> str:
    """Hashes a class's module, and whatever that imports from the same folder or package."""
    module = sys.modules[owner.__module__]
    waiting, found = [Path(str(module.__file__)).absolute()], {}
    package = (module.__package__ or "").split(".")
    root = waiting[0].parents[len(package) if module.__package__ else 0]
    only = package[0] if root.name in ("site-packages", "dist-packages") else None
    while waiting:
        if (path := waiting.pop()) not in found and path.is_file():
            tree = ast.parse(path.read_bytes())
            found[path] = ast.unparse(tree)
            for stem in _imported(tree, path, root):
                if (top := stem.relative_to(root).parts[0]) != "pgma_tf" and only in (None, top):
                    waiting += [stem.with_suffix(".py"), stem / "__init__.py"]
    return digest(sorted(found.values()))


def _imported(tree: ast.AST, path: Path, root: Path) -> Iterator[Path]:
    """Yields where each module that a file imports would be, if it were under `root`."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            level, module = getattr(node, "level", 0), getattr(node, "module", None) or ""
            for alias in node.names:
                stem = path.parents[level - 1] if level else root
                for part in filter(None, f"{module}.{alias.name}".split(".")):
                    if (stem := stem / part).is_relative_to(root):
                        yield stem


def _described(thing: Any, names: dict[str, Any]) -> Any:
    """Describes code with no file: its bytecode, and the code and constants that it names."""
    parts: Any = thing if isinstance(thing, tuple) else None
    if isinstance(thing, types.CodeType):
        used = [names.pop(name) for name in thing.co_names if name in names and name[:2] != "__"]
        parts = thing.co_code, thing.co_names, thing.co_consts, *used
    elif getattr(thing, "__module__", None) == names["__name__"]:
        if inspect.isclass(thing):
            parts = *thing.__bases__, *vars(thing).values()
        elif inspect.isfunction(thing := inspect.unwrap(thing)):
            parts = thing.__code__, thing.__defaults__
    if parts is None:
        return repr(thing) if isinstance(thing, int | float | str | bytes) else None
    return [_described(part, names) for part in parts]
