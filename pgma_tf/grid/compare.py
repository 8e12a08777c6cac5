"""Compares groups of finished runs."""

import dataclasses
import os
from collections.abc import Callable, Sequence
from typing import Any

from pgma_tf.errors import UserError, unknown
from pgma_tf.grid.groups import Groups, find_runs, group, labelled
from pgma_tf.reporting.metrics import SPREADS, paired_test
from pgma_tf.reporting.results import Results, title
from pgma_tf.reporting.tables import Entry, Style, Table
from pgma_tf.runs.identity import Identity
from pgma_tf.storage import user_path


@dataclasses.dataclass(frozen=True)
class Metric:
    """A column of a comparison."""

    heading: str
    read: Callable[[Results], float | None]
    style: Style


def _on_test_data(heading: str, field: str, best: Callable[[list[float]], float] = max) -> Metric:
    def read(run: Results) -> float | None:
        fraction = run["test"].get(field)
        return None if fraction is None else 100 * fraction

    return Metric(heading, read, Style(2, best))


_HEADINGS = {
    "average_accuracy": "Average accuracy",
    "final_accuracy": "Final accuracy",
    "average_incremental_accuracy": "Average, incremental",
    "last_task_accuracy": "Last task",
    "task_incremental_accuracy": "Accuracy, given the task",
    "backward_transfer": "Backward transfer",
    "forward_transfer": "Forward transfer",
}
METRICS = {
    **{field: _on_test_data(heading, field) for field, heading in _HEADINGS.items()},
    "forgetting": _on_test_data("Forgetting", "forgetting", min),
    "seconds": Metric("Training (s)", lambda run: run["seconds"]["train"], Style(1, min)),
    "size": Metric("Size (MB)", lambda run: run["bytes_kept_between_tasks"] / 2**20, Style(1, min)),
}
USUAL_METRICS = (
    "average_accuracy",
    "average_incremental_accuracy",
    "last_task_accuracy",
    "forgetting",
    "seconds",
    "size",
)


def compare(
    *folders: str | os.PathLike[str],
    metrics: Sequence[str] = USUAL_METRICS,
    spread: str = "interval",
    labels: Sequence[str] = (),
) -> list[dict[str, Any]]:
    """Returns the table of `pgma compare`, as a row for each group that `pandas.DataFrame` takes.

    Args:
        folders: Every `results.json` under them is read.
        metrics: The columns. Accuracies are in percent, on test data.
        spread: "interval" for half of the 95% interval, or "sd" for the standard deviation.
        labels: The groups' names, in the order of the rows.
    """
    if not folders or not all(isinstance(folder, str | os.PathLike) for folder in folders):
        raise UserError('Give the folders of finished runs, as in compare("runs/a", "runs/b").')
    if isinstance(metrics, str) or isinstance(labels, str):
        raise UserError('metrics and labels are lists, as in metrics=["forgetting"].')
    found = table(read_groups(folders, labels), metrics, spread)
    rows = []
    for name, entries in found.rows.items():
        row: dict[str, Any] = {"group": name, "seeds": len(entries[0].seeds)}
        for column, entry in zip([*dict.fromkeys(metrics), "difference"], entries, strict=False):
            row |= {column: entry.mean, f"{column}_{spread}": entry.interval}
        rows.append(row)
    return rows


def read_groups(folders: Sequence[str | os.PathLike[str]], labels: Sequence[str] = ()) -> Groups:
    """Returns the finished runs under some folders, grouped by their configs."""
    groups = group(find_runs([user_path(folder) for folder in folders]))
    return labelled(groups, labels) if labels else groups


def table(
    groups: Groups, metrics: Sequence[str] = USUAL_METRICS, spread: str = "interval"
) -> Table:
    """Returns each group's figures, and its lead over the first group in the first metric."""
    for name in metrics or [""]:
        if name not in METRICS:
            raise unknown("metric", name, METRICS)
    if spread not in SPREADS:
        raise unknown("spread", spread, SPREADS)
    chosen = [METRICS[name] for name in dict.fromkeys(metrics)]
    styles = {metric.heading: metric.style for metric in chosen}
    first_runs, *others = groups.values()

    rows: dict[str, list[Entry]] = {}
    tests = []
    for name, runs in groups.items():
        rows[name] = [_entry(runs, list(map(metric.read, runs)), spread) for metric in chosen]
        if others:
            paired, gaps = _gaps(runs, first_runs, chosen[0])
            rows[name].append(_entry(paired or runs, gaps, spread))
            p = paired_test(gaps)
            if p is not None:
                tests.append(f"{name}, p = {p:.2g}")

    notes = ["Size is what a method keeps between tasks."] if "size" in metrics else []
    notes += warnings(groups)
    if tests:
        notes.insert(0, f"Two-sided t-tests of the difference, paired by seed: {'; '.join(tests)}.")
    if not others:
        heading = title(first_runs[0]).rpartition(",")[0]
        notes.insert(0, "Accuracies are on test data.")
        return Table(heading, list(styles), rows, notes, styles, spread)
    columns = [*styles, "Difference, from the first row"]
    return Table("Comparison: test accuracy (%)", columns, rows, notes, styles, spread)


def warnings(groups: Groups) -> list[str]:
    """Names what makes the groups' figures unlike, beside their settings."""
    runs = [run for members in groups.values() for run in members]
    unlike: dict[str, None] = {}
    for run in runs:
        # Where each seed has its own class order, only runs of one seed need agree.
        peers = (other for other in runs if not _differ_by_order(run, other))
        unlike |= dict.fromkeys(_unlike(run, next(peers)))
    return [f"These runs differ in their {name}." for name in unlike]


def _differ_by_order(*runs: Results) -> bool:
    configs = [run["config"] for run in runs]
    follow_seed = all(config["data"]["order_seed"] == "seed" for config in configs)
    return follow_seed and len({config["seed"] for config in configs}) > 1


def _unlike(run: Results, other: Results) -> list[str]:
    def facts(results: Results) -> dict[str, object]:
        data, config = results["data"], results["config"]
        return {
            "data": (data["name"], config["data"]["validation"]),
            "features": (data.get("features"), config["features"]["kind"]),
            "tasks": (results["tasks"], config["data"]["scenario"]),
            "processor or threads, so their times do not compare": results.get("hardware"),
        }

    theirs = facts(other)
    unlike = [name for name, own in facts(run).items() if own != theirs[name]]
    has_other_data = Identity.of_stored(run).has_other_data(Identity.of_stored(other))
    return ["data", *unlike] if has_other_data else unlike


def _gaps(
    runs: Sequence[Results], baseline: Sequence[Results], metric: Metric
) -> tuple[list[Results], list[float]]:
    """Returns the runs whose seed the baseline has too, and their lead over it."""
    theirs = {run["config"]["seed"]: metric.read(run) for run in baseline}
    paired, gaps = [], []
    for run in runs:
        own, other = metric.read(run), theirs.get(run["config"]["seed"])
        if own is not None and other is not None:
            paired.append(run)
            gaps.append(own - other)
    return paired, gaps


def _entry(runs: Sequence[Results], values: Sequence[float | None], spread: str) -> Entry:
    known = [value for value in values if value is not None]
    mean, half_width = SPREADS[spread](known) if known else (None, None)
    seeds = tuple(run["config"]["seed"] for run in runs)
    copies = " ".join(sorted({run["data"]["copy"] for run in runs}))
    return Entry(mean, half_width, seeds, None, copies, False, "")
