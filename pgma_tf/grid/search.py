"""A grid search over config fields. It reads validation accuracy and nothing else."""

import copy
import itertools
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pgma_tf import experiment, storage
from pgma_tf.config import Config, Settings, apply_overrides, identity, portable
from pgma_tf.config.loading import parse_value
from pgma_tf.config.schema import SCHEMA
from pgma_tf.errors import UserError
from pgma_tf.grid.jobs import Job
from pgma_tf.runs.workdir import Workdir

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
            raise UserError("A seed is no setting to pick. Average over seeds with --seeds=N.")
        # A key that a method or extractor declares stays text until its config is known.
        grid[key] = [parse_value(key, t.strip()) if key in SCHEMA else t.strip() for t in texts]
    return grid


def combinations(grid: Mapping[str, Sequence[Any]], limit: int | None = None) -> list[Settings]:
    """Returns every combination, or the first `limit` in a fixed random order.

    A higher limit keeps the trials of a lower one, so a search can be extended.
    """
    sizes = [len(values) for values in grid.values()]
    count = int(np.prod(sizes, dtype=object))
    if min(count, limit or count) > _MAX_TRIALS:
        raise UserError(f"The grid has {count:,} combinations. Sample some with --trials=N.")
    picks: Any = itertools.product(*map(range, sizes))
    if limit and limit < count:
        rng, picks = np.random.default_rng(0), {}
        while len(picks) < limit:
            picks[tuple(rng.integers(sizes))] = None
    return [{key: grid[key][i] for key, i in zip(grid, pick, strict=True)} for pick in picks]


class Search:
    """Trials of one config, each run with some seeds. Runs are named by their whole config."""

    def __init__(self, base: Config, trials: Sequence[Settings], seeds: int, workdir: Path) -> None:
        """Checks every trial's config."""
        self._base, self._workdir = base, workdir
        self._trials = [(t, [self._job(t, base.seed + i) for i in range(seeds)]) for t in trials]
        self.jobs = [job for _, jobs in self._trials for job in jobs]

    def _job(self, trial: Settings, seed: int) -> Job:
        config = apply_overrides(copy.deepcopy(self._base), _NO_CURVES | trial | {"seed": seed})
        config = experiment.check(config)
        name = " ".join(f"{key}={value}" for key, value in (trial | {"seed": seed}).items())
        return Job(name, config, self._workdir / storage.digest(identity(config))[:12])

    def ranking(self) -> list[dict[str, Any]]:
        """Returns the trials whose seeds have all finished, the best on validation first."""
        ranked = []
        for trial, jobs in self._trials:
            if all(job.is_finished for job in jobs):
                results = [storage.read_json(Workdir(job.workdir).results) for job in jobs]
                scores = [result["validation"]["average_accuracy"] for result in results]
                mean = float(np.mean(scores))
                values = {key: jobs[0].config[key] for key in trial}
                ranked.append({"settings": values, "validation_accuracy": mean, "by_seed": scores})
        return sorted(ranked, key=lambda entry: -entry["validation_accuracy"])

    def save(self, ranking: list[dict[str, Any]]) -> Path:
        """Writes the ranking and the config that the trials vary."""
        path = self._workdir / "search.json"
        storage.write_json(path, {"trials": ranking, "config": portable(self._base)})
        return path
