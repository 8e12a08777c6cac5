"""Continual-learning metrics of an accuracy matrix."""

from collections.abc import Sequence
from typing import Any

import numpy as np

LAYOUT = "row i: after learning task i; column j: accuracy on task j"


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
    from scipy.special import stdtrit

    count = len(values)
    if count < 2:
        return float(values[0]), None
    half = stdtrit(count - 1, 0.975) * np.std(values, ddof=1) / np.sqrt(count)
    return float(np.mean(values)), float(half)


def paired_test(differences: Sequence[float]) -> float | None:
    """Returns the two-sided p-value of Student's test that the mean difference is zero.

    With under two differences, or equal ones, there is none.
    """
    from scipy.special import stdtr

    count = len(differences)
    if len(set(differences)) < 2:
        return None
    t = np.mean(differences) / np.std(differences, ddof=1) * np.sqrt(count)
    return float(2 * stdtr(count - 1, -abs(t)))
