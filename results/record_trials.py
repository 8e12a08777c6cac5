"""python results/record_trials.py WORKDIR ...

Adds the finished trials of some `pgma search` workdirs to trials.csv. A row has the validation
accuracy, and every setting that the run read and that is not at its default.
"""

import csv
import sys
from pathlib import Path

from pgma_tf import storage
from pgma_tf.config import plugins, resolve
from pgma_tf.config.stored import settings_read
from pgma_tf.reporting.formats import csv_lines
from pgma_tf.reporting.results import read_results

FILE = Path(__file__).with_name("trials.csv")
HEADER = ("experiment", "tasks", "method", "seed", "validation_accuracy", "settings")
_OWN_COLUMNS = ("name", "data.name", "data.num_tasks", "method", "seed")
_LEFT_OUT = (*_OWN_COLUMNS, "train.eval_every")


def row_of(path: Path) -> tuple[str, ...]:
    """Returns the row of one `results.json`."""
    results = read_results(path)
    settings = settings_read(resolve(results["config"]))
    schema = plugins.schema_for(settings)
    changes = [
        f"{key}={value}".replace(" ", "")
        for key, value in sorted(settings.items())
        if value != schema[key].default and key not in _LEFT_OUT
    ]
    names = (str(settings[key]) for key in ("name", "data.num_tasks", "method", "seed"))
    return *names, f"{100 * results['validation']['average_accuracy']:.2f}", " ".join(changes)


def main(workdirs: list[str]) -> None:
    """Rewrites the file, with each trial once."""
    rows = {row_of(path) for folder in workdirs for path in Path(folder).rglob("results.json")}
    if FILE.exists():
        rows |= set(map(tuple, csv.reader(FILE.read_text("utf-8").splitlines()[1:])))
    storage.write_text(FILE, csv_lines([HEADER, *sorted(rows)]))


if __name__ == "__main__":
    main(sys.argv[1:])
