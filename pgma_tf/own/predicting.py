"""Applies a saved model to a file, a block of examples at a time."""

import collections
import dataclasses
import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from pgma_tf import console, runtime, storage
from pgma_tf.own import checks, readers
from pgma_tf.own.readers.labels import matcher
from pgma_tf.own.teaching import naming
from pgma_tf.reporting.formats import csv_lines
from pgma_tf.reporting.scores import Confusion
from pgma_tf.storage.model_files import ModelFiles, Trust


def write_predictions(
    model: Path,
    data: Path,
    request: readers.Request,
    output: Path,
    trust: Trust,
    probabilities: bool = False,
    overwrite: bool = False,
) -> int:
    """Writes a CSV file with a line for each example, and returns their number.

    It has a column for each class's probability if asked to. Unless told to `overwrite`, it
    replaces only a file that is as we wrote it.
    """
    saved, count = ModelFiles.read(model), 0
    classes = sorted(saved.manifest.classes)
    with storage.output_file(output, overwrite) as file:
        for records, shares in _probabilities(saved, data, request, trust):
            columns: dict[str, Iterable[object]] = {
                **(records.names or {"row": range(count, count + len(shares))}),
                "prediction": np.array(classes, object)[shares.argmax(axis=1)],
                "confidence": map("{:.4f}".format, shares.max(axis=1)),
            }
            for label, column in zip(classes, shares.T, strict=True) if probabilities else ():
                columns[f"p({label})"] = map("{:.6f}".format, column)
            lines = csv_lines([] if count else [columns])
            lines += csv_lines(zip(*columns.values(), strict=True))
            file.write(lines.encode(errors="surrogateescape"))
            count += len(shares)
    return count


def evaluate(model: Path, data: Path, request: readers.Request, trust: Trust) -> Confusion:
    """Returns how the model does on each label of a file. One that it never learned is wrong."""
    saved = ModelFiles.read(model)
    classes = sorted(saved.manifest.classes)
    pairs: collections.Counter[tuple[checks.Label, int]] = collections.Counter()
    for records, shares in _probabilities(saved, data, request, trust):
        pairs.update(zip(records.y, shares.argmax(axis=1).tolist(), strict=True))
    counts: collections.Counter[tuple[str, str]] = collections.Counter()
    match = matcher(classes)
    for (label, position), count in pairs.items():
        counts[str(match(label)), str(classes[position])] += count
    return Confusion(counts, map(str, classes))


def _probabilities(
    saved: ModelFiles, data: Path, request: readers.Request, trust: Trust
) -> Iterator[tuple[readers.Records, np.ndarray]]:
    """Takes all from one reading of the model, which a `learn` may replace at any time."""
    manifest, folder = saved.manifest, saved.file.parent
    manifest.require_allowed(trust.allow, folder)
    request = request.for_model(manifest.columns, manifest.features)
    blocks = readers.read_blocks(data, dataclasses.replace(request, streamed=True))
    # Most faults in a file show before TensorFlow has to start. The iterator lets its block go.
    first = iter([next(blocks)])
    runtime.start_tensorflow()
    import scipy.special

    from pgma_tf.core import Model
    from pgma_tf.own import labelled

    model = Model.from_saved(saved, manifest.full_config(trust, folder))
    missing = checks.MissingCells()
    if kept := model.method.keeps():
        console.say(f"This model keeps {kept}.")
    for records in itertools.chain(first, blocks):
        with naming(data):
            yield records, scipy.special.softmax(labelled.logits(model, records.x), axis=1)
        missing.add(records.x)
    missing.note(model.columns)
