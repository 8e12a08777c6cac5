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
from pgma_tf.reporting.metrics import SPREADS
from pgma_tf.reporting.results import Results, task_name, title

_END_IN_A_DOT = {"linewidth": 1.2, "marker": ".", "markevery": [-1], "clip_on": False}
_COLOURS = 10  # In Matplotlib's cycle.


def curves(results: Results) -> Figure:
    """Draws each task's test accuracy over one run. Of many tasks, the legend has some."""
    figure = Figure(figsize=(9, 4.2), layout="constrained")
    axes, count = figure.subplots(), len(results["tasks"])
    if count > _COLOURS:
        axes.set_prop_cycle(color=matplotlib.colormaps["viridis"](np.linspace(0, 1, count)))
    for task in range(count):
        name = None if task % math.ceil(count / _COLOURS) else _plain(task_name(results, task))
        _plot(axes, results, task, label=name, marker="o", markersize=3)
    _decorate(axes, results)
    axes.set(title=_plain(title(results)), xlabel="Training step", ylabel="Test accuracy (%)")
    figure.legend(loc="outside right upper", frameon=False)
    return figure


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


def groups_over_tasks(groups: Mapping[str, Sequence[Results]], spread: str = "interval") -> Figure:
    """Draws each group's mean accuracy after each task, in a band of its table's spread.

    Its text stays legible in one column of a paper.
    """
    columns = 2 if max(map(len, groups)) <= 20 else 1
    width, height = max(4.4, max(map(len, groups)) / 11), 2.6 + 0.22 * len(groups) / columns
    figure = Figure(figsize=(width, height), layout="constrained")
    axes = figure.subplots()
    for (name, runs), marker in zip(groups.items(), itertools.cycle("osD^vP<X>")):
        by_seed = np.array([_averages(run) for run in runs])
        last, mean = len(runs[0]["tasks"]), by_seed.mean(axis=0)
        tasks, label = range(last - len(mean) + 1, last + 1), f"{_plain(name)}: {mean[-1]:.1f}"
        (line,) = axes.plot(tasks, mean, marker=marker, markersize=4, label=label)
        half = np.array([SPREADS[spread](seeds)[1] or 0 for seeds in by_seed.T])
        axes.fill_between(tasks, mean - half, mean + half, color=line.get_color(), alpha=0.2, lw=0)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    _decorate(axes)
    axes.set(xlabel="Tasks learned", ylabel="Average accuracy (%)")
    labels = [str(line.get_label()) for line in axes.lines]  # Or "_a" would be left out.
    figure.legend(axes.lines, labels, loc="outside lower center", ncols=columns, frameon=False)
    return figure


def _plain(label: str) -> str:
    """A label is text, not mathematics."""
    return label.replace("$", r"\$")


def _averages(results: Results) -> list[float]:
    """Returns the mean accuracy on the tasks so far, after each. `joint` has only the last."""
    matrix = results["test"]["accuracy_matrix"]
    first = len(matrix[0]) - len(matrix) + 1
    return [100 * float(np.mean(row[:count])) for count, row in enumerate(matrix, first)]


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
