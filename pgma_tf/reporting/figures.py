"""Accuracy curves and the confusion matrix as PNG or PDF files."""

import io
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from pgma_tf.reporting import fonts, pictures
from pgma_tf.reporting.columns import METRICS, Metric
from pgma_tf.reporting.metrics import SPREADS
from pgma_tf.reporting.results import Results, is_bound, task_name, title

_END_IN_A_DOT = {"linewidth": 1.2, "marker": ".", "markevery": [-1], "clip_on": False}
_COLOURS = 10  # In Matplotlib's cycle.
_MOST_MARKERS = 10  # On one line.


def curves(results: Results) -> Figure:
    """Draws each task's test accuracy over one run: as lines or, for many tasks, as a heat map."""
    count = len(results["tasks"])
    if count > _COLOURS:
        return _heat_map(results)
    figure = Figure(figsize=(9, 4.2), layout="constrained")
    axes = figure.subplots()
    for task in range(count):
        _plot(axes, results, task, label=_plain(task_name(results, task)), marker="o", markersize=3)
    ends = np.cumsum(results["curves"]["steps_per_task"])
    takes_steps = ends.any()
    if count > 1 and (so_far := results["test"].get("accuracy_so_far")):
        x = ends if takes_steps else np.arange(1, len(ends) + 1)
        axes.plot(x, 100 * np.array(so_far), "ks--", markersize=4, label="All classes so far")
    _decorate(axes, results if takes_steps else None)
    axes.xaxis.set_major_locator(_whole_numbers())
    xlabel = "Training step" if takes_steps else "Tasks learned"
    axes.set(title=_plain(title(results)), xlabel=xlabel, ylabel="Test accuracy (%)")
    figure.legend(loc="outside right upper", frameon=False)
    return figure


def _heat_map(results: Results) -> Figure:
    """Draws the accuracy matrix of the tasks learned, beside the accuracy on all of them."""
    matrix = 100 * np.array(results["test"]["accuracy_matrix"])
    stages, count = matrix.shape
    is_learned = np.tri(stages, count, count - stages, dtype=bool)
    figure = Figure(figsize=(9, 4.2), layout="constrained")
    figure.suptitle(_plain(title(results)))
    left, right = figure.subplots(1, 2, width_ratios=(5, 4))

    extent = (0.5, count + 0.5, count + 0.5, count - stages + 0.5)
    shown = np.ma.masked_array(matrix, ~is_learned)
    image = left.imshow(shown, vmin=0, vmax=100, extent=extent, aspect="auto", interpolation="none")
    figure.colorbar(image, label="Test accuracy (%)")
    left.set(xlabel="Task tested", ylabel="Tasks learned")

    metric = METRICS["final_accuracy"]
    so_far = np.array(metric.curve(results), float)
    right.plot(range(1, count + 1), so_far, color="black", **_END_IN_A_DOT)
    right.set(xlabel="Tasks learned", ylabel=metric.axis, xlim=(0, count), ylim=(0, 100))
    _decorate(right)
    for axis in (left.xaxis, left.yaxis, right.xaxis):
        axis.set_major_locator(_whole_numbers())
    return figure


def _whole_numbers() -> MaxNLocator:
    return MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10], min_n_ticks=1)


def final_confusion(results: Results) -> Figure:
    """Draws the final model's confusion matrix on the test data."""
    counts = np.array(results["test"]["confusion_matrix"])
    figure = confusion(counts, results["class_names"], results["tasks"], most_named=120)
    figure.suptitle(_plain(title(results)))
    return figure


def confusion(
    counts: np.ndarray, names: Sequence[str], tasks: Sequence[Sequence[int]], most_named: int
) -> Figure:
    """Draws a row for each true class, in the order of the tasks, with lines between those.

    With more than `most_named` classes, the axes name the tasks instead.
    """
    order = list(dict.fromkeys(itertools.chain(*tasks, range(len(counts)))))
    counts, is_named = counts[np.ix_(order, order)], len(order) <= most_named
    side = max(2 + 0.09 * len(order) * is_named, 4.2)
    figure = Figure(figsize=(side + 0.8, side), layout="constrained")
    axes, shares = figure.subplots(), 100 * counts / counts.sum(axis=1, keepdims=True).clip(1)
    image = axes.imshow(shares, cmap="Blues", norm=PowerNorm(0.5, 0, 100), interpolation="nearest")
    figure.colorbar(image, label="Share of the true class (%)", shrink=3.4 / side)
    ends = np.unique([len(set().union(*tasks[:k])) for k in range(len(tasks) + 1)]) - 0.5
    for end in ends[1:-1] if len(ends) < 30 else ():
        axes.axhline(end, color="0.5", linewidth=0.5)
        axes.axvline(end, color="0.5", linewidth=0.5)
    short = pictures.short_names(names, 16)
    ticks = [(k, _plain(short[label])) for k, label in enumerate(order)]
    if not is_named:
        middles = (ends[:-1] + ends[1:]) / 2 if len(ends) > len(tasks) else []
        ticks = [(at, f"Task {k}") for k, at in enumerate(middles, 1)][:: len(tasks) // 21 + 1]
    places, shown = zip(*ticks, strict=True) if ticks else ((), ())
    size = 9 if len(ticks) <= 20 else 6.5
    axes.set(xlabel="Predicted class", ylabel="True class")
    axes.set_xticks(places, shown, rotation=90, fontsize=size)
    axes.set_yticks(places, shown, fontsize=size)
    for row, column in np.argwhere(counts) if len(counts) <= 12 else ():
        ink = "white" if shares[row, column] > 30 else "black"
        axes.text(column, row, counts[row, column], color=ink, size=7, ha="center", va="center")
    return figure


def figure3(rows: Mapping[str, Mapping[str, Results]]) -> Figure:
    """Draws Figure 3: a row for each setting, a panel for each task, a line for each method.

    Methods may train for different numbers of steps, so the axis counts tasks.
    """
    figure = Figure(figsize=(8, 1.75 * len(rows) + 0.4), layout="constrained")
    methods = list(dict.fromkeys(name for runs in rows.values() for name in runs))
    lines: dict[str, Any] = {}
    scales: dict[str, Axes] = {}  # A data set's panels share the scale of its first.
    parts = figure.subfigures(len(rows), squeeze=False)[:, 0]
    for part, (heading, runs) in zip(parts, rows.items(), strict=True):
        part.suptitle(heading, fontsize=10)
        some = next(iter(runs.values()))
        tasks, data = len(some["tasks"]), some["config"]["name"]
        for task in range(tasks):
            axes = part.add_subplot(1, tasks, task + 1, sharey=scales.get(data))
            scales.setdefault(data, axes)
            for name, results in runs.items():
                colour = f"C{methods.index(name)}"
                _plot(axes, results, task, in_tasks=True, color=colour, **_END_IN_A_DOT)
                lines[name] = axes.lines[-1]
            _decorate(axes)
            axes.set(xlim=(0, tasks), xticks=range(tasks + 1), ylabel=f"Task {task + 1} (%)")
    parts[-1].supxlabel("Tasks trained", fontsize=10)
    figure.legend(lines.values(), lines, loc="outside lower center", ncols=5, frameon=False)
    return figure


def groups_over_tasks(
    groups: Mapping[str, Sequence[Results]],
    spread: str = "interval",
    metric: Metric = METRICS["average_accuracy"],
) -> Figure:
    """Draws each group's mean of a metric after each task, in a band of its table's spread.

    Its text stays legible in one column of a paper. An upper bound is a dashed level, and a
    metric that is known only at the end is a dot for each group.
    """
    curves = {name: list(map(metric.curve, runs)) for name, runs in groups.items()}
    earlier = {value for seeds in curves.values() for curve in seeds for value in curve[:-1]}
    if earlier <= {None}:
        return _dots(groups, spread, metric)
    columns = 2 if max(map(len, groups)) <= 20 else 1
    width, height = max(4.4, max(map(len, groups)) / 11), 2.6 + 0.22 * len(groups) / columns
    figure = Figure(figsize=(width, height), layout="constrained")
    axes = figure.subplots()
    classes = [_classes_so_far(runs[0]) for runs in groups.values()]
    all_grow = all(len(set(counts)) == len(counts) for counts in classes)
    counts_classes = metric is METRICS["final_accuracy"] and all_grow
    lines = {}
    markers = itertools.cycle("osD^vP<X>")
    for (name, runs), counts, marker in zip(groups.items(), classes, markers, strict=False):
        stages = zip(*curves[name], strict=True)
        mean, half = np.transpose([_mean_and_spread(seeds, spread) for seeds in stages])
        x = counts if counts_classes else range(1, len(mean) + 1)
        marked = list(range(len(mean)))[:: -math.ceil(len(mean) / _MOST_MARKERS)]
        (line,) = axes.plot(x, mean, marker=marker, markersize=4, markevery=marked)
        colour = line.get_color()
        axes.fill_between(x, mean - half, mean + half, color=colour, alpha=0.2, lw=0)
        if np.isnan(mean[:-1]).all():  # A band needs two points.
            axes.vlines(x[-1], mean[-1] - half[-1], mean[-1] + half[-1], colour, alpha=0.5)
        if is_bound(runs[0]) and not np.isnan(mean[-1]):
            line.set_linestyle("--")
            axes.axhline(mean[-1], color=colour, linestyle="--", linewidth=1)
        lines[f"{_plain(name)}: {_last_figure(mean[-1], metric)}"] = line
    axes.xaxis.set_major_locator(_whole_numbers())
    axes.set_ylim(_within(axes.get_ylim(), metric))
    _decorate(axes)
    axes.set(
        xlabel=f"{'Classes' if counts_classes else 'Tasks'} learned", ylabel=_plain(metric.axis)
    )
    figure.legend(lines.values(), lines, loc="outside lower center", ncols=columns, frameon=False)
    return figure


def _dots(groups: Mapping[str, Sequence[Results]], spread: str, metric: Metric) -> Figure:
    width, height = max(4.4, 2.8 + max(map(len, groups)) / 11), 0.9 + 0.28 * len(groups)
    figure = Figure(figsize=(width, height), layout="constrained")
    axes, labels = figure.subplots(), []
    for row, (name, runs) in enumerate(groups.items()):
        mean, half = _mean_and_spread(list(map(metric.read, runs)), spread)
        axes.errorbar(mean, row, xerr=half, marker="o", markersize=4, capsize=2)
        labels.append(f"{_plain(name)}: {_last_figure(mean, metric)}")
    axes.set_yticks(range(len(groups)), labels)
    axes.set_xlim(_within(axes.get_xlim(), metric))
    axes.set(xlabel=_plain(metric.axis), ylim=(len(groups) - 0.5, -0.5))
    _decorate(axes)
    return figure


def _within(ends: tuple[float, float], metric: Metric) -> tuple[float, float]:
    """Cuts an axis short where a wide interval would lead it far past 100%, or below 0."""
    low, high = np.clip(ends, *metric.limits)
    margin = 0.03 * (high - low)
    return max(ends[0], low - margin), min(ends[1], high + margin)


def _mean_and_spread(values: Sequence[float | None], spread: str) -> tuple[float, float]:
    """Returns those of the values that are known. Matplotlib leaves out a NaN."""
    known = [value for value in values if value is not None]
    mean, half = SPREADS[spread](known) if known else (math.nan, None)
    return mean, half or 0


def _last_figure(mean: float, metric: Metric) -> str:
    return "none" if math.isnan(mean) else f"{mean:,.{metric.style.decimals}f}"


def _classes_so_far(results: Results) -> list[int]:
    tasks = results["tasks"]
    return [len(set().union(*tasks[:count])) for count in range(1, len(tasks) + 1)]


def _plain(label: str) -> str:
    """A label is text, not mathematics."""
    return label.replace("$", r"\$")


def _plot(axes: Axes, results: Results, task: int, in_tasks: bool = False, **style: object) -> None:
    curves = results["curves"]
    x = np.array(curves["steps"], float)
    if not x.any():  # `lda` takes no steps.
        x = np.arange(1.0, len(x) + 1)
    elif in_tasks:
        ends = [0, *itertools.accumulate(curves["steps_per_task"])]
        x = np.interp(x, ends, range(len(ends)))
    axes.plot(x, 100 * np.array(curves["test"][task], float), **style)  # type: ignore[arg-type]


def _decorate(axes: Axes, results: Results | None = None) -> None:
    """Adds a light grid and, given a run, a line where each later task begins."""
    axes.grid(axis="y" if results else "both", alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
    for step in itertools.accumulate(results["curves"]["steps_per_task"][:-1] if results else ()):
        axes.axvline(step, color="0.6", linestyle=":", linewidth=1)


def rendered(figure: Figure, kind: str = "png", dpi: int = 130) -> bytes:
    """Returns a figure as the content of a "png" or a "pdf" file."""
    file = io.BytesIO()
    metadata = {"CreationDate": None} if kind == "pdf" else {}  # So that equal figures are equal.
    # Many publishers refuse Matplotlib's usual fonts, of type 3.
    with fonts.for_any_script(figure), matplotlib.rc_context({"pdf.fonttype": 42}):
        figure.savefig(file, format=kind, dpi=dpi, metadata=metadata)
    return file.getvalue()
