"""Configs: every setting with its default, the experiment files, and overrides."""

from pgma_tf.config.building import Config, build_config, flatten, freeze
from pgma_tf.config.loading import apply_overrides, get_config
from pgma_tf.config.schema import Setting, Settings
