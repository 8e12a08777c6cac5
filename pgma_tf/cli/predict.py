"""Writes a model's prediction for each example to a CSV file.

pgma predict --model=birds --data=sightings.csv --output=out.csv
"""

from absl import flags

from pgma_tf import console
from pgma_tf.cli import own_data
from pgma_tf.cli.arguments import OVERWRITE, SWITCH, TEXT, Flags, Overrides
from pgma_tf.own.predicting import write_predictions
from pgma_tf.own.readers import Request
from pgma_tf.storage import ownership

FLAGS: Flags = {
    **(own_data.MODEL_AND_DATA | OVERWRITE),
    "output": (TEXT, None, "The CSV file to write."),
    "probabilities": (SWITCH, False, "Add a column for each class."),
}


def run(values: flags.FlagValues, overrides: Overrides) -> None:
    """Writes the file."""
    own_data.refuse_overrides(overrides)
    model, data = (own_data.required_path(values, name) for name in ("model", "data"))
    output = own_data.output_path(values)
    request = Request.of(values, labelled=False, split="test")
    count = write_predictions(
        model, data, request, output, own_data.trust(values), values.probabilities, values.overwrite
    )
    say = console.say if ownership.is_stream(output) else print  # Not among the predictions.
    say(f"Wrote {count:,} prediction{'s' * (count > 1)} to {output}")
