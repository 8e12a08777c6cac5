"""Configs: every setting with its default, the experiment files, and overrides."""

from pgma_tf.config.building import (
    Config,
    Settings,
    as_stored,
    build_config,
    flatten,
    freeze,
    from_settings,
    identity,
    left_to_preset,
    portable,
)
from pgma_tf.config.loading import apply_overrides, get_config
from pgma_tf.config.schema import Setting

__all__ = [
    "Config",
    "Setting",
    "Settings",
    "apply_overrides",
    "as_stored",
    "build_config",
    "flatten",
    "freeze",
    "from_settings",
    "get_config",
    "identity",
    "left_to_preset",
    "portable",
]
