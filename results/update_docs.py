"""python results/update_docs.py

Writes the docs' tables and pictures from the files in this folder. A page asks for a table with the
lines `<!-- begin NAME -->` and `<!-- end -->`, and a test fails if what is between them is stale.
"""

import collections
import csv
import json
import re
import textwrap
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np

from pgma_tf import storage
from pgma_tf.config import Settings, apply_overrides, flatten, get_config, resolve
from pgma_tf.config.schema import SCHEMA
from pgma_tf.grid import reproduction
from pgma_tf.grid.paper import METHODS, Run, setting_name
from pgma_tf.grid.reproduction import Stored
from pgma_tf.reporting import figures, published, speed
from pgma_tf.reporting.formats import markdown_lines
from pgma_tf.reporting.metrics import mean_and_interval, paired_test
from pgma_tf.reporting.results import METHOD_NAMES, Results
from pgma_tf.reporting.tables import Table

RESULTS = Path(__file__).resolve().parent
DOCS = RESULTS.parent / "docs"
PAGES = [RESULTS.parent / "README.md", *sorted(DOCS.glob("*.md"))]

BySetting = dict[published.Problem, list[Results]]

_BLOCK = re.compile(r"(<!-- begin (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
_ACCURACY = {m: published.TABLE_1[m] | published.TABLE_2.get(m, {}) for m in published.TABLE_1}
_EXPERIMENTS = ("mnist", "shuffled_mnist", "cifar10", "dbpedia", "thucnews")
_SETTINGS = sorted(_ACCURACY["pgma"], key=lambda setting: (_EXPERIMENTS.index(setting[0]), setting))


def blocks(stored: Stored) -> dict[str, str]:
    """Returns each table's Markdown, by name."""
    texts, said = {}, {""}
    for name, layout in reproduction.TABLES.items():
        table = reproduction.fill(layout, stored)
        texts[name] = _brief(table, [note for note in table.notes if note not in said])
        said.update(table.notes)
    texts["steps"] = speed.tables(storage.read_json(RESULTS / "benchmark.json"), markdown_lines)[0]
    (texts["own"],) = speed.tables(
        storage.read_json(RESULTS / "benchmark_own.json"), markdown_lines
    )
    texts["head"] = _head(stored)
    in_paper = reproduction.stored_runs(RESULTS / "runs", "paper")
    full = {setting: in_paper[Run(setting, "pgma", preset="paper")] for setting in _SETTINGS}
    texts["headline"] = _headline(stored, full)
    texts["margins"] = _margins(stored)
    texts["full"] = _full(full)
    texts["zeroing"] = _zeroing(full)
    from_files = _cold, _fault, _departures, _narrow, _methods, _extraction
    return texts | {f.__name__[1:]: f() for f in from_files}


def filled(page: str, texts: dict[str, str]) -> str:
    """Returns a page with the tables that it asks for."""
    return _BLOCK.sub(lambda match: f"{match[1]}\n{texts[match[2]]}\n{match[3]}", page)


def _brief(table: Table, notes: list[str]) -> str:
    """Returns a table with some notes, and without the legend, which its page gives."""
    (_, *columns), *rows = [list(map(str, row)) for row in table.texts()]
    if len(rows) == len(columns) == 1:
        return (
            f"{table.title.split(':')[0]}, {rows[0][0]} averages {rows[0][1]}% on {columns[0]}.\n"
        )
    return _table([table.title, *columns], rows) + f"\n{_paragraph(' '.join(notes))}" * bool(notes)


def _headline(stored: Stored, full: BySetting) -> str:
    rows = []
    for setting in _SETTINGS:
        ours = [stored[Run(setting, "pgma")], stored[Run(setting, "plus", preset="plus")]]
        cells = [_tested(runs) for runs in (full[setting], *ours)]
        rows.append([_marked_name(setting, ours[0]), f"{_ACCURACY['pgma'][setting]:.2f}", *cells])
    header = ["Average test accuracy (%)", "Published", "`paper`", "`compact`", "`plus`"]
    legend = _paragraph(
        "Ours are means of 3 seeds with their 95% interval. Shuffled MNIST permutes the pixels for "
        "each task. † These figures do not compare with the published ones, because our texts and "
        "word vectors [differ](docs/data.md#the-copies-behind-our-figures)."
    )
    return f"{_table(header, rows)}\n{legend}"


def _marked_name(setting: published.Problem, runs: list[Results]) -> str:
    return setting_name(setting) + ("" if runs[0]["data"]["same_as_paper"] else "†")


def _cold() -> str:
    run = json.loads((RESULTS / "cold_run.json").read_bytes())
    return _paragraph(
        f"With the data on disk, a first run [took](results/cold_run.json) "
        f"{run['seconds'] / 60:.1f} minutes and {run['peak_bytes'] / 1e9:.1f} GB on "
        f"{run['hardware']['cores']} cores. Most of it trains a CNN that later runs share."
    )


def _fault() -> str:
    rows = [
        [f"{tasks} tasks", *(_spread([seed[kind] for seed in seeds]) for kind in seeds[0])]
        for tasks, seeds in json.loads((RESULTS / "batch_fault.json").read_bytes()).items()
    ]
    return _table(["Test accuracy (%)", "Test batches of one task", "Mixed test batches"], rows)


def _full(full: BySetting) -> str:
    folders = sorted(RESULTS.glob("released/*"))
    released = [list(map(storage.read_json, sorted(f.glob("*/results.json")))) for f in folders]
    rows = []
    for runs in [*full.values(), *released]:
        config, tests = runs[0]["config"], [run["test"] for run in runs]
        setting = config["name"], len(runs[0]["tasks"])
        last = _spread([test["last_task_accuracy"] for test in tests])
        if setting in published.TABLE_7["pgma"]:
            last += f" ({published.TABLE_7['pgma'][setting]:.2f})"
        rows.append(
            [
                f"{_marked_name(setting, runs)}: `{config['preset']}`",
                f"{_tested(runs)} ({_ACCURACY['pgma'][setting]:.2f})",
                last,
                str(len(runs)),
                f"{min(run['seconds']['total'] for run in runs) / 60:.0f}",
            ]
        )
    header = ["Test accuracy (%)", "Average", "Last task"]
    return _table([*header, "Seeds", "Minutes"], rows)


def _zeroing(full: BySetting) -> str:
    """Gives the range over the settings of what the first and the last layer cost."""
    by_setting = [
        np.mean([list(run["validation"]["cost_of_zeroing"].values()) for run in runs], axis=0)
        for runs in full.values()
    ]
    first, last = (
        f"{100 * min(costs):.1f} to {100 * max(costs):.1f}" for costs in np.transpose(by_setting)
    )
    return _paragraph(
        f"In the finished `paper` models, zeroing the first layer's generated weights costs "
        f"{first} points of validation accuracy, by the setting. The last layer's cost {last}."
    )


def _departures() -> str:
    steps = storage.read_json(RESULTS / "departures.json")["steps"]
    rows = []
    for name, step in steps.items():
        seeds = np.array(step["validation_accuracy"])
        before = step["follows"] and steps[step["follows"]]["validation_accuracy"]
        rows.append([name, _spread(seeds), _spread(seeds - before, "+") if before else ""])
    return _table(["Two-task MNIST", "Validation accuracy (%)", "Change, paired by seed"], rows)


def _margins(stored: Stored) -> str:
    """Sets PGMA against the best of the paper's baselines."""

    def ours(setting: published.Problem) -> dict[str, float]:
        runs = {method: stored[Run(setting, method)] for method in _ACCURACY}
        return {
            m: _mean(seeds, lambda r: r["test"]["average_accuracy"])
            for m, seeds in runs.items()
            if seeds
        }

    def theirs(setting: published.Problem) -> dict[str, float]:
        return {method: row[setting] for method, row in _ACCURACY.items() if setting in row}

    def best(scores: dict[str, float]) -> str:
        return max(sorted(scores.keys() - {"pgma"}), key=scores.__getitem__)

    def over_best(scores: dict[str, float]) -> str:
        return f"{scores['pgma'] - scores[best(scores)]:+.2f} ({METHOD_NAMES[best(scores)]})"

    def p_value(setting: published.Problem) -> str:
        rival = best(ours(setting))
        pairs = zip(stored[Run(setting, "pgma")], stored[Run(setting, rival)], strict=False)
        gaps = [a["test"]["average_accuracy"] - b["test"]["average_accuracy"] for a, b in pairs]
        p = paired_test(gaps)
        return "" if p is None else f"{p:.3f}" if p >= 0.001 else "< 0.001"

    header = ["PGMA's lead (points)", "Ours", "Its p-value", "Published"]
    rows = [
        [
            setting_name(setting),
            over_best(ours(setting)),
            p_value(setting),
            over_best(theirs(setting)),
        ]
        for setting in _SETTINGS
    ]
    return _table(header, rows)


def _narrow() -> str:
    """Lists the narrow trials of `paper`. A setting's first row is nearest to the preset."""
    seeds: dict[published.Problem, dict[str, list[str]]] = collections.defaultdict(dict)
    for trial in csv.DictReader((RESULTS / "trials.csv").read_text("utf-8").splitlines()):
        if {"preset=paper", "hypernetwork.hidden=(100,100)"} <= set(trial["settings"].split()):
            setting = trial["experiment"], int(trial["tasks"])
            seeds[setting].setdefault(trial["settings"], []).append(trial["validation_accuracy"])
    rows = []
    for setting in filter(seeds.__contains__, _SETTINGS):
        config = apply_overrides(get_config(f"{setting[0]}:paper"), {"data.num_tasks": setting[1]})
        shipped = flatten(resolve(config))
        changes = {listed: _changes(listed, shipped) for listed in seeds[setting]}
        narrowing = set.intersection(*changes.values())
        for listed in sorted(changes, key=lambda listed: sorted(changes[listed] - narrowing)):
            named = ", ".join(f"`{change}`" for change in sorted(changes[listed] - narrowing))
            name = "" if named else setting_name(setting)
            rows.append([name, named or "None", ", ".join(seeds[setting][listed])])
    return _table(["Narrow `paper`", "Change", "Validation accuracy (%), seeds 0 and 1"], rows)


def _changes(listed: str, shipped: Settings) -> set[str]:
    """Returns how a trial differs from a config. It lists its values that are not the defaults."""
    values = {key: str(setting.default).replace(" ", "") for key, setting in SCHEMA.items()}
    values |= dict(pair.split("=") for pair in listed.split())
    others = {key: str(value).replace(" ", "") for key, value in shipped.items()}
    return {f"{key}={value}" for key, value in values.items() if value != others.get(key)}


def _methods() -> str:
    rows = []
    for name, entry in storage.read_json(RESULTS / "which_method.json")["data"].items():
        for number, (method, seeds) in enumerate(entry["methods"].items()):
            means = {key: np.mean([seed[key] for seed in seeds]) for key in seeds[0]}
            rows.append(
                [
                    "" if number else f"{name}, {entry['tasks']} tasks",
                    method,
                    _spread([seed["accuracy"] for seed in seeds]),
                    f"{means['calibration_error']:.3f}",
                    f"{means['core_seconds']:.1f}",
                    f"{means['bytes'] / 2**20:.2f}",
                ]
            )
    header = ["Data", "Method", "Accuracy (%)", "Calibration error", "Core-seconds", "MB kept"]
    return _table(header, rows)


def _head(stored: Stored) -> str:
    """Sets `mixture` beside RanPAC's frozen head."""
    rows = []
    for table, network in (("vit", "ViT"), ("cifar100", "ResNet")):
        for name in ("Mixture", "RanPAC's frozen head"):
            (cell,) = reproduction.TABLES[table].rows[name]
            runs = stored[cell.run]
            accuracy = _spread(run["validation"]["average_accuracy"] for run in runs)
            seconds = np.mean([run["seconds"]["train"] for run in runs])
            kept = np.mean([run["bytes_kept_between_tasks"] for run in runs])
            rows.append([f"{network}: {name}", accuracy, f"{seconds:.0f}", f"{kept / 2**20:.0f}"])
    return _table(["CIFAR-100", "Validation accuracy (%)", "Core-seconds", "MB kept"], rows)


def _extraction() -> str:
    measured = storage.read_json(RESULTS / "extraction.json")
    rates = {name: np.median(rounds) for name, rounds in measured["images_a_second"].items()}
    accuracy = measured["ncm_validation_accuracy"]
    return _paragraph(
        f"On two AMD EPYC cores, `python results/extraction.py` measured {rates['float32']:.1f} "
        f"images a second in float32, {rates['bfloat16']:.1f} in bfloat16 and "
        f"{rates['pytorch']:.1f} with PyTorch's float32. The validation accuracy of `ncm` is "
        f"{accuracy['float32']:.2%} in float32 and {accuracy['bfloat16']:.2%} in bfloat16."
    )


def _paragraph(text: str) -> str:
    return textwrap.fill(text, 100, break_long_words=False, break_on_hyphens=False) + "\n"


def _tested(runs: Sequence[Results]) -> str:
    return _spread([run["test"]["average_accuracy"] for run in runs])


def _spread(fractions: Iterable[float], sign: str = "") -> str:
    mean, interval = mean_and_interval([100 * fraction for fraction in fractions])
    return f"{mean:{sign}.2f}" + ("" if interval is None else f" ± {interval:.2f}")


def _mean(seeds: Iterable[Results], read: Callable[[Results], float]) -> float:
    return 100 * float(np.mean([read(results) for results in seeds]))


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return markdown_lines([header, *rows], cell=str)


def _draw(stored: Stored) -> None:
    figure3 = figures.figure3(reproduction.figure3_rows(stored))
    (DOCS / "figure3.png").write_bytes(figures.rendered(figure3))
    mnist = ("mnist", 5)
    runs = {METHOD_NAMES[method]: Run(mnist, method) for method in METHODS if method != "joint"}
    runs["PGMA plus"] = Run(mnist, "plus", preset="plus")
    groups = {name: stored[run] for name, run in runs.items()}
    (DOCS / "mnist.png").write_bytes(figures.rendered(figures.groups_over_tasks(groups)))


def main() -> None:
    """Rewrites the pages and the pictures."""
    stored = reproduction.stored_runs(RESULTS / "runs")
    texts = blocks(stored)
    for page in PAGES:
        storage.write_text(page, filled(page.read_text("utf-8"), texts))
    _draw(stored)


if __name__ == "__main__":
    main()
