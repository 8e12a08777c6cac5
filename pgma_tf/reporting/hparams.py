"""Rows of TensorBoard's HParams tab: a run's, or a trial's of a search.

Each row has a folder of its own, with its final metrics alone. Then TensorBoard takes as columns
the keys of all rows together, and gives no loss or task a column.
"""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.hparams import summary_v2
from tensorboard.summary.writer.event_file_writer import EventFileWriter

from pgma_tf.config import Config
from pgma_tf.config.schema import SCHEMA
from pgma_tf.config.stored import settings_read
from pgma_tf.reporting.results import SPLITS, Results, method_name
from pgma_tf.storage import digest

_METRICS = ("average_accuracy", "forgetting")


def settings_shown(config: Config, extractor_reads: Collection[str]) -> dict[str, Any]:
    """Returns the settings that a run reads, less the unused ones of its data and features."""
    shown = {}
    for key, value in settings_read(config).items():
        if key.startswith("features."):
            is_read = key in extractor_reads or value != SCHEMA[key].default
        else:
            is_read = value not in (None, ()) or not key.startswith(("data.", "retired"))
        if is_read:
            shown[key] = value
    return shown


def log_run(folder: Path, results: Results, settings: Mapping[str, Any]) -> None:
    """Writes a finished run's settings and final metrics, with the method's own."""
    config = results["config"]
    first = {  # The tab opens on the five columns that sort first.
        "1 name": config["name"],
        "2 method": method_name(results),
        "3 preset": config["preset"],
        "4 tasks": config["data"]["num_tasks"],
        "5 seed": config["seed"],
    }
    others = {key: value for key, value in settings.items() if "." in key}
    final = {}
    for split in SPLITS:
        final[f"final/{split}_accuracy"] = results[split]["average_accuracy"]
        final[f"final/{split}_forgetting"] = results[split]["forgetting"]
    for name, values in results["method_metrics"].items():
        final[f"final_of_method/{name}"] = values[-1]
    # Runs with one name would share a row, and many folders are called seed0.
    parts = folder.resolve().parts
    _log(folder, f"{'/'.join(parts[-4:-2])} {digest(parts)[:6]}", first | others, final)


def log_trial(folder: Path, settings: Mapping[str, Any], validation: Mapping[str, Any]) -> None:
    """Writes one run's settings and validation metrics. A search never shows test accuracy."""
    metrics = {f"validation/{name}": validation[name] for name in _METRICS}
    _log(folder, folder.name, settings, metrics)


def _log(
    folder: Path, row: str, settings: Mapping[str, Any], metrics: Mapping[str, float | None]
) -> None:
    hparams = {  # TensorBoard takes only numbers and texts.
        key: value if isinstance(value, int | float) else str(value)
        for key, value in settings.items()
    }
    scalars = Summary()
    for name, value in metrics.items():
        if value is not None:
            scalars.value.add(tag=name, simple_value=value)
    writer = EventFileWriter(str(folder))
    for summary in (summary_v2.hparams_pb(hparams, row), scalars):
        writer.add_event(Event(summary=summary))
    writer.close()
