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
Name = tuple[str, ...]  # A method, and then the details that tell a group from others.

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
        found = {path.resolve(): read_results(path) for path in paths}
        runs.update(sorted(found.items(), key=lambda item: _rank(item[1])))
    return list(runs.values())


def _rank(run: Results) -> int:
    return {"pgma": 0, "plus": 1}.get(run["config"]["method"], 2)


def group(runs: Sequence[Results]) -> Groups:
    """Puts runs together that differ in nothing but their seed.

    A run that repeats a config and seed with another result, as on another machine, opens a further
    group. A mere copy is left out.
    """
    groups: list[tuple[Settings, list[Results]]] = []
    for run in runs:
        settings = _settings(run)
        homes = [
            members for theirs, members in groups if theirs == settings and _fits(run, members)
        ]
        if not homes:
            groups.append((settings, [run]))
        elif _seed(run) not in map(_seed, homes[0]):
            homes[0].append(run)
    ordered = [sorted(members, key=_seed) for _, members in groups]
    return dict(zip(_names([members[0] for members in ordered]), ordered, strict=True))


def _fits(run: Results, members: Sequence[Results]) -> bool:
    """Tells whether a run has a group's data and code, and contradicts none of its results."""
    for other in members:
        if not fingerprints.same_inputs(run["data"], other["data"]):
            return False
        if _seed(other) == _seed(run) and other["test"] != run["test"]:
            return False
    return True


def _seed(run: Results) -> int:
    return run["config"]["seed"]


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
    names = [(method_name(r), *_worded(own, tasks)) for r, own in zip(runs, settings, strict=True)]
    names = _told_apart(names, settings, {"preset"})
    names = _told_apart(names, settings, set(_varying(settings)))
    texts = []
    for place, name in enumerate(names):
        method, *details = name
        if names.count(name) > 1:
            details.append(f"group {names[:place].count(name) + 1}")
        texts.append(f"{method} ({', '.join(details)})" if details else method)
    return texts


def _told_apart(names: list[Name], settings: Sequence[Settings], keys: set[str]) -> list[Name]:
    """Adds to each name those of some keys in which the runs of that name differ."""
    longer = []
    for name, own in zip(names, settings, strict=True):
        namesakes = [theirs for other, theirs in zip(names, settings, strict=True) if other == name]
        telling = [key for key in _varying(namesakes) if key in keys]
        longer.append((*name, *_worded(own, telling)))
    return longer


def _worded(settings: Settings, keys: Sequence[str]) -> list[str]:
    shown = settings | {"name": DATA_NAMES.get(settings["name"], settings["name"])}
    return [_WORDING.get(key, f"{key}={{}}").format(shown[key]) for key in keys if key in shown]


def warnings(groups: Groups) -> list[str]:
    """Names what makes the groups' figures unlike, beside their settings."""
    first, *runs = (run for runs in groups.values() for run in runs)

    def facts(run: Results) -> dict[str, object]:
        data, config = run["data"], run["config"]
        has_the_firsts_files = fingerprints.same_inputs(data | {"sources": {}}, first["data"])
        return {
            "data": (data["name"], has_the_firsts_files),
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
        ]
        if len(groups) > 1:
            rows[name].append(_entry(paired or runs, gaps))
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
