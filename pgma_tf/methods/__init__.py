"""The continual-learning methods, one a file. docs/extending.md shows how to write one."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from pgma_tf.config import plugins
from pgma_tf.config.plugins import METHODS

if TYPE_CHECKING:
    from pgma_tf.training.method import Method

__all__ = ["METHODS", "check_method", "configured_class", "is_plus", "method_class"]

_PLUS_SWITCHES = (
    "gaussians",
    "code_noise",
    "reconstructed",
    "feature_noise",
    "smoothing",
    "same_dropout",
)


def check_method(name: str) -> None:
    """Refuses a name that is neither ours nor a `module:Name`."""
    plugins.check_name("method", name)


def method_class(name: str) -> "type[Method]":
    """Returns the class that `name` stands for."""
    return plugins.class_for("method", name)


def is_plus(config: Mapping[str, Any]) -> bool:
    """Tells whether a config turns on any of our changes to PGMA, and so is not the paper's."""
    plus = config.get("plus", {})
    return config["method"] == "pgma" and any(plus.get(name) for name in _PLUS_SWITCHES)


def configured_class(config: Mapping[str, Any]) -> "type[Method]":
    """Returns the class that runs a config."""
    return method_class("pgma_tf.methods.plus:PGMAPlus" if is_plus(config) else config["method"])
