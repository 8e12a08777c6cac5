"""What PGMA and generative replay share: the WAE, and the bank of samples that it replays."""

from collections.abc import Callable, Mapping

import numpy as np
import tensorflow as tf

from pgma_tf.config import Config
from pgma_tf.errors import UserError
from pgma_tf.models.common import Initializers
from pgma_tf.models.wae import WAE, conv_wae, dense_wae
from pgma_tf.training import replicas
from pgma_tf.training.chunks import CHUNK, in_parallel
from pgma_tf.training.method import InputSpec, Losses, Rows, Step, TaskData
from pgma_tf.training.randomness import stream


def build_wae(config: Config, inputs: InputSpec, init: Initializers) -> WAE:
    """Returns the WAE that `config.wae` describes."""
    wae = config.wae
    if wae.kind == "dense":
        if wae.batch_norm:
            raise UserError("config.wae.batch_norm needs config.wae.kind=conv. Set it to False.")
        return dense_wae((inputs.width, *wae.hidden, wae.latent_size), inputs.is_pixels, init)
    if not (inputs.is_image and wae.hidden):
        raise UserError(
            "config.wae.kind=conv needs images as pixels and at least one layer in "
            "config.wae.hidden. Use config.wae.kind=dense for features."
        )
    image = (*inputs.shape, 1)[:3]
    return conv_wae(image, wae.hidden, wae.kernel_size, wae.latent_size, init, wae.batch_norm)


def draw_bank(
    config: Config, task: TaskData, draw: Callable[[int, np.random.Generator], Rows]
) -> Rows:
    """Returns `replay.bank_size` samples from `draw`, or none for the first task."""
    if task.index == 0:
        return {}
    size = config.replay.bank_size
    counts = [min(CHUNK, size - start) for start in range(0, size, CHUNK)]
    rngs = stream(config.seed, "bank", task.index).spawn(len(counts))
    return joined(in_parallel(lambda k: draw(counts[k], rngs[k]), range(len(counts))))


def joined(chunks: list[Rows]) -> Rows:
    """Returns some chunks of samples as one."""
    return {name: tf.concat([chunk[name] for chunk in chunks], axis=0) for name in chunks[0]}


def draw_batch(config: Config, bank: Rows, step: Step) -> Rows:
    """Returns this replica's share of a step's replayed samples, or none from an empty bank."""
    if not bank:
        return {}
    count, size = config.replay.batch_size, tf.shape(bank["x"])[0]
    if config.replay.with_replacement:
        rows = step.noise.integers((count,), size)
    else:
        rows = step.noise.distinct_integers(count, size)
    return {name: tf.gather(column, replicas.own(rows)) for name, column in bank.items()}


def with_replayed(real: tf.Tensor, old: Rows, name: str) -> tf.Tensor:
    """Puts a column of replayed rows under the real ones, so that one pass serves both."""
    return tf.concat([real, old[name]], axis=0) if old else real


def split_off_replayed(rows: tf.Tensor, real: int) -> list[tf.Tensor]:
    """Undoes `with_replayed`. Slices would do, but their gradients cost far more."""
    return tf.split(rows, [real, rows.shape[0] - real])


def wae_weights(config: Config, old: Rows) -> dict[str, float]:
    """Returns the weights of the two terms of L_wae. With no `old` batch, it is the first task."""
    loss = config.loss
    differs = not old and loss.first_reconstruction is not None
    reconstruction = loss.first_reconstruction if differs else loss.reconstruction
    return {"reconstruction": reconstruction, "mmd": loss.mmd}


def weighted_sum(terms: Losses, weights: Mapping[str, float | tf.Tensor]) -> tf.Tensor:
    """Returns the loss that is minimised. Every term needs a weight, so no slip goes unseen."""
    for name in terms:
        if name not in weights:
            raise UserError(
                f"The loss term '{name}' has no weight; those that have are {', '.join(weights)}. "
                "If it carries its own, list it in your class's `self_weighted`."
            )
    return tf.add_n([weights[name] * term for name, term in terms.items()])
