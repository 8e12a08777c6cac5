"""The paper's tables: which run fills each cell, and with what."""

import dataclasses
from collections.abc import Callable
from typing import Any

from pgma_tf.config.presets import METHOD_OF_PRESET
from pgma_tf.reporting import published
from pgma_tf.reporting.published import Problem
from pgma_tf.reporting.results import DATA_NAMES, METHOD_NAMES, Results

METHODS = ("adam", "ewc", "gr", "imm", "pgma", "lda", "joint")
_HAVE_ITS_SOLVER = ("adam", "ewc", "gr", "imm", "pgma", "joint")
_SETTINGS = {*published.TABLE_1["pgma"], *published.TABLE_2["pgma"]}
_ABLATED: Problem = ("mnist", 2)


@dataclasses.dataclass(frozen=True)
class Run:
    """An experiment that is repeated for each seed."""

    setting: Problem
    method: str
    variant: str = ""
    changes: tuple[tuple[str, Any], ...] = ()
    preset: str = "compact"

    @property
    def key(self) -> str:
        """Its folder under the workdir, such as "mnist-2/pgma-last40"."""
        name, tasks = self.setting
        parts = [self.method, self.variant]
        if self.preset != "compact":
            is_implied = self.method == METHOD_OF_PRESET.get(self.preset)
            parts = [self.preset, "" if is_implied else self.method, self.variant]
        return f"{name}-{tasks}/{'-'.join(filter(None, parts))}"

    def in_preset(self, preset: str) -> "Run":
        """Returns this run in another preset. What the paper does not have stays as it is."""
        is_the_papers = self.setting in _SETTINGS and self.method in _HAVE_ITS_SOLVER
        if is_the_papers and self.preset == "compact":
            return dataclasses.replace(self, preset=preset)
        return self

    @property
    def experiment(self) -> str:
        """Its `--config`."""
        return self.setting[0] + f":{self.preset}" * (self.preset != "compact")

    @property
    def overrides(self) -> dict[str, Any]:
        """What it changes in its experiment's config."""
        return {"data.num_tasks": self.setting[1], "method": self.method, **dict(self.changes)}


def _average_accuracy(results: Results) -> float:
    return 100 * results["test"]["average_accuracy"]


@dataclasses.dataclass(frozen=True)
class Cell:
    """A figure of ours beside the published one."""

    run: Run
    published: float | None
    read: Callable[[Results], float] = _average_accuracy
    minus: Run | None = None  # The figure is then the difference from that run, paired by seed.


@dataclasses.dataclass(frozen=True)
class Layout:
    """A table before its runs are known."""

    title: str
    columns: list[str]
    rows: dict[str, list[Cell]]
    note: str = ""
    decimals: int = 2

    @property
    def runs(self) -> list[Run]:
        """The runs that it needs."""
        return [cell.run for cells in self.rows.values() for cell in cells]

    def in_preset(self, preset: str) -> "Layout":
        """Returns this table with the runs of another preset."""
        rows = {}
        for name, cells in self.rows.items():
            rows[name] = [dataclasses.replace(c, run=c.run.in_preset(preset)) for c in cells]
        return dataclasses.replace(self, rows=rows)


def setting_name(setting: Problem) -> str:
    """Returns a heading such as "MNIST, 2 tasks"."""
    return f"{DATA_NAMES[setting[0]]}, {setting[1]} tasks"


def _by_method(
    title: str, figures: published.Figures, read: Callable[[Results], float] = _average_accuracy
) -> Layout:
    settings = list(figures["pgma"])
    rows = {
        METHOD_NAMES[m]: [Cell(Run(s, m), figures.get(m, {}).get(s), read) for s in settings]
        for m in METHODS
    }
    rows["PGMA plus"] = [Cell(Run(s, "plus", preset="plus"), None, read) for s in settings]
    note = (
        "The paper has neither LDA, nor Joint (all tasks at once, the upper bound), nor PGMA plus "
        "(PGMA with our changes)."
    )
    return Layout(title, [setting_name(s) for s in settings], rows, note)


def _generated(last: int, first: int = 0) -> Run:
    variant = f"last{last}" + (f"-first{first}" if first else "")
    changes = (("solver.generated", (first / 100, 0.0, last / 100)),)
    return Run(_ABLATED, "pgma", variant, changes)


def _table3() -> Layout:
    rows = {"GR": [Cell(Run(_ABLATED, "gr"), published.TABLE_3_GR)]}
    for last, figure in published.TABLE_3_LAST_LAYER.items():
        rows[f"PGMA, {last}% of the last layer"] = [Cell(_generated(last), figure)]
    for first, figure in published.TABLE_3_FIRST_LAYER.items():
        name = f"PGMA, 20% of the last layer and {first}% of the first"
        rows[name] = [Cell(_generated(20, first), figure)]
    title = "Table 3: average accuracy (%) by the share of generated rows"
    return Layout(title, [setting_name(_ABLATED)], rows)


def _table4() -> Layout:
    plain = _generated(0)
    changes = (*plain.changes, ("loss.hidden", 0.0), ("loss.logits", 0.0), ("loss.labels", 1.0))
    runs = _generated(80), plain, Run(_ABLATED, "pgma", "labels", changes)
    pairs = zip(published.TABLE_4.items(), runs, strict=True)
    rows = {name: [Cell(run, figure)] for (name, figure), run in pairs}
    note = "As in the paper, the first row generates 80% of the last layer."
    title = "Table 4: average accuracy (%) without each component"
    return Layout(title, [setting_name(_ABLATED)], rows, note)


def _table6() -> Layout:
    rows = {}
    for method in ("adam", "ewc", "imm", "gr", "pgma"):
        run = Run(("cifar10", 2), method)
        rows[METHOD_NAMES[method]] = [
            Cell(run, published.TABLE_6_PER_EPOCH.get(method), lambda r: r["seconds"]["per_epoch"]),
            Cell(run, published.TABLE_6_TEST.get(method), lambda r: r["seconds"]["test"]),
        ]
    note = (
        "Our times leave out the frozen CNN and come from other hardware: compare ratios. Only "
        "the published cells that are legible in our copy of the paper are shown."
    )
    title = "Table 6: seconds on CIFAR-10 with 2 tasks"
    return Layout(title, ["Training, per epoch", "Test set"], rows, note, decimals=3)


def _memory() -> Layout:
    def kept(results: Results) -> float:
        return results["bytes_kept_between_tasks"] / 2**20

    def data(results: Results) -> float:
        return results["data"]["train_bytes"] / 2**20

    rows = {
        METHOD_NAMES[method]: [Cell(Run(_ABLATED, method), published.MEMORY.get(method), kept)]
        for method in METHODS
        if method != "joint"
    }
    rows["The training data"] = [Cell(Run(_ABLATED, "pgma"), published.MEMORY["data"], data)]
    note = (
        "We count 4 bytes a parameter and 1 a pixel; the paper counts 32 and 8. Its figure for "
        "IMM is for each task, while ours does not grow with the tasks."
    )
    return Layout("Appendix C: MB kept between tasks", [setting_name(_ABLATED)], rows, note)


TABLES = {
    "table1": _by_method("Table 1: average accuracy (%) after 2 or 3 tasks", published.TABLE_1),
    "table2": _by_method("Table 2: average accuracy (%) after 5 tasks", published.TABLE_2),
    "table3": _table3(),
    "table4": _table4(),
    "table6": _table6(),
    "table7": _by_method(
        "Table 7: accuracy (%) on the last task",
        published.TABLE_7,
        lambda results: 100 * results["test"]["last_task_accuracy"],
    ),
    "memory": _memory(),
}

# The first seed of these runs is evaluated every 40 steps.
FIGURE_3 = [Run(s, m) for s in published.TABLE_1["pgma"] for m in ("adam", "ewc", "gr", "pgma")]

OUTPUTS = {name: layout.runs for name, layout in TABLES.items()} | {"figure3": FIGURE_3}
