"""Plans the paper's runs, and fills its tables from their `results.json` files alone."""

import fnmatch
import functools
import itertools
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pgma_tf import console, experiment, storage
from pgma_tf.config import Config, apply_overrides, flatten, get_config, resolve
from pgma_tf.config.resolving import share_settings
from pgma_tf.errors import UserError
from pgma_tf.grid import our_tables, paper
from pgma_tf.grid.jobs import Job
from pgma_tf.grid.paper import Cell, Layout, Run
from pgma_tf.reporting.metrics import mean_and_interval
from pgma_tf.reporting.results import METHOD_NAMES, Results, read_results
from pgma_tf.reporting.tables import Entry, Style, Table, table_files
from pgma_tf.runs.identity import REPEAT_KEYS, Identity, changed_keys

Stored = Mapping[Run, list[Results]]

_FIGURE_3_EVERY = 40

TABLES = paper.TABLES | our_tables.TABLES
OUTPUTS = paper.OUTPUTS | {name: layout.runs for name, layout in our_tables.TABLES.items()}


def select(only: Sequence[str], preset: str = "compact") -> list[Run]:
    """Returns some tables' runs, or those whose keys match patterns; by default, the paper's."""
    every = {run.key: run for runs in OUTPUTS.values() for run in runs}
    chosen: dict[str, Run] = {}
    for pattern in only or paper.OUTPUTS:
        keys = [run.key for run in OUTPUTS.get(pattern, [])]
        keys += fnmatch.filter(every, pattern) + fnmatch.filter(every, f"{pattern}/*")
        if not keys:
            raise UserError(
                f"--only={pattern} selects nothing. Give {', '.join(OUTPUTS)}, or runs such "
                "as mnist-5, mnist-5/gr or '*/pgma'."
            )
        chosen |= {key: every[key] for key in keys}
    return [run.in_preset(preset) for run in chosen.values()]


def plan(runs: Sequence[Run], seeds: int, overrides: Mapping[str, Any], workdir: Path) -> list[Job]:
    """Returns the jobs, seed by seed, so that a grid cut short has every cell."""
    fixed = {"seed", "method", "preset", "data.num_tasks"}.intersection(overrides)
    if fixed:
        raise UserError(
            f"The grid sets config.{min(fixed)} itself. Use --only, --seeds and --preset."
        )
    wanted = itertools.product(range(seeds), runs)
    configs = {f"{run.key}/seed{seed}": _config(run, seed, overrides) for seed, run in wanted}
    share_settings(list(configs.values()), overrides)
    return [Job(name, experiment.check(config), workdir / name) for name, config in configs.items()]


def _config(run: Run, seed: int, overrides: Mapping[str, Any]) -> Config:
    curves = {"train.eval_every": _FIGURE_3_EVERY} if seed == 0 and run in paper.FIGURE_3 else {}
    settings = run.overrides | {"seed": seed} | curves | dict(overrides)
    return apply_overrides(get_config(run.experiment), settings)


@functools.cache
def _shipped(run: Run) -> Config:
    return resolve(_config(run, 0, {}))


def write_reports(workdir: Path, overwrite: bool = False, preset: str = "compact") -> list[Path]:
    """Writes each table and figure that has a finished run into a folder of the workdir."""
    stored = stored_runs(workdir, preset)
    folder = workdir / ("tables" if preset == "compact" else f"tables-{preset}")
    files: dict[Path, str | bytes] = {}
    for name, usual in (TABLES if preset == "compact" else paper.TABLES).items():
        layout = usual.in_preset(preset)
        if any(stored[run] for run in layout.runs):
            files.update(table_files(fill(layout, stored), folder / name))
    if rows := figure3_rows(stored, preset):
        from pgma_tf.reporting import figures

        files[folder / "figure3.png"] = figures.rendered(figures.figure3(rows))
    storage.write_outputs(files, overwrite)
    return list(files)


def figure3_rows(stored: Stored, preset: str = "compact") -> dict[str, dict[str, Results]]:
    """Returns the first seed of Figure 3's runs, by setting and method."""
    rows: dict[str, dict[str, Results]] = {}
    for run in paper.FIGURE_3:
        for results in stored[run.in_preset(preset)][:1]:
            heading = paper.setting_name(run.setting)
            heading += "" if results["data"]["same_as_paper"] else " (not the paper's data)"
            rows.setdefault(heading, {})[METHOD_NAMES[run.method]] = results
    return rows


def stored_runs(workdir: Path, preset: str = "compact") -> Stored:
    """Returns the finished seeds of every run that a table has."""
    return {run: _stored(run, workdir) for run in select(["*"], preset)}


def _stored(run: Run, workdir: Path) -> list[Results]:
    """Returns a run's seeds. Those with other settings or data than the first are left out."""
    kept: list[Results] = []
    for path in sorted((workdir / run.key).glob("seed*/results.json")):
        results = read_results(path)
        if not kept or Identity.of_stored(results).repeats(Identity.of_stored(kept[0])):
            kept.append(results)
        else:
            console.say(f"Leaving out {path}: its settings or data differ from the first seed's.")
    return kept


def fill(layout: Layout, stored: Stored) -> Table:
    """Returns a table with its figures."""
    for cells in zip(*layout.rows.values(), strict=True):
        require_same_features({cell.run: stored[cell.run] for cell in cells})
    rows = {name: [_entry(c, stored) for c in cells] for name, cells in layout.rows.items()}
    changed = {key for run in layout.runs for r in stored[run] for key in _departures(run, r)}
    notes = [layout.note]
    if changed:
        notes.append(f"Some runs differ from the shipped configs in {', '.join(sorted(changed))}.")
    styles = dict.fromkeys(layout.columns, Style(layout.decimals))
    return Table(layout.title, layout.columns, rows, notes, styles)


def require_same_features(stored: Stored) -> None:
    """Refuses runs that fitted one extractor to one first task, and yet got other features."""
    identities = {
        f"{run.key}/seed{results['config']['seed']}": Identity.of_stored(results)
        for run, seeds in stored.items()
        for results in seeds
    }
    for (first, a), (second, b) in itertools.combinations(identities.items(), 2):
        if a.has_other_features(b):
            raise UserError(
                f"{first} and {second} have different features ({a.inputs['features'][:8]} and "
                f"{b.inputs['features'][:8]}), so one table cannot compare them. Delete the runs "
                "of one kind, and run them again with the other's settings and PGMA_CACHE_DIR."
            )


def _departures(run: Run, results: Results) -> dict[str, Any]:
    """Returns the settings of a stored run that today's grid would not use."""
    stored = results["config"]
    settings, keys = flatten(stored), changed_keys(stored, _shipped(run))
    return {key: settings[key] for key in keys if key not in REPEAT_KEYS}


def _entry(cell: Cell, stored: Stored) -> Entry:
    runs = stored[cell.run]
    values = [cell.read(results) for results in runs]
    if cell.minus:
        require_same_features({run: stored[run] for run in (cell.run, cell.minus)})
        others = {results["config"]["seed"]: cell.read(results) for results in stored[cell.minus]}
        runs = [results for results in runs if results["config"]["seed"] in others]
        values = [cell.read(results) - others[results["config"]["seed"]] for results in runs]
    mean, interval = mean_and_interval(values) if values else (None, None)
    settings = cell.run.overrides | (_departures(cell.run, runs[0]) if runs else {})
    settings.pop("retired", None)
    flags = [f"--config.{key}={value}" for key, value in settings.items()]
    return Entry(
        mean=mean,
        interval=interval,
        seeds=tuple(results["config"]["seed"] for results in runs),
        published=cell.published,
        data_copy=" ".join(sorted({results["data"]["copy"] for results in runs})),
        data_differs=any(not results["data"]["same_as_paper"] for results in runs),
        command=shlex.join(["pgma", f"--config={cell.run.experiment}", *flags]),
    )
