"""Configs: every setting with its default, the experiment files, and `resolve`."""

from pgma_tf.config.loading import apply_overrides, build_config, get_config
from pgma_tf.config.resolving import replaced, resolve
from pgma_tf.config.values import AUTO, Config, Setting, Settings, flatten
