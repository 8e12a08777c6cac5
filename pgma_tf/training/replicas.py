"""How replicas share a batch, so that together they take the step that one would take.

Replica r of R has rows r, r + R, r + 2R, ... That way its real rows above its replayed ones are
also its share of all real rows above all replayed ones. Each replica's loss is a mean over its
rows, and `Adam` averages the gradients. Without a strategy, every function here does nothing.
"""

from collections.abc import Sequence

import tensorflow as tf


def count() -> int:
    """Returns the number of replicas that take the present step."""
    context = tf.distribute.get_replica_context()  # There is none while networks are built.
    return context.num_replicas_in_sync if context else 1


def own(rows: tf.Tensor) -> tf.Tensor:
    """Returns this replica's share of a whole batch."""
    if count() == 1:
        return rows
    index = tf.distribute.get_replica_context().replica_id_in_sync_group
    return tf.gather(tf.reshape(rows, (-1, count(), *rows.shape[1:])), index, axis=1)


def whole(rows: tf.Tensor) -> tf.Tensor:
    """Undoes `own`, for what depends on a whole batch. Gradients flow back to each replica."""
    if count() == 1:
        return rows
    gathered = tf.distribute.get_replica_context().all_gather(rows[:, None], axis=1)
    return tf.reshape(gathered, (count() * rows.shape[0], *rows.shape[1:]))


def mean(values: Sequence[tf.Tensor]) -> Sequence[tf.Tensor]:
    """Returns each value's mean over the replicas."""
    if count() == 1:
        return values
    sums = tf.distribute.get_replica_context().all_reduce("SUM", list(values))
    return [total / count() for total in sums]
