"""Prints a model's accuracy, precision, recall, F1 and confusion matrix on labelled data.

pgma evaluate --model=birds --data=held_out.csv
"""

from absl import flags

from pgma_tf import storage
from pgma_tf.cli import own_data
from pgma_tf.cli.arguments import OVERWRITE, TEXT, Flags, Overrides
from pgma_tf.errors import UserError, unknown
from pgma_tf.own.predicting import evaluate
from pgma_tf.own.readers import Request
from pgma_tf.reporting import scores
from pgma_tf.storage import ownership

FLAGS: Flags = {
    **(own_data.MODEL_AND_DATA | OVERWRITE),
    "output": (TEXT, None, f"Also write the table to this file: {', '.join(scores.FORMATS)}."),
    "confusion": (TEXT, None, "Also write the confusion matrix to such a file."),
}


def run(values: flags.FlagValues, overrides: Overrides) -> None:
    """Prints the tables, and writes them if asked to."""
    own_data.refuse_overrides(overrides)
    model, data = (own_data.required_path(values, name) for name in ("model", "data"))
    paths = {n: own_data.output_path(values, n) for n in ("output", "confusion") if values[n].value}
    if len({path.resolve() for path in paths.values()}) < len(paths):
        raise UserError("--output and --confusion name the same file. Give each its own.")
    for name, path in paths.items():
        if path.suffix.lower() not in scores.FORMATS:
            raise unknown(f"kind of --{name}", path.suffix, scores.FORMATS)
        if not values.overwrite:
            ownership.require_replaceable(path)
    request = Request.of(values, labelled=True, split="test")
    counts = evaluate(model, data, request, own_data.trust(values))
    print(scores.summary(counts))
    files = {}
    for name, path in paths.items():
        rows = counts.table() if name == "output" else counts.matrix()
        files[path] = scores.FORMATS[path.suffix.lower()](rows)
    storage.write_outputs(files, values.overwrite)
