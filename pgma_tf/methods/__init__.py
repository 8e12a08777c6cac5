"""The continual-learning methods, one a file. WORKSPACE.md shows how to add one."""

import importlib
from typing import TYPE_CHECKING

from pgma_tf.errors import unknown

if TYPE_CHECKING:
    from pgma_tf.methods.base import Method

# By name, so that a misspelt method is refused before TensorFlow is imported.
METHODS = {
    "pgma": "pgma.PGMA",
    "adam": "adam.SolverMethod",
    "ewc": "ewc.EWC",
    "imm": "imm.IMM",
    "gr": "gr.GenerativeReplay",
    "lda": "lda.LDA",
    "joint": "joint.Joint",
}


def check_method(name: str) -> None:
    """Refuses a name that is not registered."""
    if name not in METHODS:
        raise unknown("method", name, METHODS)


def method_class(name: str) -> "type[Method]":
    """Returns the class registered under `name`."""
    check_method(name)
    module, _, attribute = METHODS[name].partition(".")
    return getattr(importlib.import_module(f"{__name__}.{module}"), attribute)
