"""Groups any finished runs by their configs, and names the groups by what sets them apart."""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from pathlib import Path

from pgma_tf import console
from pgma_tf.config import Settings, plugins
from pgma_tf.config.schema import SCHEMA
from pgma_tf.errors import UserError
from pgma_tf.reporting.formats import markdown_lines
from pgma_tf.reporting.results import DATA_NAMES, METHOD_NAMES, Results, method_name, read_results
from pgma_tf.runs.identity import FREE_KEYS, REPEAT_KEYS, Identity

Groups = dict[str, list[Results]]  # By a name that says what sets each group apart.
Name = tuple[str, ...]  # A method, and then the details that tell a group from others.

_WORDING = {"name": "{}", "data.num_tasks": "{} tasks", "preset": "{}"}


def find_runs(folders: Sequence[Path]) -> list[Results]:
    """Reads every `results.json` in or under some folders. Each is in the usual order."""
    runs: dict[Path, Results] = {}
    for folder in folders:
        paths = [folder] if folder.is_file() else sorted(folder.rglob("results.json"))
        if not paths:
            raise UserError(f"{folder} holds no finished run.")
        found = {path.resolve(): read_results(path) for path in paths}
        runs.update(sorted(found.items(), key=lambda item: _rank(item[1])))
    return list(runs.values())


def in_usual_order(runs: Sequence[Results]) -> list[Results]:
    """Returns PGMA's runs, then those of `plus`, and then the others by their method's name."""
    return sorted(runs, key=_rank)


def _rank(run: Results) -> tuple[int, str]:
    method = run["config"]["method"]
    return {"pgma": 0, "plus": 1}.get(method, 2), method


def group(runs: Sequence[Results], accept_changed_code: bool = False) -> Groups:
    """Puts runs together that differ in nothing but their seed.

    A run that repeats a config and seed with another result, as on another machine, opens a further
    group. A mere copy is left out. With `accept_changed_code`, runs need not share their code.
    """
    groups: list[list[tuple[Identity, Results]]] = []
    for run in runs:
        identity = Identity.of_stored(run)
        if accept_changed_code:
            identity = _without_code(identity)
        home = next((members for members in groups if _fits(identity, run, members)), None)
        if home is None:
            groups.append([(identity, run)])
        elif all(_seed(run) != _seed(other) for _, other in home):
            home.append((identity, run))
    ordered = [sorted((run for _, run in members), key=_seed) for members in groups]
    return dict(zip(_names([members[0] for members in ordered]), ordered, strict=True))


def _without_code(identity: Identity) -> Identity:
    sources = identity.inputs.get("sources", {})
    files = {key: value for key, value in sources.items() if key not in plugins.CLASS_KEYS}
    return dataclasses.replace(identity, inputs={**identity.inputs, "sources": files})


def _fits(identity: Identity, run: Results, members: Sequence[tuple[Identity, Results]]) -> bool:
    """Tells whether a run repeats a group's, and contradicts none of their results."""
    for theirs, other in members:
        if not identity.repeats(theirs):
            return False
        if _seed(other) == _seed(run) and other["test"] != run["test"]:
            return False
    return True


def _seed(run: Results) -> int:
    return run["config"]["seed"]


def reasons_for_splits(groups: Groups) -> list[str]:
    """Says why groups with the same settings are not one, and which groups mix several codes."""
    reasons = []
    for (name, runs), (other_name, others) in itertools.combinations(groups.items(), 2):
        if _settings(runs[0]) == _settings(others[0]):
            reason = _reason(runs, others)
            reasons.append(f"{name} and {other_name} have the same settings, but {reason}.")
    for name, (first, *rest) in groups.items():
        identity = Identity.of_stored(first)
        if any(identity.changed_sources(Identity.of_stored(run)) for run in rest):
            reasons.append(f"{name} joins runs whose code differs, as you have accepted.")
    return reasons


def _reason(runs: Sequence[Results], others: Sequence[Results]) -> str:
    pairs = list(itertools.product(map(Identity.of_stored, runs), map(Identity.of_stored, others)))
    if any(ours.has_other_data(theirs) for ours, theirs in pairs):
        return "their data differs"
    changed = {key for ours, theirs in pairs for key in ours.changed_sources(theirs)}
    if files := changed.difference(plugins.CLASS_KEYS):
        return f"the file behind {min(files)} differs"
    tests = {_seed(run): run["test"] for run in runs}
    clashes = [_seed(run) for run in others if tests.get(_seed(run), run["test"]) != run["test"]]
    if not changed:
        return "one seed has two results, as on another machine or with other threads"
    code = f"the code of {runs[0]['config'].get(min(changed), min(changed))} changed between them"
    if clashes:
        return f"{code}, and so did the result of seed {clashes[0]}"
    return f"{code}. If that alters no result, --accept_changed_code makes them one group"


def labelled(groups: Groups, labels: Sequence[str]) -> Groups:
    """Returns the groups under other names."""
    if not len(groups) == len(labels) == len(set(filter(None, labels))):
        raise UserError(
            f"--labels needs {len(groups)} different names, in this order: {'; '.join(groups)}."
        )
    for label, name in zip(labels, groups, strict=True):
        console.say(f"The label {label} stands for {name}.")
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
    wording = dict(_WORDING)
    if settings["preset"] in METHOD_NAMES.keys() - {settings["method"]}:
        del wording["preset"]  # "PGMA (plus)" would suggest another method.
    return [wording.get(key, f"{key}={{}}").format(shown[key]) for key in keys if key in shown]


def differences(groups: Groups) -> str:
    """Returns a Markdown table of the settings that differ, or that only some groups declare."""
    settings = [_settings(runs[0]) for runs in groups.values()]
    declared = {key for own in settings for key in own.keys() - SCHEMA.keys()}
    not_shared = [key for key in sorted(declared) if any(key not in own for own in settings)]
    keys = dict.fromkeys([*_varying(settings), *not_shared])
    rows = [[key, *(str(own.get(key, "")) for own in settings)] for key in keys]
    lines = markdown_lines([["", *groups], *rows]) if rows else "None.\n"
    return f"**Settings in which the groups differ**\n\n{lines}"


def _settings(run: Results) -> Settings:
    settings = Identity.of_stored(run).settings
    return {key: settings[key] for key in settings.keys() - {*FREE_KEYS, *REPEAT_KEYS}}


def _varying(settings: Sequence[Mapping[str, object]]) -> list[str]:
    keys = sorted({key for each in settings for key in each}, key=lambda key: ("." in key, key))
    return [key for key in keys if len({each[key] for each in settings if key in each}) > 1]
