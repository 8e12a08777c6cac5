"""Applies a saved model to a file, a block of examples at a time."""

import collections
import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from pgma_tf import runtime, storage
from pgma_tf.data import own
from pgma_tf.reporting.classes import Scores
from pgma_tf.reporting.escaping import csv_lines
from pgma_tf.runs.learn import naming
from pgma_tf.storage.manifest import Manifest


def write_predictions(
    model: Path, data: Path, request: own.Request, output: Path, allow: Sequence[str] = ()
) -> int:
    """Writes a CSV file with a line for each example, and returns their number."""
    count = 0
    with storage.atomic_file(output) as file:
        for records, labels, confidences in _predictions(model, data, request, allow):
            if not count:
                place = "file" if records.places.dtype == object else "row"
                file.write(csv_lines([(place, "prediction", "confidence")]).encode())
            rows = zip(records.places, labels, (f"{c:.4f}" for c in confidences), strict=True)
            file.write(csv_lines(rows).encode(errors="surrogateescape"))
            count += len(labels)
    return count


def evaluate(model: Path, data: Path, request: own.Request, allow: Sequence[str] = ()) -> Scores:
    """Returns how the model does on each label of a file. One that it never learned is wrong."""
    right: collections.Counter[str] = collections.Counter()
    seen: collections.Counter[str] = collections.Counter()
    for records, labels, _ in _predictions(model, data, request, allow):
        truth = list(map(str, records.y))
        seen.update(truth)
        right.update(true for true, label in zip(truth, labels, strict=True) if true == str(label))
    known = dict.fromkeys(map(str, Manifest.read(model).classes))
    order = known | dict.fromkeys(sorted(seen))
    return {label: (right[label], seen[label], label in known) for label in order if seen[label]}


def _predictions(
    model: Path, data: Path, request: own.Request, allow: Sequence[str]
) -> Iterator[tuple[own.Records, np.ndarray, np.ndarray]]:
    manifest = Manifest.read(model)
    manifest.require_allowed(allow, model)
    request = dataclasses.replace(manifest.expecting(request), streamed=True)
    blocks = own.read_blocks(data, request)
    first = next(blocks)  # Most faults in a file show before TensorFlow has to start.
    runtime.start_tensorflow()
    from pgma_tf.learner import Learner

    learner = Learner.load(model, allow=allow)
    for records in itertools.chain([first], blocks):
        with naming(data):
            probabilities = learner.predict_proba(records.x)
        yield records, learner.classes_[probabilities.argmax(axis=1)], probabilities.max(axis=1)
