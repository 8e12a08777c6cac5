"""Keeps released import paths working after their code has moved."""

import importlib
import importlib.abc
import importlib.machinery
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

# From the old place to the new module, both within this package. "a:b" is the name b in module a.
MOVED = {
    "chunks": "training.chunks",
    "cluster": "training.cluster",
    "defaults": "features.choose",
    "export": "storage.export",
    "methods.base": "training.method",
    "predicting": "runs.predict",
    "saved": "storage.manifest",
    "sequence": "runs.sequence",
    "teaching": "runs.learn",
    "workdir": "runs.workdir",
    "reporting.results:assemble": "runs.results",
    "runs.workdir:FREE_KEYS": "config.comparing",
    "runtime:choose_threads": "training.threads",
    "runtime:prefers_one_thread": "training.threads",
}

_PREFIX = f"{__package__}."


def names_from(module: str) -> Callable[[str], Any]:
    """Returns the `__getattr__` of a module that some names have left."""

    def find(name: str) -> Any:
        if new := MOVED.get(f"{module.removeprefix(_PREFIX)}:{name}"):
            return getattr(importlib.import_module(_PREFIX + new), name)
        raise AttributeError(f"module {module!r} has no attribute {name!r}")

    return find


class OldModules(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Answers the import of a module that has moved with the module in its new place."""

    def find_spec(self, name: str, *_: Any, **__: Any) -> importlib.machinery.ModuleSpec | None:
        """Takes on the old names, and no others."""
        is_old = name.startswith(_PREFIX) and name.removeprefix(_PREFIX) in MOVED
        return importlib.machinery.ModuleSpec(name, self) if is_old else None

    def exec_module(self, module: ModuleType) -> None:
        """Registers the new module under the old name too."""
        new = MOVED[module.__name__.removeprefix(_PREFIX)]
        sys.modules[module.__name__] = importlib.import_module(_PREFIX + new)
