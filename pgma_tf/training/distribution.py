"""The `tf.distribute` strategies that `config.train.distribute` chooses from."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import tensorflow as tf

from pgma_tf import console, runtime, storage
from pgma_tf.config import AUTO, Config
from pgma_tf.errors import UserError

_LOST_WORKER = (
    tf.errors.AbortedError,
    tf.errors.CancelledError,
    tf.errors.DeadlineExceededError,
    tf.errors.UnavailableError,
)


def strategy_for(config: Config) -> tf.distribute.Strategy:
    """Returns a config's strategy, if its replicas can share the batches evenly."""
    kind = config.train.distribute
    if runtime.is_debugging() and kind != "none":
        raise UserError("--debug runs on one device. Leave out config.train.distribute.")
    strategy = tf.distribute.get_strategy() if kind == "none" else _strategy(kind)
    replicas = strategy.num_replicas_in_sync
    for key in ("train.batch_size", "replay.batch_size"):
        if config[key] != AUTO and config[key] % replicas:
            raise UserError(
                f"{replicas} replicas cannot share the {config[key]} rows of config.{key}. Make "
                f"it a multiple of {replicas}."
            )
    return strategy


@functools.cache
def _strategy(kind: str) -> tf.distribute.Strategy:
    if kind == "mirrored":
        devices = tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")
        strategy = tf.distribute.MirroredStrategy([device.name for device in devices])
    else:
        console.say("Waiting for the other workers.")
        try:
            strategy = tf.distribute.MultiWorkerMirroredStrategy()
        except (RuntimeError, tf.errors.OpError) as error:
            raise UserError(
                f"The workers could not meet: {str(error).splitlines()[0]}\nStart all that "
                "TF_CONFIG names, each on a free port and before any other use of TensorFlow."
            ) from error
    count = strategy.num_replicas_in_sync
    console.say(f"Training on {count} replica{'s' * (count > 1)}.")
    return strategy


def check_workers_agree(config: Config, *values: Any) -> None:
    """Waits until all workers have come here, and refuses to go on if their values differ."""
    if config.train.distribute != "multi_worker":
        return
    strategy = strategy_for(config)
    digest = [int(storage.digest(*values)[:15], 16)]
    mine = strategy.run(lambda: tf.constant(digest, tf.int64))
    if len(set(strategy.gather(mine, axis=0).numpy())) > 1:
        raise UserError(
            "The workers do not start from the same point. Give them the same config and data, "
            "and a --workdir and a PGMA_CACHE_DIR that all of them can read."
        )


@contextlib.contextmanager
def watching_workers(config: Config) -> Iterator[None]:
    """Turns the loss of a worker into a message that says what to do."""
    try:
        yield
    except _LOST_WORKER as error:
        if config.train.distribute != "multi_worker":
            raise
        raise UserError(
            "Another worker has stopped. Start all of them again with the same command, and the "
            "run continues from its last checkpoint."
        ) from error
