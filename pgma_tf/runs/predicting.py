"""Applies a saved model to a file, a block of examples at a time."""

import collections
import dataclasses
import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from pgma_tf import console, runtime, storage
from pgma_tf.manifest import Manifest, Trust
from pgma_tf.own import checks, readers
from pgma_tf.own.readers.labels import matcher
from pgma_tf.reporting.formats import csv_lines
from pgma_tf.reporting.scores import Confusion
from pgma_tf.runs.teaching import naming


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
    classes, count = sorted(Manifest.read(model).classes), 0
    with storage.output_file(output, overwrite) as file:
        for records, shares in _probabilities(model, data, request, trust):
            columns: dict[str, Iterable[object]] = {
                **({} if "file" in records.names else {"row": range(count, count + len(shares))}),
                **records.names,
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
    classes = sorted(Manifest.read(model).classes)
    pairs: collections.Counter[tuple[checks.Label, int]] = collections.Counter()
    for records, shares in _probabilities(model, data, request, trust):
        pairs.update(zip(records.y, shares.argmax(axis=1).tolist(), strict=True))
    counts: collections.Counter[tuple[str, str]] = collections.Counter()
    match = matcher(classes)
    for (label, position), count in pairs.items():
        counts[str(match(label)), str(classes[position])] += count
    return Confusion(counts, map(str, classes))


def _probabilities(
    model: Path, data: Path, request: readers.Request, trust: Trust
) -> Iterator[tuple[readers.Records, np.ndarray]]:
    manifest = Manifest.read(model)
    manifest.require_allowed(trust.allow, model)
    blocks = readers.read_blocks(
        data, dataclasses.replace(request.for_model(manifest), streamed=True)
    )
    first = next(blocks)  # Most faults in a file show before TensorFlow has to start.
    runtime.start_tensorflow()
    import scipy.special

    from pgma_tf.learner import Learner

    learner = Learner.load(model, **vars(trust))
    missing = checks.MissingCells()
    if kept := learner.method.keeps():
        console.say(f"This model keeps {kept}.")
    for records in itertools.chain([first], blocks):
        with naming(data):
            yield records, scipy.special.softmax(learner.logits(records.x), axis=1)
        missing.add(records.x)
    missing.note(learner.columns)
