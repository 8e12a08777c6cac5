"""Accuracy curves and the confusion matrix as PNG files."""

import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from pgma_tf.reporting import pictures
from pgma_tf.reporting.results import Results, task_name, title
from pgma_tf.storage import atomic_file, ownership

_END_IN_A_DOT = {"linewidth": 1.2, "marker": ".", "markevery": [-1], "clip_on": False}


def save_curves(results: Results, path: Path) -> None:
    """Draws each task's test accuracy over one run."""
    figure = Figure(figsize=(9, 4.2), layout="constrained")
    axes = figure.subplots()
    for task in range(len(results["tasks"])):
        name = task_name(results, task).replace("$", r"\$")  # A label is text, not mathematics.
        _plot(axes, results, task, label=name, marker="o", markersize=3)
    _decorate(axes, results)
    axes.set(title=title(results), xlabel="Training step", ylabel="Test accuracy (%)")
    figure.legend(loc="outside right upper", frameon=False)
    _save(figure, path)


def save_confusion(results: Results, path: Path) -> None:
    """Draws the final model's confusion matrix on the test data, if the results have one."""
    if matrix := results["test"].get("confusion_matrix"):
        _save(confusion(np.array(matrix), results["class_names"], title(results)), path)


def confusion(counts: np.ndarray, names: Sequence[str], heading: str) -> Figure:
    """Draws each true class as a row, in which a cell is as dark as its share of the class."""
    figure = Figure(figsize=(6, 5.2), layout="constrained")
    axes, shares = figure.subplots(), 100 * counts / counts.sum(axis=1, keepdims=True).clip(1)
    image = axes.imshow(shares, cmap="Blues", norm=PowerNorm(0.5, 0, 100), interpolation="nearest")
    figure.colorbar(image, label="Share of the true class (%)", shrink=0.8)
    ticks = range(0, len(counts), len(counts) // 26 + 1)
    shown = [name.replace("$", r"\$") for name in pictures.short_names(names)[:: ticks.step]]
    axes.set(title=heading, xlabel="Predicted class", ylabel="True class")
    axes.set_xticks(ticks, shown, rotation=90, fontsize=8)
    axes.set_yticks(ticks, shown, fontsize=8)
    for row, column in np.argwhere(counts) if len(counts) <= 14 else ():
        ink = "white" if shares[row, column] > 30 else "black"
        axes.text(column, row, counts[row, column], color=ink, size=7, ha="center", va="center")
    return figure


def save_comparison(columns: Mapping[str, Mapping[str, Results]], path: Path) -> None:
    """Draws Figure 3: a column for each setting, a row for each task, a line for each method.

    Methods may train for different numbers of steps, so the axis counts tasks.
    """
    rows = max(len(run["tasks"]) for runs in columns.values() for run in runs.values())
    figure = Figure(figsize=(max(3 * len(columns), 5), 2.1 * rows + 0.7), layout="constrained")
    grid = figure.subplots(rows, len(columns), squeeze=False)
    methods = dict.fromkeys(name for runs in columns.values() for name in runs)
    colors = {name: f"C{k}" for k, name in enumerate(methods)}
    lines = {}
    for panels, (heading, runs) in zip(grid.T, columns.items(), strict=True):
        tasks = len(next(iter(runs.values()))["tasks"])
        for task, axes in enumerate(panels[:tasks]):
            for name, results in runs.items():
                _plot(axes, results, task, in_tasks=True, color=colors[name], **_END_IN_A_DOT)
                lines[name] = axes.lines[-1]
            _decorate(axes)
            axes.set(xlim=(0, tasks), xticks=range(tasks + 1), ylabel=f"Task {task + 1} (%)")
        panels[0].set_title(heading, fontsize=10)
        panels[tasks - 1].set_xlabel("Tasks trained")
        for axes in panels[tasks:]:
            axes.set_visible(False)
    figure.legend(lines.values(), lines, loc="outside lower center", ncols=5, frameon=False)
    _save(figure, path)


def save_groups(groups: Mapping[str, Sequence[Results]], path: Path, heading: str = "") -> None:
    """Draws the same for groups of seeds: their mean, in a band from the lowest to the highest."""
    figure = Figure(figsize=(7 + max(map(len, groups)) // 16, 3.2), layout="constrained")
    axes = figure.subplots()
    curves = {name: np.array([_averages(run) for run in runs]) for name, runs in groups.items()}
    for name, curve in sorted(curves.items(), key=lambda item: -item[1][:, -1].mean()):
        last, mean = len(groups[name][0]["tasks"]), curve.mean(axis=0)
        tasks, label = range(last - len(mean) + 1, last + 1), name.replace("$", r"\$")
        (line,) = axes.plot(tasks, mean, marker="o", markersize=3, label=f"{label}: {mean[-1]:.1f}")
        axes.fill_between(
            tasks, curve.min(0), curve.max(0), color=line.get_color(), alpha=0.2, lw=0
        )
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    _decorate(axes)
    axes.set(title=heading, xlabel="Tasks learned", ylabel="Their mean accuracy (%)")
    figure.legend(loc="outside right center", frameon=False)
    _save(figure, path)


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


def _save(figure: Figure, path: Path) -> None:
    ownership.require_replaceable(path, ownership.PNG)
    with atomic_file(path) as file:
        figure.savefig(file, format="png", dpi=130, metadata={"Software": "pgma_tf"})
