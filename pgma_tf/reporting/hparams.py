"""A search's trials, for TensorBoard's HParams tab."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.hparams import summary_v2
from tensorboard.summary.writer.event_file_writer import EventFileWriter

_METRICS = ("average_accuracy", "forgetting")


def as_hparams(settings: Mapping[str, Any]) -> dict[str, int | float | str]:
    """TensorBoard takes only numbers and texts."""
    return {
        key: value if isinstance(value, int | float) else str(value)
        for key, value in settings.items()
    }


def log_trial(folder: Path, settings: Mapping[str, Any], validation: Mapping[str, Any]) -> None:
    """Writes one run's settings and validation metrics. A search never shows test accuracy."""
    scalars = Summary()
    for name in _METRICS:
        if validation[name] is not None:
            scalars.value.add(tag=f"validation/{name}", simple_value=validation[name])
    writer = EventFileWriter(str(folder))
    for summary in (summary_v2.hparams_pb(as_hparams(settings), folder.name), scalars):
        writer.add_event(Event(summary=summary))
    writer.close()
