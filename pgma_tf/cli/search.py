"""Tries combinations of settings and ranks them by validation accuracy.

  pgma search --config=shuffled_mnist --config.method=ewc --workdir=runs/ewc
      --grid=ewc.strength=10,100,1000 --grid=solver.learning_rate=3e-4,1e-3

Finished runs are skipped, so a search can be stopped, widened and run again.
"""

import shlex

from absl import flags

from pgma_tf.cli import own_data
from pgma_tf.cli.arguments import (
    CHANGED_CODE,
    CONFIG,
    COUNT,
    DEBUG,
    JOBS,
    OVERWRITE,
    SHARD,
    TEXT,
    Flags,
    Overrides,
    named_config,
)
from pgma_tf.errors import UserError
from pgma_tf.grid.jobs import print_failures, print_plan, run_jobs, shard
from pgma_tf.grid.search import Search, combinations, parse_grid
from pgma_tf.reporting.formats import aligned
from pgma_tf.storage import user_path

FLAGS: Flags = {
    **(CONFIG | own_data.TABLE | SHARD | JOBS | OVERWRITE | DEBUG | CHANGED_CODE),
    "grid": (flags.DEFINE_multi_string, [], "KEY=VALUE,VALUE,...; once a key."),
    "workdir": (TEXT, "runs/search", "The folder of the runs."),
    "seeds": (COUNT, 1, "Seeds to average."),
    "trials": (COUNT, None, "Try only this many combinations, drawn at random."),
}


def run(values: flags.FlagValues, overrides: Overrides) -> int:
    """Runs the trials and prints their ranking. The status is 1 if a run failed."""
    if not values.grid:
        raise UserError("Say what to vary, such as --grid=loss.mmd=1,10,100.")
    grid = parse_grid(values.grid)
    trials = combinations(grid, values.trials)
    workdir = user_path(values.workdir)
    overrides = own_data.table_settings(values) | overrides
    base = named_config(values)
    search = Search(base, trials, values.seeds, workdir, overrides, values.accept_changed_code)
    failures = run_jobs(print_plan(shard(search.jobs, values.shard)), values.jobs)

    if ranking := search.ranking():
        rows = [
            [f"{entry['validation_accuracy']:.2%}", *map(str, entry["settings"].values())]
            for entry in ranking
        ]
        best = [f"--config.{key}={value}" for key, value in ranking[0]["settings"].items()]
        print(f"\n{aligned([['validation', *grid], *rows])}\n")
        print(f"Best of {len(ranking)}: {shlex.join(best)}")
        print(f"Written to {search.save(ranking, values.overwrite)}")
        print(f"To look: tensorboard --logdir={search.log_trials()}")
    print_failures(failures)
    return 1 if failures else 0
