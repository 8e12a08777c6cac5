"""Assembles `results.json`. docs/runs.md describes its fields."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pgma_tf import runtime
from pgma_tf.config.stored import portable
from pgma_tf.core import Model
from pgma_tf.data.dataset import Dataset
from pgma_tf.data.tasks import Task
from pgma_tf.reporting import metrics
from pgma_tf.reporting.results import SPLITS, Results
from pgma_tf.runs.workdir import History


def assemble(
    model: Model,
    dataset: Dataset,
    tasks: list[Task],
    history: History,
    seconds: dict[str, float],
    logits: Mapping[str, Sequence[np.ndarray]],
) -> Results:
    """Returns the results of a finished run.

    `seconds` holds its "test" and "total" times, and `logits` the final model's for each split
    and task.
    """
    config, stages, points = model.config, history.stages, history.points
    train = sum(stage["seconds"] for stage in stages)
    # `lda` takes no steps, and passes over each task once.
    epochs = sum(s["steps"] * config.train.batch_size / s["examples"] or 1 for s in stages)
    seconds = {"train": train, "per_epoch": train / epochs, **seconds}
    curves = {
        split: [
            [round(p[split][j], 5) if j < len(p[split]) else None for p in points]
            for j in range(len(tasks))
        ]
        for split in SPLITS
    }
    parameters = model.method.parameter_counts()
    sizes = {split: len(getattr(dataset, split).y) for split in ("train", *SPLITS)}
    if config.data.shots:  # The tasks leave the other examples out.
        sizes["train"] = sum(len(task.train.y) for task in tasks)

    def measured(split: str) -> dict[str, Any]:
        matrix = [stage[split] for stage in stages]
        labels, classes = [getattr(task, split).y for task in tasks], len(dataset.class_names)
        sizes = [len(y) for y in labels]
        found = metrics.summarize(matrix) | metrics.weighted_by_examples(matrix, sizes)
        found["forward_transfer"] = metrics.forward_transfer(matrix, classes)
        return found | _of_logits(logits[split], labels, tasks, classes)

    return {
        **{split: measured(split) for split in SPLITS[::-1]},
        "curves": {
            "layout": "one list for each task, at these steps; null before the task begins",
            "steps": [point["step"] for point in points],
            "steps_per_task": [stage["steps"] for stage in stages],
            **curves,
        },
        "seconds": {name: round(value, 3) for name, value in seconds.items()},
        "parameters": parameters | {"total": sum(parameters.values())},
        "bytes_kept_between_tasks": sum(a.nbytes for a in model.method.state().values()),
        "examples_kept": model.method.examples_kept(),
        "keeps": model.method.keeps(),
        "tasks": [list(task.classes) for task in tasks],
        "class_names": list(dataset.class_names),
        "data": history.data | {"examples": sizes, "train_bytes": _train_bytes(tasks)},
        "config": portable(config),
        **runtime.describe(model.method.strategy.num_replicas_in_sync),
    }


def _of_logits(
    logits: Sequence[np.ndarray], labels: list[np.ndarray], tasks: list[Task], classes: int
) -> dict[str, Any]:
    """Returns the metrics that the accuracy matrix does not give."""
    task_classes = [task.classes for task in tasks]
    given = list(map(metrics.accuracy_among, logits, labels, task_classes))
    predicted = [part.argmax(axis=1) for part in logits]
    counts = [np.bincount(part, minlength=classes) for part in predicted]
    matrix = metrics.confusion_matrix(np.concatenate(predicted), np.concatenate(labels), classes)
    return {
        "task_incremental_accuracy": float(np.mean(given)),
        "task_prediction_accuracy": metrics.task_prediction_accuracy(counts, task_classes),
        "confusion_matrix": matrix,
    }


def _train_bytes(tasks: list[Task]) -> int:
    """Returns the room that keeping every task's raw training inputs would take."""
    inputs = [task.train.x for task in tasks]
    return sum(sum(len(t.encode()) for t in x) if x.dtype == object else x.nbytes for x in inputs)
