"""Compares groups of finished runs."""

import os
from collections.abc import Sequence
from typing import Any

from pgma_tf import console
from pgma_tf.errors import UserError, unknown
from pgma_tf.grid.groups import Groups, find_runs, group, labelled, reasons_for_splits
from pgma_tf.reporting.columns import COSTS, METRICS, Metric, metric_named, usual_metrics
from pgma_tf.reporting.metrics import SPREADS, paired_test
from pgma_tf.reporting.results import Results, is_bound, problem_name
from pgma_tf.reporting.tables import Entry, Style, Table
from pgma_tf.runs.identity import Identity
from pgma_tf.storage import user_path

_DIFFERENCE = "Difference, from the first row"
_TASK_KEYS = ("scenario", "shots", "max_angle")  # Beside their classes, these make the tasks.
_HARDWARE = "processor or threads, so their times do not compare"


def compare(
    *folders: str | os.PathLike[str],
    metrics: Sequence[str] | None = None,
    spread: str = "interval",
    labels: Sequence[str] = (),
    accept_changed_code: bool = False,
) -> list[dict[str, Any]]:
    """Returns the table of `pgma compare`, as a row for each group that `pandas.DataFrame` takes.

    Args:
        folders: Every `results.json` under them is read.
        metrics: The columns: ours, or a method's own. Accuracies are in percent, on test data.
        spread: "interval" for half of the 95% interval, or "sd" for the standard deviation.
        labels: The groups' names, in the order of the rows.
        accept_changed_code: Put runs in one group although their own classes' code differs.
    """
    if not folders or not all(isinstance(folder, str | os.PathLike) for folder in folders):
        raise UserError('Give the folders of finished runs, as in compare("runs/a", "runs/b").')
    if isinstance(metrics, str) or isinstance(labels, str):
        raise UserError('metrics and labels are lists, as in metrics=["forgetting"].')
    groups = read_groups(folders, labels, accept_changed_code)
    for reason in reasons_for_splits(groups):
        console.say(reason)
    columns = [*chosen_metrics(groups, metrics), "difference"]
    rows = []
    for name, entries in table(groups, metrics, spread).rows.items():
        row: dict[str, Any] = {"group": name, "seeds": len(groups[name])}
        for column, entry in zip(columns, entries, strict=False):
            row |= {column: entry.mean, f"{column}_{spread}": entry.interval}
        rows.append(row)
    return rows


def read_groups(
    folders: Sequence[str | os.PathLike[str]],
    labels: Sequence[str] = (),
    accept_changed_code: bool = False,
) -> Groups:
    """Returns the finished runs under some folders, grouped by their configs."""
    groups = group(find_runs([user_path(folder) for folder in folders]), accept_changed_code)
    return labelled(groups, labels) if labels else groups


def chosen_metrics(groups: Groups, names: Sequence[str] | None = None) -> dict[str, Metric]:
    """Returns the metrics of some names, or else the usual ones for these runs."""
    runs = _all_runs(groups)
    if names is None:
        names = usual_metrics(runs)
    return {name: metric_named(name, runs) for name in names or [""]}


def table(groups: Groups, metrics: Sequence[str] | None = None, spread: str = "interval") -> Table:
    """Returns each group's figures, and its lead over the first group in the first metric."""
    chosen = chosen_metrics(groups, metrics)
    if spread not in SPREADS:
        raise unknown("spread", spread, SPREADS)
    first_metric, *_ = chosen.values()
    first_runs, *others = groups.values()
    columns = [metric.heading for metric in chosen.values()]
    styles = {metric.heading: metric.style for metric in chosen.values()}
    rows = {
        name: [_entry(runs, _by_seed(runs, metric), spread) for metric in chosen.values()]
        for name, runs in groups.items()
    }
    notes = _column_notes(list(chosen))
    bounds = [name for name, runs in groups.items() if is_bound(runs[0])]
    if others:
        columns.append(_DIFFERENCE)
        styles[_DIFFERENCE] = Style(first_metric.style.decimals, shows_zero_spread=False)
        for name, runs in groups.items():
            rows[name].append(_entry(runs, _gaps(runs, first_runs, first_metric), spread))
        notes += [f"{name} learns all tasks at once, and is not ranked." for name in bounds]
        notes += _difference_notes(groups, first_metric)
    notes += [note for note in warnings(groups) if "seconds" in chosen or _HARDWARE not in note]
    title = "; ".join(dict.fromkeys(map(problem_name, _all_runs(groups))))
    return Table(title, columns, rows, notes, styles, spread, bounds, reasons_for_splits(groups))


def _all_runs(groups: Groups) -> list[Results]:
    return [run for members in groups.values() for run in members]


def _column_notes(names: Sequence[str]) -> list[str]:
    notes = []
    if any(name in METRICS.keys() - COSTS.keys() for name in names):
        notes.append("Accuracies are in percent, on test data.")
    if own := [name for name in names if name not in METRICS]:
        notes.append(
            f"The methods measure {_listed(own)} themselves, on the final validation data."
        )
    if "size" in names:
        notes.append("Size is what a method keeps between tasks.")
    return notes


def _difference_notes(groups: Groups, metric: Metric) -> list[str]:
    """Says what the difference is of, gives its tests, and says where it leaves out seeds."""
    (first_name, first_runs), *others = groups.items()
    theirs = _by_seed(first_runs, metric)
    tests, pairings = [], []
    for name, runs in others:
        own, gaps = _by_seed(runs, metric), _gaps(runs, first_runs, metric)
        if (p := paired_test(list(gaps.values()))) is not None:
            tests.append(f"{name}, p = {p:.2g}" if p >= 0.0001 else f"{name}, p < 0.0001")
        if own and theirs and not gaps:
            pairings.append(f"{name} shares no seed with {first_name}, and so has no difference.")
        elif gaps and own.keys() != theirs.keys():
            seeds = f"seed{'s' * (len(gaps) > 1)} {_listed(list(map(str, gaps)))}"
            pairings.append(
                f"For {name} it pairs only {seeds}, which {first_name} has too, so it is not the "
                "difference of the two means."
            )
    notes = ["The difference is in the first column's metric.", *pairings]
    if tests:
        notes.append(f"Two-sided t-tests of the difference, paired by seed: {'; '.join(tests)}.")
    return notes


def _listed(words: Sequence[str]) -> str:
    *most, last = words
    return f"{', '.join(most)} and {last}" if most else last


def warnings(groups: Groups) -> list[str]:
    """Names what makes the groups' figures unlike, beside their settings."""
    runs = _all_runs(groups)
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
            "data": (data["name"], config["data"]["validation"], results["class_names"]),
            "features": (data.get("features"), config["features"]["kind"]),
            "tasks": (results["tasks"], [config["data"].get(key) for key in _TASK_KEYS]),
            _HARDWARE: results.get("hardware"),
        }

    theirs = facts(other)
    unlike = [name for name, own in facts(run).items() if own != theirs[name]]
    has_other_data = Identity.of_stored(run).has_other_data(Identity.of_stored(other))
    return ["data", *unlike] if has_other_data else unlike


def _by_seed(runs: Sequence[Results], metric: Metric) -> dict[int, float]:
    """Returns the figures of the runs that have the metric."""
    values = {run["config"]["seed"]: metric.read(run) for run in runs}
    return {seed: value for seed, value in values.items() if value is not None}


def _gaps(runs: Sequence[Results], baseline: Sequence[Results], metric: Metric) -> dict[int, float]:
    """Returns the lead over the baseline, for each seed that both have."""
    ours, theirs = _by_seed(runs, metric), _by_seed(baseline, metric)
    return {seed: ours[seed] - theirs[seed] for seed in ours if seed in theirs}


def _entry(runs: Sequence[Results], values: dict[int, float], spread: str) -> Entry:
    mean, half_width = SPREADS[spread](list(values.values())) if values else (None, None)
    seeds = tuple(values or (run["config"]["seed"] for run in runs))
    copies = " ".join(sorted({run["data"]["copy"] for run in runs}))
    return Entry(mean, half_width, seeds, None, copies, False, "")
