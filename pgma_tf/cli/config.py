"""Lists each setting that an experiment reads, with its value and meaning.

pgma config --config=mnist --config.data.num_tasks=5
"""

from absl import flags
from ml_collections import ConfigDict

from pgma_tf.cli.arguments import CONFIG, Overrides, read_config
from pgma_tf.config import apply_overrides, flatten, plugins, resolve
from pgma_tf.config.resolving import share_settings

FLAGS = CONFIG


def run(values: flags.FlagValues, overrides: Overrides) -> None:
    """Prints the settings; without `--config`, the defaults."""
    if values.config:
        config = read_config(values, overrides)
    else:
        config = apply_overrides(ConfigDict(), overrides)
        share_settings([config], overrides)
    settings = flatten(resolve(config))
    schema = plugins.schema_for(settings)
    for key in plugins.keys_read(settings):
        print(f"{f'{key} = {settings[key]!r}':<44}  {schema[key].meaning}")
