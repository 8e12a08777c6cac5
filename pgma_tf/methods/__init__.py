"""The continual-learning methods, one a file. WORKSPACE.md shows how to add one."""

import pkgutil
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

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
_PLUS_SWITCHES = ("gaussians", "code_noise", "reconstructed", "feature_noise", "smoothing")


def check_method(name: str) -> None:
    """Refuses a name that is not registered."""
    if name not in METHODS:
        raise unknown("method", name, METHODS)


def method_class(name: str) -> "type[Method]":
    """Returns the class registered under `name`."""
    check_method(name)
    return _load(METHODS[name])


def is_plus(config: Mapping[str, Any]) -> bool:
    """Tells whether a config turns on any of our changes to PGMA, and so is not the paper's."""
    plus = config.get("plus", {})
    return config["method"] == "pgma" and any(plus.get(name) for name in _PLUS_SWITCHES)


def configured_class(config: Mapping[str, Any]) -> "type[Method]":
    """Returns the class that runs a config."""
    return _load("plus.PGMAPlus") if is_plus(config) else method_class(config["method"])


def _load(path: str) -> "type[Method]":
    return pkgutil.resolve_name(f"{__name__}.{path.replace('.', ':')}")
