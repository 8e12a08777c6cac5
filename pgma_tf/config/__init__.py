"""Configs: every setting with its default, the experiment files, and overrides."""

from pgma_tf.config.building import (
    Config,
    Settings,
    build_config,
    flatten,
    freeze,
    from_settings,
    identity,
    left_to_preset,
    portable,
)
from pgma_tf.config.loading import apply_overrides, get_config

__all__ = [
    "Config",
    "Settings",
    "apply_overrides",
    "build_config",
    "flatten",
    "freeze",
    "from_settings",
    "get_config",
    "identity",
    "left_to_preset",
    "portable",
]
