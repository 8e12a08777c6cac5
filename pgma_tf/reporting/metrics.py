"""Continual-learning metrics of an accuracy matrix, of predictions and of replayed samples."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pgma_tf.data.dataset import Examples

LAYOUT = "row i: after learning task i; column j: accuracy on task j"
_MOST_CONFUSED_CLASSES = 1000  # With more, a confusion matrix is too large to store or draw.


def summarize(matrix: Sequence[Sequence[float]]) -> dict[str, Any]:
    """Returns the metrics as fractions. With one row, backward transfer and forgetting are None.

    For each task but the last, backward transfer is its final accuracy minus the one right after
    it was learned. Forgetting is its best accuracy from then until before the last task, minus
    its final one. Both are averaged over those tasks.
    """
    accuracy = np.array(matrix, dtype=float)
    final, old = accuracy[-1], range(len(accuracy) - 1)
    transfer = [final[j] - accuracy[j, j] for j in old]
    forgetting = [accuracy[j:-1, j].max() - final[j] for j in old]
    return {
        "average_accuracy": float(final.mean()),
        "last_task_accuracy": float(final[-1]),
        "backward_transfer": float(np.mean(transfer)) if old else None,
        "forgetting": float(np.mean(forgetting)) if old else None,
        "accuracy_matrix_layout": LAYOUT,
        "accuracy_matrix": accuracy.tolist(),
    }


def mean_and_interval(values: Sequence[float]) -> tuple[float, float | None]:
    """Returns the mean, and half of its 95% Student interval; one value has no interval."""
    from scipy import stats

    if len(values) < 2:
        return float(values[0]), None
    return float(np.mean(values)), float(stats.t.ppf(0.975, len(values) - 1) * stats.sem(values))


def mean_and_deviation(values: Sequence[float]) -> tuple[float, float | None]:
    """Returns the mean and the sample's standard deviation; one value has none."""
    return float(np.mean(values)), float(np.std(values, ddof=1)) if len(values) > 1 else None


SPREADS = {"interval": mean_and_interval, "sd": mean_and_deviation}


def paired_test(differences: Sequence[float]) -> float | None:
    """Returns the two-sided p-value of Student's test that the mean difference is zero.

    With under two differences, or equal ones, there is none.
    """
    from scipy import stats

    return float(stats.ttest_1samp(differences, 0).pvalue) if len(set(differences)) > 1 else None


def accuracy_so_far(matrix: Sequence[Sequence[float]], sizes: Sequence[int]) -> list[float]:
    """Returns the accuracy on all examples of the tasks so far, for each of the matrix's rows.

    `sizes` has each task's number of examples.
    """
    counts = range(len(sizes) - len(matrix) + 1, len(sizes) + 1)  # `joint` has the last row only.
    rows = zip(matrix, counts, strict=True)
    return [float(np.average(row[:n], weights=sizes[:n])) for row, n in rows]


def weighted_by_examples(matrix: Sequence[Sequence[float]], sizes: Sequence[int]) -> dict[str, Any]:
    """Returns the metrics in which a larger task counts for more.

    The average incremental accuracy is that of Rebuffi et al. (2017). It needs a row for each task.
    """
    so_far = accuracy_so_far(matrix, sizes)
    has_every_stage = len(matrix) == len(sizes)
    return {
        "accuracy_so_far": so_far,
        "final_accuracy": so_far[-1],
        "average_incremental_accuracy": float(np.mean(so_far)) if has_every_stage else None,
    }


def forward_transfer(matrix: Sequence[Sequence[float]], classes: int) -> float | None:
    """Returns each later task's accuracy just before it is learned, less chance, on average.

    Lopez-Paz and Ranzato (2017) subtract an untrained model's accuracy. Chance is its expectation.
    """
    before = [matrix[j - 1][j] for j in range(1, len(matrix))]
    return float(np.mean(before)) - 1 / classes if before else None


def accuracy_among(logits: np.ndarray, labels: np.ndarray, classes: Sequence[int]) -> float:
    """Returns the accuracy when only `classes` can be predicted."""
    return float(np.mean(np.take(classes, logits[:, list(classes)].argmax(axis=1)) == labels))


def have_same_classes(tasks: Sequence[Sequence[int]]) -> bool:
    """Tells whether there are several tasks, and a class says nothing of an example's task."""
    return len(tasks) > 1 and len(set(map(frozenset, tasks))) == 1


def task_prediction_accuracy(
    counts: Sequence[np.ndarray], tasks: Sequence[Sequence[int]]
) -> float | None:
    """Returns the share of examples whose predicted class belongs to their own task.

    `counts` says for each task how many of its examples were taken for each class. If all tasks
    have the same classes, a prediction names no task, and there is no such share.
    """
    if have_same_classes(tasks):
        return None
    within = [row[list(classes)].sum() for row, classes in zip(counts, tasks, strict=True)]
    return float(np.sum(within) / np.sum(counts))


def confusion_matrix(predicted: np.ndarray, labels: np.ndarray, classes: int) -> Any:
    """Returns a list of counts for each true class, by predicted class; or None for too many."""
    if classes > _MOST_CONFUSED_CLASSES:
        return None
    counts = np.bincount(labels.astype(np.int64) * classes + predicted, minlength=classes**2)
    return counts.reshape(classes, classes).tolist()


def replay_shares(
    samples: np.ndarray, predicted: np.ndarray, tasks: Sequence[Examples], by_class: bool
) -> np.ndarray:
    """Returns the share of samples that belongs to each task.

    A sample belongs to the task of its predicted class or, where tasks share their classes, to
    the task whose mean input is nearest.
    """
    if by_class:
        return np.array([np.isin(predicted, task.y).mean() for task in tasks])
    distances = [np.square(samples - task.x.mean(axis=0)).sum(axis=1) for task in tasks]
    return np.bincount(np.argmin(distances, axis=0), minlength=len(tasks)) / len(samples)
