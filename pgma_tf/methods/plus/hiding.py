"""With `plus.hide_rows`, a mixture's draws stand in for a task's rows."""

import dataclasses

import numpy as np

from pgma_tf.config import Config, resolve
from pgma_tf.data import few_rows
from pgma_tf.methods.mixture.density import Density
from pgma_tf.methods.mixture.pool import Pool
from pgma_tf.methods.mixture.statistics import Statistics, WeightedRows
from pgma_tf.methods.plus.covariance import MOST_ROWS, PooledCovariance
from pgma_tf.training.method import TaskData
from pgma_tf.training.randomness import stream

_MOST_VALUES = 2**24  # Beyond these, each row gets one draw.


def drawn(
    task: TaskData, earlier: PooledCovariance, config: Config, categories: int = 0
) -> TaskData:
    """Returns equally many draws for each row, from its class in a mixture of this task alone.

    The `earlier` tasks' covariance shows how a class of few rows varies. `categories` is that of
    the `InputSpec`.
    """
    rows = WeightedRows.of(task.x, task.y, categories)
    if task.index == 0:
        few_rows.require_enough(rows.contents, "set config.plus.hide_rows=False")
    settings = resolve({"mixture.secret_noise": config.mixture.secret_noise}).mixture
    pool = Pool(earlier.directions.numpy(), earlier.rest.numpy(), float(earlier.examples.numpy()))
    rng = stream(config.seed, "hiding", task.index)
    statistics = Statistics.of_no_class(pool).including(rows, settings, rng)
    # The draws should be as like the rows as they can be. Shrinking is left to the networks.
    density = Density(statistics, min(settings.shrinkages), [max(settings.own_shares)], settings)

    wanted = min(MOST_ROWS, _MOST_VALUES // task.x.shape[1])
    y = np.tile(task.y, max(wanted // len(task.y), 1))
    return dataclasses.replace(task, x=density.draw(y, rng), y=y)
