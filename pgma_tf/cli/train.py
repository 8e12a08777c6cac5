"""Runs one experiment. This is the default command.

pgma --config=digits
pgma --config=experiments/cifar10.py
pgma --config=mnist:paper --config.data.num_tasks=5 --config.seed=1 --workdir=runs/a
pgma --config=mnist --methods=pgma,plus,gr,lda --seeds=3 --workdir=runs/b
"""

import itertools
import time
from pathlib import Path

from absl import flags

from pgma_tf import console, experiment
from pgma_tf.cli import own_data
from pgma_tf.cli.arguments import (
    CHANGED_CODE,
    CONFIG,
    COUNT,
    DEBUG,
    JOBS,
    LIST,
    TEXT,
    Flags,
    Overrides,
    named_config,
    read_config,
)
from pgma_tf.config import Config, apply_overrides
from pgma_tf.config.resolving import share_settings
from pgma_tf.errors import UserError
from pgma_tf.reporting.tables import markdown
from pgma_tf.reporting.terminal import summary
from pgma_tf.storage import user_path
from pgma_tf.training import cluster

FLAGS: Flags = {
    **(CONFIG | own_data.TABLE | JOBS | DEBUG | CHANGED_CODE),
    "workdir": (TEXT, None, "The run's folder, where it continues. Default: a new one in runs/."),
    "seeds": (COUNT, None, "Run this many seeds from config.seed on, in the workdir's seed0/, ..."),
    "methods": (LIST, [], "Run these methods, in the workdir's gr/seed0/, ..., and compare them."),
}


def run(values: flags.FlagValues, overrides: Overrides) -> int:
    """Trains, and prints the summary. The status is 1 if one of several runs failed."""
    if values.jobs and not (values.seeds or values.methods):
        raise UserError("--jobs says how many runs go at a time. Give --seeds or --methods too.")
    by_folder = _configs(values, own_data.table_settings(values) | overrides)
    config, *_ = map(experiment.check, by_folder.values())
    is_chief = cluster.is_chief(config)
    if config.train.distribute == "multi_worker" and not values.workdir:
        raise UserError("Workers need one folder that all of them can read. Give --workdir.")
    name = f"{config.name}-{'methods' if values.methods else config.method.rpartition(':')[2]}"
    workdir = user_path(values.workdir) if values.workdir else _new_workdir(name)
    console.say(f"Workdir: {workdir}")
    status = 0
    if values.seeds or values.methods:
        status = _run_many(by_folder, workdir, values)
    else:
        results = experiment.run(
            by_folder[""], workdir, accept_changed_code=values.accept_changed_code
        )
        if is_chief:
            print(summary(results))
    if is_chief:
        print(f"{'Workdir':<18}{workdir}\n{'To look':<18}tensorboard --logdir={workdir}")
    return status


def _configs(values: flags.FlagValues, overrides: Overrides) -> dict[str, Config]:
    """Returns each method's config by its subfolder. A setting goes to the methods that have it."""
    if not values.methods:
        return {"": read_config(values, overrides)}
    if "method" in overrides:
        raise UserError("Give --methods or --config.method, not both.")
    configs = {}
    for method in values.methods:
        folder = method.replace(":", ".")
        configs[folder] = apply_overrides(named_config(values), overrides | {"method": method})
    share_settings(list(configs.values()), overrides)
    return configs


def _run_many(configs: dict[str, Config], workdir: Path, values: flags.FlagValues) -> int:
    from pgma_tf.grid import compare, groups, jobs

    every = jobs.for_seeds(configs, values.seeds or 1, workdir, values.accept_changed_code)
    pending = [job for job in every if not job.is_finished]
    failures = jobs.run_jobs(pending, values.jobs, lean=False)
    if finished := [job.workdir for job in every if job.name not in failures]:
        runs = groups.in_usual_order(groups.find_runs(finished))  # As `pgma compare` has them.
        table = compare.table(groups.group(runs, values.accept_changed_code))
        print(f"\n{markdown(table)}")
    jobs.print_failures(failures)
    return 1 if failures else 0


def _new_workdir(name: str) -> Path:
    name += time.strftime("-%Y%m%d-%H%M%S")
    paths = (Path("runs", f"{name}-{n}" if n > 1 else name) for n in itertools.count(1))
    return next(path for path in paths if not path.exists())
