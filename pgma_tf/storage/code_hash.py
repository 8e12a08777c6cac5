"""The one notion of "the code has changed", for workdirs, saved models and the feature cache.

A class's code is its own definition and every definition that this reaches by name, in its module
and in the other modules of its folder or package. Comments, layout, docstrings and unrelated
definitions are not part of it, nor are installed libraries.
"""

import ast
import dis
import functools
import inspect
import symtable
import sys
import types
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pgma_tf.config import Config, plugins
from pgma_tf.storage import digest

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_EVERYTHING = "*"  # In place of a name, for a module that is used as a whole.

Wanted = tuple[Path, str]  # A module's file, and a name in it.


def of_classes(config: Config) -> dict[str, str]:
    """Returns a hash for each key that names outside code."""
    outside = [key for key in plugins.CLASS_KEYS if plugins.is_outside(config[key])]
    return {key: of_class(plugins.class_for(key, config[key])) for key in outside}


def changed(stored: Mapping[str, str], present: Mapping[str, str]) -> list[str]:
    """Returns the keys whose hashes differ. What only one side knows does not count."""
    return [key for key in stored if present.get(key, stored[key]) != stored[key]]


def of_class(owner: type) -> str:
    """Returns a hash of the code behind a class. For code in a file, any Python gives the same."""
    module = sys.modules[owner.__module__]
    if str(getattr(module, "__file__", "")).endswith(".py"):
        return _of_source(owner)
    return digest(_described(owner, dict(vars(module))))  # A notebook keeps no source of a class.


@functools.cache  # A file may be edited while its class is still in use.
def _of_source(owner: type) -> str:
    module = sys.modules[owner.__module__]
    file = Path(str(module.__file__)).absolute()
    project = _Project(file, module.__package__ or "")
    waiting = [(file, owner.__qualname__.partition(".")[0])]
    seen: set[Wanted] = set()
    definitions: dict[Wanted, list[Any]] = {}
    while waiting:
        path, name = wanted = waiting.pop()
        if wanted in seen or not path.is_file():
            continue
        seen.add(wanted)
        for statement in project.statements_for(path, name):
            waiting.extend(project.reached_by(statement, path, name))
            definitions.setdefault(wanted, []).append(_canonical(statement, name))
    return digest(sorted(map(digest, definitions.values())))


class _Project:
    """The modules beside a file, or in its package."""

    def __init__(self, file: Path, package: str) -> None:
        parts = package.split(".") if package else []
        self._root = file.parents[len(parts)]
        is_installed = self._root.name in ("site-packages", "dist-packages")
        self._only_package = "".join(parts[:1]) if is_installed else None
        self._statements = functools.cache(_top_level)

    def statements_for(self, path: Path, name: str) -> list[ast.stmt]:
        """Returns the statements of a module that define a name, or that change its value."""
        statements = self._statements(path)
        if name == _EVERYTHING:
            return statements
        defining = [each for each in statements if name in _bound(each)]
        if not defining:
            return [each for each in statements if _EVERYTHING in _bound(each)]
        if all(isinstance(each, ast.Import | ast.ImportFrom) for each in defining):
            return defining  # A call such as `np.save(...)` does not change NumPy.
        return [each for each in statements if name in _bound(each) | _changed(each)]

    def reached_by(self, statement: ast.stmt, path: Path, name: str) -> Iterator[Wanted]:
        """Yields what a statement needs, given that it was found for the sake of `name`."""
        if isinstance(statement, ast.Import | ast.ImportFrom):
            yield from self._imported(statement, path, only=name)
            return
        for used in _globals_used(statement):
            modules = self._modules_named(path, used)
            attributes = _attributes_used(statement, used)
            if modules and attributes:  # As in `helper.gain()`.
                yield from ((module, each) for module in modules for each in attributes)
            else:
                yield path, used
        for node in ast.walk(statement):
            if isinstance(node, ast.Import | ast.ImportFrom):
                yield from self._imported(node, path, only=_EVERYTHING)

    def _modules_named(self, path: Path, name: str) -> list[Path]:
        """Returns the project's module that a name stands for, unless that is a package."""
        imports = [s for s in self._statements(path) if isinstance(s, ast.Import | ast.ImportFrom)]
        found = [wanted for each in imports for wanted in self._imported(each, path, only=name)]
        whole = [file for file, inner in found if inner == _EVERYTHING and file.is_file()]
        return [] if any(file.name == "__init__.py" for file in whole) else whole

    def _imported(
        self, node: ast.Import | ast.ImportFrom, path: Path, only: str
    ) -> Iterator[Wanted]:
        for alias in node.names:
            if _EVERYTHING not in (only, alias.name) and only != _alias_name(alias):
                continue
            if isinstance(node, ast.Import):
                yield from ((file, _EVERYTHING) for file in self._files(self._root, alias.name))
                continue
            start = path.parents[node.level - 1] if node.level else self._root
            module = node.module or ""
            name = only if alias.name == _EVERYTHING else alias.name
            yield from ((file, name) for file in self._files(start, module))
            submodule = self._files(start, f"{module}.{alias.name}")
            yield from ((file, _EVERYTHING) for file in submodule)

    def _files(self, start: Path, module: str) -> list[Path]:
        """Returns where a module would be, if it were one of the project's."""
        stem = start.joinpath(*filter(None, module.split(".")))
        if not stem.is_relative_to(self._root) or stem == self._root:
            return []
        top = stem.relative_to(self._root).parts[0]
        if top == "pgma_tf" or self._only_package not in (None, top):
            return []
        return [stem.with_suffix(".py"), stem / "__init__.py"]


def _top_level(path: Path) -> list[ast.stmt]:
    """Returns a module's statements without docstrings. Those of a script's main block count."""
    tree = ast.parse(path.read_bytes())
    for node in ast.walk(tree):
        if isinstance(node, (ast.Module, *_DEFINITIONS)):
            node.body = [each for each in node.body if not _does_nothing(each)] or [ast.Pass()]
    statements: list[ast.stmt] = []
    for statement in tree.body:
        if isinstance(statement, ast.If) and "__main__" in ast.unparse(statement.test):
            statements += statement.body
        else:
            statements.append(statement)
    return statements


def _does_nothing(statement: ast.stmt) -> bool:
    is_constant = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant)
    return is_constant or isinstance(statement, ast.Pass)


def _alias_name(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]


@functools.lru_cache(4096)
def _symbols(statement: ast.stmt) -> symtable.SymbolTable:
    return symtable.symtable(ast.unparse(statement), "statement", "exec")


def _bound(statement: ast.stmt) -> set[str]:
    """Returns the module's names that a statement defines."""
    if isinstance(statement, ast.Import | ast.ImportFrom):
        return set(map(_alias_name, statement.names))
    symbols = _symbols(statement).get_symbols()
    names = {each.get_name() for each in symbols if each.is_assigned() or each.is_imported()}
    if isinstance(statement, (*_DEFINITIONS, ast.Assign, ast.AnnAssign)):
        # From Python 3.12 on, the variables of comprehensions are among the symbols.
        loops = [node for node in ast.walk(statement) if isinstance(node, ast.comprehension)]
        own = {n.id for loop in loops for n in ast.walk(loop.target) if isinstance(n, ast.Name)}
        return {statement.name} if isinstance(statement, _DEFINITIONS) else names - own
    return names


def _changed(statement: ast.stmt) -> set[str]:
    """Returns the names that a statement may change, as in `a[0] = 1` or `a.append(1)`."""
    if isinstance(statement, _DEFINITIONS):
        return set()
    names = set()
    for node in ast.walk(statement):
        target: ast.AST | None = None
        if isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load):
            target = node
        elif isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
            target = node.value.func if isinstance(node.value.func, ast.Attribute) else None
        while isinstance(target, ast.Attribute | ast.Subscript):
            target = target.value
        if isinstance(target, ast.Name):
            names.add(target.id)
    return names


def _globals_used(statement: ast.stmt) -> set[str]:
    """Returns the module's names that a statement reads, at any depth."""
    names, tables = set(), [_symbols(statement)]
    while tables:
        table = tables.pop()
        tables += table.get_children()
        for symbol in table.get_symbols():
            if symbol.is_referenced() and symbol.is_global():
                names.add(symbol.get_name())
    return names


def _attributes_used(statement: ast.stmt, name: str) -> list[str]:
    """Returns the attributes that a statement takes of a name, or none if it uses the whole."""
    nodes = list(ast.walk(statement))
    uses = [node for node in nodes if isinstance(node, ast.Name) and node.id == name]
    taken = [node.attr for node in nodes if isinstance(node, ast.Attribute) and node.value in uses]
    return taken if len(taken) == len(uses) else []


def _canonical(node: Any, name: str) -> Any:
    """Returns a syntax tree as plain values, without the fields that only some Pythons have."""
    if isinstance(node, list):
        return [_canonical(each, name) for each in node]
    if not isinstance(node, ast.AST):
        return ascii(node)
    fields = {key: value for key, value in ast.iter_fields(node) if value not in (None, [])}
    if isinstance(node, ast.Import | ast.ImportFrom):  # Others on its line are unrelated.
        fields["names"] = [a for a in node.names if _alias_name(a) == name] or node.names
    if isinstance(node, ast.JoinedStr):  # Some releases of Python 3.12 add empty parts.
        fields["values"] = [part for part in node.values if getattr(part, "value", None) != ""]
    return [type(node).__name__, {key: _canonical(value, name) for key, value in fields.items()}]


def _described(thing: Any, names: dict[str, Any]) -> Any:
    """Describes code that has no file: its instructions, and the code and constants that it names.

    Each name is taken out of `names` once it is described, so that recursion ends.
    """
    if isinstance(thing, types.CodeType):
        instructions = [(each.opname, each.argval) for each in dis.get_instructions(thing)]
        named = [name for name in thing.co_names if name in names and not name.startswith("__")]
        return _described([instructions, [names.pop(name) for name in named]], names)
    if isinstance(thing, tuple | list):
        return [_described(part, names) for part in thing]
    if isinstance(thing, dict):
        return _described(list(thing.items()), names)
    if isinstance(thing, classmethod | staticmethod | property):
        return _described(getattr(thing, "fget", None) or inspect.unwrap(thing), names)  # type: ignore[arg-type]
    if getattr(thing, "__module__", None) == names["__name__"]:
        if inspect.isclass(thing):
            members = [v for k, v in vars(thing).items() if callable(v) or not k.startswith("__")]
            return _described([thing.__bases__, members], names)
        if inspect.isfunction(function := inspect.unwrap(thing)):
            return _described([function.__code__, function.__defaults__], names)
    return repr(thing) if isinstance(thing, int | float | str | bytes) else None
