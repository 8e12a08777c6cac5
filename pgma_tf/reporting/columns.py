"""The metrics that a comparison can show: each one's figure, and its curve over the tasks."""

import dataclasses
import math
from collections.abc import Callable, Sequence

import numpy as np

from pgma_tf.errors import unknown
from pgma_tf.reporting import metrics
from pgma_tf.reporting.results import Results, is_bound
from pgma_tf.reporting.tables import Style

Curve = Sequence[float | None]  # A value after each stage.


@dataclasses.dataclass(frozen=True)
class Metric:
    """A column of a comparison, and its plot."""

    heading: str
    axis: str  # Its label in a plot.
    read: Callable[[Results], float | None]
    style: Style
    earlier: Callable[[Results], Curve] = lambda run: []  # Its values before the last task.
    limits: tuple[float, float] = (-math.inf, math.inf)  # What no value can pass.

    def curve(self, run: Results) -> Curve:
        """Returns a value after each task, or None if it is unknown. The last is the table's."""
        earlier = [] if is_bound(run) else self.earlier(run)
        missing = [None] * (len(run["tasks"]) - 1 - len(earlier))
        return [*missing, *earlier, self.read(run)]


def _accuracy(
    field: str,
    heading: str,
    axis: str,
    earlier: Callable[[Results, str], Curve] | None = None,
    best: Callable[[list[float]], float] = max,
) -> dict[str, Metric]:
    """Returns a metric of the test data, in percent."""

    def read(run: Results) -> float | None:
        return _percent(run["test"].get(field))

    def before_the_end(run: Results) -> Curve:
        return list(map(_percent, earlier(run, field))) if earlier else []

    limits = (0 if field.endswith("accuracy") else -100, 100)
    return {field: Metric(heading, axis, read, Style(2, best), before_the_end, limits)}


def _percent(fraction: float | None) -> float | None:
    return None if fraction is None else 100 * fraction


def _of_matrix(run: Results, field: str) -> Curve:
    """Returns a metric as it would be had the run ended after each earlier task."""
    matrix, curve = run["test"]["accuracy_matrix"], []
    for count in range(1, len(matrix)):
        corner = [row[:count] for row in matrix[:count]]
        transfer = metrics.forward_transfer(corner, len(run["class_names"]))
        found = metrics.summarize(corner) | {"forward_transfer": transfer}
        curve.append(found[field])
    return curve


def _so_far(run: Results, field: str) -> Curve:
    return run["test"].get("accuracy_so_far", [])[:-1]


def _mean_so_far(run: Results, field: str) -> Curve:
    so_far = run["test"].get("accuracy_so_far", [])
    return [float(np.mean(so_far[:count])) for count in range(1, len(so_far))]


def _cost(heading: str, read: Callable[[Results], float], decimals: int) -> Metric:
    return Metric(heading, heading, read, Style(decimals, min, shows_zero_spread=False))


COSTS = {
    "seconds": _cost("Training (s)", lambda run: run["seconds"]["train"], 1),
    "parameters": _cost("Parameters", lambda run: run["parameters"]["total"], 0),
    "size": _cost("Size (MB)", lambda run: run["bytes_kept_between_tasks"] / 2**20, 1),
}
METRICS = {
    **_accuracy("average_accuracy", "Average accuracy", "Average accuracy (%)", _of_matrix),
    **_accuracy("final_accuracy", "Final accuracy", "Accuracy on all\nclasses so far (%)", _so_far),
    **_accuracy(
        "average_incremental_accuracy",
        "Average, incremental",
        "Average incremental\naccuracy (%)",
        _mean_so_far,
    ),
    **_accuracy("last_task_accuracy", "Last task", "Accuracy on the\nlast task (%)", _of_matrix),
    **_accuracy(
        "task_incremental_accuracy", "Accuracy, given the task", "Accuracy, given the task (%)"
    ),
    **_accuracy("task_prediction_accuracy", "Task prediction", "Task prediction accuracy (%)"),
    **_accuracy("backward_transfer", "Backward transfer", "Backward transfer (points)", _of_matrix),
    **_accuracy("forward_transfer", "Forward transfer", "Forward transfer (points)", _of_matrix),
    **_accuracy("forgetting", "Forgetting", "Forgetting (points)", _of_matrix, min),
    **COSTS,
}


def metric_named(name: str, runs: Sequence[Results]) -> Metric:
    """Returns one of our metrics, or one that some run's `Method.metrics` gave."""
    if name in COSTS:
        return _with_room_for_the_least(COSTS[name], runs)
    if name in METRICS:
        return METRICS[name]
    logged = dict.fromkeys(own for run in runs for own in run.get("method_metrics", {}))
    if name not in logged:
        raise unknown("metric", name, [*METRICS, *logged])

    def values(run: Results) -> Curve:
        stored = run.get("method_metrics", {}).get(name) or [None]
        return [value if value is not None and math.isfinite(value) else None for value in stored]

    # It has no known unit, and we cannot tell whether more is better.
    largest = max(abs(values(run)[-1] or 0) for run in runs) or 1
    style = Style(decimals=max(0, 3 - math.floor(math.log10(largest))))
    return Metric(name, name, lambda run: values(run)[-1], style, lambda run: values(run)[:-1])


def _with_room_for_the_least(cost: Metric, runs: Sequence[Results]) -> Metric:
    """Adds decimals to a cost that would be printed as 0.0."""
    least = min(cost.read(run) or 1 for run in runs)
    decimals = max(cost.style.decimals, -math.floor(math.log10(least)))
    return dataclasses.replace(cost, style=cost.style._replace(decimals=decimals))


def usual_metrics(runs: Sequence[Results]) -> list[str]:
    """Returns the default columns. A mean over unequal tasks misleads, so it comes second."""
    first = ["final_accuracy"] if any(map(_has_unequal_tasks, runs)) else []
    accuracies = ["average_accuracy", "average_incremental_accuracy", "last_task_accuracy"]
    return [*first, *accuracies, "forgetting", "seconds", "parameters", "size"]


def _has_unequal_tasks(run: Results) -> bool:
    """Counts classes or, where the data gives its own tasks, lets their examples tell too."""
    final, average = run["test"].get("final_accuracy"), run["test"]["average_accuracy"]
    if final is None:
        return False
    if run["config"]["data"]["scenario"] == "given" and not math.isclose(final, average):
        return True
    return len(set(map(len, run["tasks"]))) > 1
