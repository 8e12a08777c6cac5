"""Writes a model as a SavedModel that runs without this package.

pgma export --model=birds --output=birds_savedmodel
"""

from absl import flags

import pgma_tf
from pgma_tf.cli import own_data
from pgma_tf.cli.arguments import OVERWRITE, TEXT, Overrides
from pgma_tf.storage.model_files import Manifest

FLAGS = own_data.MODEL | OVERWRITE | {"output": (TEXT, None, "The folder to write.")}


def run(values: flags.FlagValues, overrides: Overrides) -> None:
    """Writes the folder, and says how to call it."""
    own_data.refuse_overrides(overrides)
    model, output = (own_data.required_path(values, name) for name in ("model", "output"))
    Manifest.read(model)  # A wrong folder is refused before TensorFlow starts.
    learner = pgma_tf.Learner.load(model, **vars(own_data.trust(values)))
    learner.export(output, overwrite=values.overwrite)
    print(f'Wrote {output}. Use it as tf.saved_model.load("{output}")(x)["prediction"].')
