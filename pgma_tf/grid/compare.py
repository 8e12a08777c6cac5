"""Groups any finished runs by their configs, and compares the groups."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from pgma_tf import fingerprints
from pgma_tf.config import Settings, flatten, plugins
from pgma_tf.config.schema import SCHEMA
from pgma_tf.config.stored import FREE_KEYS, as_stored
from pgma_tf.errors import UserError
from pgma_tf.reporting.formats import markdown_lines
from pgma_tf.reporting.metrics import mean_and_interval, paired_test
from pgma_tf.reporting.results import DATA_NAMES, Results, method_name, read_results, title
from pgma_tf.reporting.tables import Entry, Style, Table

Groups = dict[str, list[Results]]  # By a name that says what sets each group apart.

_IGNORED = {"seed", "train.eval_every", *FREE_KEYS}
_WORDING = {"name": "{}", "data.num_tasks": "{} tasks", "preset": "{}"}
_MEASURES = {
    "Average accuracy": "average_accuracy",
    "Average, incremental": "average_incremental_accuracy",
    "Last task": "last_task_accuracy",
    "Forgetting": "forgetting",
}
_COSTS = {"Training (s)": Style(1, min), "Size (MB)": Style(1, min)}
_STYLES = dict.fromkeys(_MEASURES, Style(2, max)) | {"Forgetting": Style(2, min)} | _COSTS


def find_runs(folders: Sequence[Path]) -> list[Results]:
    """Reads every `results.json` in or under some folders. Within each, PGMA's come first."""
    runs: dict[Path, Results] = {}
    for folder in folders:
        paths = [folder] if folder.is_file() else sorted(folder.rglob("results.json"))
        if not paths:
            raise UserError(f"{folder} holds no finished run.")
        found = [(path.resolve(), read_results(path)) for path in paths]
        runs |= sorted(found, key=lambda f: {"pgma": 0, "plus": 1}.get(f[1]["config"]["method"], 2))
    return list(runs.values())


def group(runs: Sequence[Results]) -> Groups:
    """Puts runs together that differ in nothing but their seed.

    A run that repeats a config and seed with another result, as on another machine, opens a further
    group. A mere copy is left out.
    """
    groups: list[tuple[Settings, dict[int, Results]]] = []
    for run in runs:
        settings, seed = _settings(run), run["config"]["seed"]
        for theirs, seeds in groups:
            is_alike = theirs == settings and all(
                fingerprints.same_inputs(run["data"], other["data"]) for other in seeds.values()
            )
            if is_alike and seeds.setdefault(seed, run)["test"] == run["test"]:
                break
        else:
            groups.append((settings, {seed: run}))
    ordered = [[seeds[seed] for seed in sorted(seeds)] for _, seeds in groups]
    return dict(zip(_names([each[0] for each in ordered]), ordered, strict=True))


def labelled(groups: Groups, labels: Sequence[str]) -> Groups:
    """Returns the groups under other names."""
    if not len(groups) == len(labels) == len(set(filter(None, labels))):
        raise UserError(
            f"--labels needs {len(groups)} different names, in this order: {'; '.join(groups)}."
        )
    return dict(zip(labels, groups.values(), strict=True))


def _names(runs: Sequence[Results]) -> list[str]:
    """Names each run by its method, and then by as little as tells it from the others."""
    settings = list(map(_settings, runs))
    tasks = [key for key in _varying(settings) if key in ("name", "data.num_tasks")]
    names = [[method_name(r), *_worded(own, tasks)] for r, own in zip(runs, settings, strict=True)]
    for keys in ({"preset"}, set(_varying(settings))):  # Each round parts those still named alike.
        before = list(zip(map(tuple, names), settings, strict=True))
        for name, own in zip(names, settings, strict=True):
            alike = [theirs for other, theirs in before if other == tuple(name)]
            name += _worded(own, [key for key in _varying(alike) if key in keys])
    numbered = [
        [*name, f"group {names[: k + 1].count(name)}"] if names.count(name) > 1 else name
        for k, name in enumerate(names)
    ]
    return [f"{method} ({', '.join(rest)})" if rest else method for method, *rest in numbered]


def _worded(settings: Settings, keys: Sequence[str]) -> list[str]:
    shown = settings | {"name": DATA_NAMES.get(settings["name"], settings["name"])}
    return [_WORDING.get(key, f"{key}={{}}").format(shown[key]) for key in keys if key in shown]


def warnings(groups: Groups) -> list[str]:
    """Names what makes the groups' figures unlike, beside their settings."""
    first, *runs = (run for runs in groups.values() for run in runs)

    def facts(run: Results) -> dict[str, object]:
        data, config = run["data"], run["config"]
        return {
            "data": (data["name"], fingerprints.same_inputs(data | {"sources": {}}, first["data"])),
            "features": (data.get("features"), config["features"]["kind"]),
            "tasks": (run["tasks"], config["data"]["scenario"]),
            "processor or threads, so their times do not compare": run.get("hardware"),
        }

    unlike = [
        name for name, own in facts(first).items() if any(facts(r)[name] != own for r in runs)
    ]
    return [f"These runs differ in their {name}." for name in unlike]


def table(groups: Groups) -> Table:
    """Returns each group's test figures and costs, and its paired difference from the first."""
    first = {run["config"]["seed"]: run for run in next(iter(groups.values()))}
    rows, tests = dict[str, list[Entry]](), []
    for name, runs in groups.items():
        paired = [run for run in runs if run["config"]["seed"] in first]
        gaps = [_accuracy(run) - _accuracy(first[run["config"]["seed"]]) for run in paired]
        if rows and (p := paired_test(gaps)) is not None:
            tests.append(f"{name}, p = {p:.2g}")
        rows[name] = [
            *(_entry(runs, [run["test"].get(f) for run in runs]) for f in _MEASURES.values()),
            _entry(runs, [run["seconds"]["train"] for run in runs], 1),
            _entry(runs, [max(run["bytes_kept_between_tasks"] for run in runs)], 2**-20),
            *[_entry(paired or runs, gaps)] * (len(groups) > 1),
        ]
    notes = ["Size is what a method keeps between tasks.", *warnings(groups)]
    if tests:
        notes.insert(0, f"Two-sided t-tests of the difference, paired by seed: {'; '.join(tests)}.")
    if len(groups) == 1:
        heading = title(runs[0]).rpartition(",")[0]
        return Table(
            heading, list(_STYLES), rows, ["Accuracies are on test data.", *notes], _STYLES
        )
    columns = [*_STYLES, "Difference, from the first row"]
    return Table("Comparison: test accuracy (%)", columns, rows, notes, _STYLES)


def differences(groups: Groups) -> str:
    """Returns a Markdown table of every setting that two groups read, with other values."""
    settings = [_settings(runs[0]) for runs in groups.values()]
    rows = [[key, *(str(own.get(key, "")) for own in settings)] for key in _varying(settings)]
    lines = markdown_lines([["", *groups], *rows]) if rows else "None.\n"
    return f"**Settings in which the groups differ**\n\n{lines}"


def _settings(run: Results) -> Settings:
    """Leaves out what one of our methods does not read. The user's own is never imported."""
    method, unread = run["config"]["method"], set()
    if method in plugins.METHODS:
        unread = SCHEMA.keys() - plugins.keys_read({"method": method})
    settings = flatten(as_stored(run["config"]))
    return {key: settings[key] for key in sorted(settings.keys() - unread - _IGNORED)}


def _varying(settings: Sequence[Mapping[str, object]]) -> list[str]:
    keys = sorted({key for each in settings for key in each}, key=lambda key: ("." in key, key))
    return [key for key in keys if len({each[key] for each in settings if key in each}) > 1]


def _accuracy(run: Results) -> float:
    return run["test"]["average_accuracy"]


def _entry(runs: Sequence[Results], values: Sequence[float | None], scale: float = 100) -> Entry:
    scaled = [scale * value for value in values if value is not None]
    mean, interval = mean_and_interval(scaled) if scaled else (None, None)
    seeds = tuple(run["config"]["seed"] for run in runs)
    copies = " ".join(sorted({run["data"]["copy"] for run in runs}))
    return Entry(mean, interval, seeds, None, copies, False, "")
