"""Runs one experiment. This is the default command.

pgma --config=digits
pgma --config=experiments/cifar10.py
pgma --config=mnist:paper --config.data.num_tasks=5 --config.seed=1 --workdir=runs/a
"""

import itertools
import time
from pathlib import Path

from absl import flags

from pgma_tf import console, experiment
from pgma_tf.cli import own_data
from pgma_tf.cli.arguments import Overrides, define_config, read_config
from pgma_tf.config import Config
from pgma_tf.errors import UserError
from pgma_tf.reporting.terminal import summary
from pgma_tf.storage import user_path
from pgma_tf.training import cluster


def define_flags(values: flags.FlagValues) -> None:
    """Adds the command's flags."""
    define_config(values)
    own_data.define_table(values)
    text = "The run's folder; an unfinished run in it continues. Default: a new one under runs/."
    flags.DEFINE_string("workdir", None, text, flag_values=values)


def run(values: flags.FlagValues, overrides: Overrides) -> None:
    """Trains, and prints the summary."""
    given = read_config(
        values, own_data.table_settings(values) | overrides
    )  # Unlike a frozen one, it knows what the user has set.
    config = experiment.check(given)
    is_chief = cluster.is_chief(config)
    if config.train.distribute == "multi_worker" and not values.workdir:
        raise UserError("Workers need one folder that all of them can read. Give --workdir.")
    workdir = user_path(values.workdir) if values.workdir else _new_workdir(config)
    console.say(f"Workdir: {workdir}")
    results = experiment.run(given, workdir)
    if is_chief:
        print(summary(results))
        print(f"{'Workdir':<18}{workdir}\n{'To look':<18}tensorboard --logdir={workdir}")


def _new_workdir(config: Config) -> Path:
    name = f"{config.name}-{config.method.rpartition(':')[2]}-{time.strftime('%Y%m%d-%H%M%S')}"
    paths = (Path("runs", f"{name}-{n}" if n > 1 else name) for n in itertools.count(1))
    return next(path for path in paths if not path.exists())
