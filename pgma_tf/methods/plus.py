"""PGMA with our changes to replay. It is not the paper's method; docs/plus.md explains it."""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from pgma_tf.config import Config
from pgma_tf.methods import losses, replay
from pgma_tf.methods.pgma import PGMA
from pgma_tf.methods.summary import Summary
from pgma_tf.storage import Arrays, under_prefix, with_prefix
from pgma_tf.training.chunks import CHUNK, in_chunks, in_parallel
from pgma_tf.training.method import UNSEEN, InputSpec, Losses, Method, Rows, Step, TaskData
from pgma_tf.training.randomness import Noise, stream

_AS_GOOD_AS_STORED = 2  # So few examples can be worked out from their mean and covariance.
_ADOPTED = 300  # Samples of each class of a model that kept no labels.


class PGMAPlus(PGMA):
    """Replays labelled samples that have the old classes' means and covariance.

    Each class counts by its examples, as it would in training on everything at once.
    """

    reads = (
        *(*Method.reads, "solver", "hypernetwork", "wae", "replay", "plus"),
        *("loss.reconstruction", "loss.first_reconstruction", "loss.mmd", "loss.eq8", "loss.eq9"),
        *("loss.encoder", "loss.hidden", "loss.logits", "loss.after_relu"),
        *("loss.squared_wae", "loss.squared_solver"),
    )
    takes_wide_features = True
    grows_ahead = 0.5

    def __init__(self, config: Config, inputs: InputSpec, outputs: int) -> None:
        """Adds the summary of the old classes."""
        super().__init__(config, inputs, outputs)
        self.summary = Summary(inputs.width, config.wae.latent_size)
        self.seen = tf.Variable(tf.zeros(outputs))  # 1 for each class that has come.
        self._past = tf.Variable(0.0)  # The old examples, as a multiple of this task's.

    def variables(self) -> dict[str, tf.Variable]:
        """Adds the summary."""
        kept = self.summary.variables | {"seen": self.seen}
        return super().variables() | with_prefix("plus", kept)

    def examples_kept(self) -> int:
        """Counts the examples of classes that came with only one or two."""
        counts = self.summary["counts"]
        return int(counts[counts <= _AS_GOOD_AS_STORED].sum())

    def begin_task(self, task: TaskData) -> Rows:
        """Draws the bank, and lets the task's classes take part."""
        old, new, counts = self.summary["labels"], np.unique(task.y), self.summary["counts"]
        counts = np.where(counts > 0, counts, max(len(task.y) / len(new), 3))  # See `restore`.
        self.summary.variables["counts"].assign(counts)
        self._past.assign(counts.sum() / len(task.y))
        rng = stream(self.config.seed, "bank", task.index)
        self.seen.assign(np.isin(range(self.outputs), old))
        bank = self.draw_samples(self.config.replay.bank_size, rng) if len(old) else {}
        self.seen.assign(np.isin(range(self.outputs), [*old, *new]))
        return bank

    def draw_samples(self, count: int, rng: np.random.Generator) -> Rows:
        """Eq. 7 on draws from the kept Gaussians, and corrected for what the decoder loses."""
        z, groups, weights = self.summary.draw(count, self.config.plus.temperature, rng)
        decoded = in_chunks(self.wae.decode, z)
        x = self.summary.corrected(decoded, groups, weights, rng)[:count]
        x = self.augmented(x, Noise(rng.integers(2**62), 0))
        z, starts = z[:count], range(0, count, CHUNK)
        parts = in_parallel(lambda i: self._targets(z[i : i + CHUNK], x[i : i + CHUNK]), starts)
        labels = self.summary["labels"].astype(np.int32)[groups]
        more = {"decoded": decoded, "y": labels, "weights": weights}
        return replay.joined(parts) | {name: tf.constant(v[:count]) for name, v in more.items()}

    def wae_constraints(self, encoded: tf.Tensor, decoded: tf.Tensor, old: Rows) -> Losses:
        """Eq. 9's target is the sample before its correction."""
        return super().wae_constraints(encoded, decoded, old | {"x": old["decoded"]})

    def solver_loss(
        self, x: tf.Tensor, y: tf.Tensor, codes: tf.Tensor, old: Rows, step: Step
    ) -> tuple[tf.Tensor, Losses]:
        """Smooths the labels, if the config says so."""
        return super().solver_loss(x, self._smoothed(y), codes, old, step)

    def constrained(self, layers: list[tf.Tensor]) -> Rows:
        """Classes that have not come have no part in any loss."""
        return super().constrained([*layers[:-1], tf.where(self.seen > 0, layers[-1], UNSEEN)])

    def solver_constraints(self, outputs: Sequence[tf.Tensor], old: Rows) -> Losses:
        """The cross entropy of the samples' true classes, and Eq. 5 on the old classes alone."""
        *hidden, logits = outputs
        of_old = tf.where(old["logits"] > UNSEEN, logits, UNSEEN)
        labels = losses.cross_entropy(logits, self._smoothed(old["y"]), old["weights"])
        return super().solver_constraints([*hidden, of_old], old) | {"labels": labels}

    def replay_loss(self, constraints: Losses, step: Step) -> tf.Tensor:
        """Replay weighs as the old examples do against this task's."""
        weights = self.config.loss.to_dict() | {"labels": self.config.plus.labels}
        return self._past * replay.weighted_sum(constraints, weights)

    def end_task(self, task: TaskData) -> None:
        """Adds the task's classes to the summary."""

        def codes_of(rows: np.ndarray) -> np.ndarray:
            return in_chunks(self.wae.encode, task.x[rows])

        rng = stream(self.config.seed, "summary", task.index)
        self.summary.add(task.x, task.y, codes_of, self.config.plus.gaussians, rng)

    def logits(self, x: tf.Tensor) -> tf.Tensor:
        """Never predicts a class that has not come."""
        return tf.where(self.seen > 0, super().logits(x), UNSEEN)

    def restore(self, arrays: Arrays) -> None:
        """Also takes a model that kept Gaussians with no labels or counts, as format 1 did.

        Its summary is made from its own samples, as it classifies them. The counts stay 0 until the
        next task, and then become that task's mean count.
        """
        if not (old := under_prefix("unlabelled", arrays)):
            super().restore(arrays)
            return
        empty = Summary(self.inputs.width, self.config.wae.latent_size).variables
        super().restore(arrays | with_prefix("plus", empty | {"seen": np.ones(self.outputs)}))
        rng, weights = stream(self.config.seed, "adoption"), old["weights"].astype(np.float64)
        if not len(weights):  # It was stopped in its first task.
            return
        draws = rng.multinomial(round(_ADOPTED * weights.sum()), weights / weights.sum())
        gaussians = zip(old["means"], old["factors"], draws, strict=True)
        z = np.vstack(
            [m + rng.standard_normal((n, len(m)), np.float32) @ f.T for m, f, n in gaussians]
        )
        x = in_chunks(self.wae.decode, z)
        y = self.predict(x).argmax(axis=1)
        x += rng.standard_normal(x.shape, np.float32) * np.sqrt(old["squared_error"])
        self.summary.add(x, y, z.__getitem__, self.config.plus.gaussians, rng)
        self.summary.variables["counts"].assign(0 * self.summary["counts"])

    def _smoothed(self, y: tf.Tensor) -> tf.Tensor:
        smoothing, even = self.config.plus.smoothing, self.seen / tf.reduce_sum(self.seen)
        return (1 - smoothing) * tf.one_hot(y, self.outputs) + smoothing * even
