"""A grid search over config fields. It reads validation accuracy and nothing else."""

import copy
import itertools
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pgma_tf import experiment, storage
from pgma_tf.config import Config, Settings, apply_overrides, flatten, resolve
from pgma_tf.config.resolving import given_values, share_settings
from pgma_tf.config.schema import SCHEMA
from pgma_tf.config.stored import portable
from pgma_tf.errors import UserError
from pgma_tf.grid.jobs import Job
from pgma_tf.runs.identity import Identity
from pgma_tf.runs.workdir import Workdir, asked_for
from pgma_tf.storage import ownership

_NO_CURVES = {"train.eval_every": 10**9}
_MAX_TRIALS = 10000


def parse_grid(axes: Sequence[str]) -> dict[str, list[Any]]:
    """Reads axes such as `loss.mmd=1,10` and `solver.hidden=(600,600),(1000,1000)`."""
    grid = {}
    for axis in axes:
        key, _, text = axis.removeprefix("config.").partition("=")
        texts = re.findall(r"\s*(\([^)]*\)|[^,]+)", text)
        if not texts or key in grid:
            raise UserError(f"--grid={axis} must be KEY=VALUE,VALUE,... and name a new key.")
        if key == "seed":
            raise UserError("A search must not choose a seed. Average over seeds with --seeds=N.")
        values = [text.strip() for text in texts]
        if key in SCHEMA:  # One that a class declares stays text, until the config is known.
            values = [apply_overrides(Config(), {key: text})[key] for text in values]
        grid[key] = values
    return grid


def combinations(grid: Mapping[str, Sequence[Any]], limit: int | None = None) -> list[Settings]:
    """Returns every combination, or the first `limit` in a fixed random order.

    A higher limit keeps the trials of a lower one, so a search can be extended.
    """
    sizes = [len(values) for values in grid.values()]
    count = int(np.prod(sizes, dtype=object))
    if min(count, limit or count) > _MAX_TRIALS:
        raise UserError(f"The grid has {count:,} combinations. Sample some with --trials=N.")
    if limit and limit < count:
        picks = _random_picks(sizes, limit)
    else:
        picks = list(itertools.product(*map(range, sizes)))
    return [{key: grid[key][i] for key, i in zip(grid, pick, strict=True)} for pick in picks]


def _random_picks(sizes: Sequence[int], count: int) -> list[tuple[int, ...]]:
    rng = np.random.default_rng(0)
    picks: list[tuple[int, ...]] = []
    while len(picks) < count:
        pick = tuple(rng.integers(sizes).tolist())
        if pick not in picks:
            picks.append(pick)
    return picks


class Search:
    """Trials of one config, each run with some seeds.

    A new run's folder is named by a hash of its config. One that has begun is found by the config
    in it, whatever its name.
    """

    def __init__(
        self,
        base: Config,
        trials: Sequence[Settings],
        seeds: int,
        workdir: Path,
        overrides: Settings | None = None,
        accept_changed_code: bool = False,
    ) -> None:
        """Checks every trial's config, which is `base` with the `overrides` and the trial."""
        self._workdir = workdir
        self._accept_changed_code = accept_changed_code
        self._begun = {}
        for folder in workdir.glob("[0-9a-f]" * 12):
            if run := Workdir(folder).stored():
                self._begun[folder] = Identity.of_stored({"config": asked_for(run)})

        keys = {key for settings in (overrides or {}, *trials) for key in settings}
        if not base.get("allow_unread"):
            keys |= given_values(base).keys()
        base = apply_overrides(copy.deepcopy(base), overrides or {})
        configs = [apply_overrides(copy.deepcopy(base), _NO_CURVES | trial) for trial in trials]
        share_settings(configs, keys)
        base.allow_unread = True
        self._base = resolve(base)

        self._trials = []
        for trial, config in zip(trials, configs, strict=True):
            jobs = [self._job(config, trial, self._base.seed + k) for k in range(seeds)]
            self._trials.append((trial, jobs))
        # Trials are one run if they differ only in a key that their method does not read.
        self.jobs = list({job.workdir: job for _, jobs in self._trials for job in jobs}.values())

    def _job(self, config: Config, trial: Settings, seed: int) -> Job:
        config.seed = seed
        config = experiment.check(config)
        name = " ".join(f"{key}={value}" for key, value in (trial | {"seed": seed}).items())
        return Job(name, config, self._folder_for(Identity.of(config)), self._accept_changed_code)

    def _folder_for(self, run: Identity) -> Path:
        """Returns the folder in which this run has begun, or a new one."""
        own = self._workdir / storage.digest(run.settings)[:12]
        if own in self._begun:
            return own
        for folder, begun in self._begun.items():
            # The data has not been read yet, so here it is known by its path.
            is_alike = all(
                run.settings[key] == begun.settings[key] for key in ("seed", "data.path")
            )
            if is_alike and not run.changed_settings(begun):
                return folder
        return own

    def ranking(self) -> list[dict[str, Any]]:
        """Returns the trials whose seeds have all finished, the best on validation first."""
        ranked = []
        for trial, jobs in self._trials:
            if all(job.is_finished for job in jobs):
                scores = [_validation(job)["average_accuracy"] for job in jobs]
                mean = float(np.mean(scores))
                values = _as_used(trial, jobs[0])
                ranked.append({"settings": values, "validation_accuracy": mean, "by_seed": scores})
        return sorted(ranked, key=lambda entry: -entry["validation_accuracy"])

    def log_trials(self) -> Path:
        """Gives each finished run a row in TensorBoard's HParams, and returns the log's folder."""
        from pgma_tf.reporting.hparams import log_trial

        folder = self._workdir / "tensorboard"
        for trial, jobs in self._trials:
            for job in jobs:
                settings = _as_used(trial, job) | {"seed": job.config.seed}
                log = folder / f"{job.workdir.name}-{storage.digest(settings)[:4]}"
                if job.is_finished and not log.exists():
                    log_trial(log, settings, _validation(job))
        return folder

    def save(self, ranking: list[dict[str, Any]], overwrite: bool = False) -> Path:
        """Writes the ranking and the config that the trials vary."""
        path = self._workdir / "search.json"
        if not overwrite:
            ownership.require_replaceable_json(path, "give --overwrite", with_key="trials")
        storage.write_json(path, {"trials": ranking, "config": portable(self._base)}, overwrite)
        return path


def _as_used(trial: Settings, job: Job) -> Settings:
    """Returns a trial's values as its run has them, with text read into numbers."""
    used = flatten(job.config)
    return {key: used.get(key, value) for key, value in trial.items()}


def _validation(job: Job) -> dict[str, Any]:
    """Returns the only part of a finished run that a search may see."""
    return storage.read_json(Workdir(job.workdir).results)["validation"]
