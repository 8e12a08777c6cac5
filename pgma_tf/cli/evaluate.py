"""Prints a model's accuracy on labelled data, class by class.

pgma evaluate --model=birds --data=held_out.csv
"""

from absl import flags

from pgma_tf import storage
from pgma_tf.cli import own_data
from pgma_tf.cli.arguments import Overrides
from pgma_tf.errors import unknown
from pgma_tf.reporting import classes
from pgma_tf.runs.predict import evaluate


def define_flags(values: flags.FlagValues) -> None:
    """Adds the command's flags."""
    own_data.define_model(values)
    own_data.define_data(values)
    text = f"Also write the table to this file: {', '.join(classes.FORMATS)}."
    flags.DEFINE_string("output", None, text, flag_values=values)


def run(values: flags.FlagValues, overrides: Overrides) -> None:
    """Prints the table, and writes it if asked to."""
    own_data.refuse_overrides(overrides)
    model, data = (own_data.required_path(values, name) for name in ("model", "data"))
    output = own_data.output_path(values) if values.output else None
    if output and output.suffix.lower() not in classes.FORMATS:
        raise unknown("kind of --output", output.suffix, classes.FORMATS)
    request = own_data.read_request(values, labelled=True, split="test")
    scores = evaluate(model, data, request, values.allow)
    print(classes.summary(scores))
    if output:
        storage.write_text(output, classes.FORMATS[output.suffix.lower()](scores))
