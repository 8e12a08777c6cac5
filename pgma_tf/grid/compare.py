"""Groups any finished runs by their configs, and compares the groups."""

import itertools
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pgma_tf import storage
from pgma_tf.config import Settings, flatten
from pgma_tf.config.building import as_stored
from pgma_tf.config.comparing import FREE_KEYS
from pgma_tf.errors import UserError
from pgma_tf.reporting.metrics import mean_and_interval, paired_test
from pgma_tf.reporting.results import Results, method_name, read_results, title
from pgma_tf.reporting.tables import Entry, Table

Groups = dict[str, list[Results]]  # By a name that says what sets each group apart.

_IGNORED = ("seed", "train.eval_every", "follow_data", *FREE_KEYS)
_NAMING = ("name", "preset", "data.num_tasks")
_MEASURES = {
    "Average accuracy": "average_accuracy",
    "Average, incremental": "average_incremental_accuracy",
    "Last task": "last_task_accuracy",
    "Forgetting": "forgetting",
}


def find_runs(folders: Sequence[Path]) -> list[Results]:
    """Reads every `results.json` in or under some folders."""
    paths: dict[Path, None] = {}
    for folder in folders:
        found = [folder] if folder.is_file() else sorted(folder.rglob("results.json"))
        if not found:
            raise UserError(f"{folder} holds no finished run.")
        paths |= dict.fromkeys(path.resolve() for path in found)
    return [read_results(path) for path in paths]


def group(runs: Sequence[Results]) -> Groups:
    """Puts runs together that differ in nothing but their seed.

    A run that repeats a config and seed with another result, as on another machine, opens a further
    group. A mere copy is left out.
    """
    by_seed: dict[tuple[str, int], dict[int, Results]] = {}
    for run in runs:
        key, seed = json.dumps(_settings(run), sort_keys=True), run["config"]["seed"]
        for repeat in itertools.count(1):
            if by_seed.setdefault((key, repeat), {}).setdefault(seed, run)["test"] == run["test"]:
                break
    groups = [[seeds[seed] for seed in sorted(seeds)] for seeds in by_seed.values()]
    settings = [
        _settings(runs[0]) | {"repeat": repeat}
        for runs, (_, repeat) in zip(groups, by_seed, strict=True)
    ]
    short = [
        [method_name(runs[0]), *(f"{k}={own[k]}" for k in _varying(settings) if k in _NAMING)]
        for runs, own in zip(groups, settings, strict=True)
    ]
    named = {}
    for runs, own, words in zip(groups, settings, short, strict=True):
        alike = [other for other, theirs in zip(settings, short, strict=True) if theirs == words]
        named[" ".join([*words, *(f"{key}={own.get(key)}" for key in _varying(alike))])] = runs
    return named


def warnings(groups: Groups) -> list[str]:
    """Names what makes the groups' figures unlike, beside their methods."""
    runs = [run for runs in groups.values() for run in runs]
    facts = {
        "data": [(run["data"]["name"], run["data"].get("sha256")) for run in runs],
        "features": [
            (run["data"].get("features"), run["config"]["features"]["kind"]) for run in runs
        ],
        "tasks": [(run["tasks"], run["config"]["data"]["scenario"]) for run in runs],
    }
    unlike = [name for name, values in facts.items() if any(v != values[0] for v in values)]
    return [f"These runs differ in their {name}." for name in unlike]


def table(groups: Groups) -> Table:
    """Returns each group's test figures, and its paired difference from the first group."""
    first = {run["config"]["seed"]: run for run in next(iter(groups.values()))}
    rows, tests = {}, []
    for name, runs in groups.items():
        rows[name] = [
            _entry(runs, [run["test"].get(f) for run in runs]) for f in _MEASURES.values()
        ]
        if len(groups) == 1:
            return Table(
                title(runs[0]).rpartition(",")[0],
                list(_MEASURES),
                rows,
                ["The figures are test accuracies, in percent."],
            )
        paired = [run for run in runs if run["config"]["seed"] in first]
        gaps = [_accuracy(run) - _accuracy(first[run["config"]["seed"]]) for run in paired]
        rows[name].append(_entry(paired or runs, gaps))
        if len(rows) > 1 and (p := paired_test(gaps)) is not None:
            tests.append(f"{name}, p = {p:.2g}")
    notes = warnings(groups)
    if tests:
        notes.insert(0, f"Two-sided t-tests of the difference, paired by seed: {'; '.join(tests)}.")
    columns = [*_MEASURES, "Difference, from the first row"]
    return Table("Comparison: test accuracy (%)", columns, rows, notes)


def _settings(run: Results) -> Settings:
    data = run["data"]
    settings = flatten(as_stored(run["config"])) | {
        name: storage.digest(data[field])[:8] if data.get(field) else None
        for name, field in (("data", "sha256"), ("sources", "sources"))
    }
    return {key: value for key, value in settings.items() if key not in _IGNORED}


def _varying(settings: Sequence[Mapping[str, Any]]) -> list[str]:
    keys = dict.fromkeys(key for each in settings for key in each)
    return [key for key in keys if any(each.get(key) != settings[0].get(key) for each in settings)]


def _accuracy(run: Results) -> float:
    return run["test"]["average_accuracy"]


def _entry(runs: Sequence[Results], values: Sequence[float | None]) -> Entry:
    percent = [100 * value for value in values if value is not None]
    mean, interval = mean_and_interval(percent) if percent else (None, None)
    seeds = tuple(run["config"]["seed"] for run in runs)
    copies = " ".join(sorted({run["data"]["copy"] for run in runs}))
    return Entry(mean, interval, seeds, None, copies, False, "")
