"""Teaches a model one more task from your own data. The first task creates the model.

  pgma learn --model=birds --data=spring.csv --label_column=species
  pgma learn --model=birds --data=autumn.csv

If it is interrupted, the model is as it was, and the same command continues the task.
"""

from absl import flags

from pgma_tf.cli import own_data
from pgma_tf.cli.arguments import CONFIG, DEBUG, OVERWRITE, Overrides, read_config
from pgma_tf.errors import UserError
from pgma_tf.own.readers import Request
from pgma_tf.own.teaching import teach

FLAGS = own_data.MODEL_AND_DATA | CONFIG | OVERWRITE | DEBUG


def run(values: flags.FlagValues, overrides: Overrides) -> None:
    """Learns the task and saves the model."""
    model, data = (own_data.required_path(values, name) for name in ("model", "data"))
    own_data.take_table_settings(values, overrides)
    request = Request.of(values, labelled=True, split="train")
    if "data.path" in overrides:
        raise UserError("The learn command takes its file from --data, not config.data.path.")
    config = read_config(values, overrides) if values.config else None
    print(teach(model, data, request, config, overrides, own_data.trust(values), values.overwrite))
