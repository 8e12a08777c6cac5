"""`plus` as a method. It is not the paper's.

It reads as `pgma.py` does: `begin_task` draws the bank, the losses of a step follow, and `end_task`
adds the task to the summary from which the next bank is drawn.
"""

from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from pgma_tf.config import Config
from pgma_tf.config.schema import SCHEMA
from pgma_tf.data import few_rows
from pgma_tf.errors import UserError
from pgma_tf.methods import losses, replay
from pgma_tf.methods.pgma import PGMA
from pgma_tf.methods.plus import format1, hiding
from pgma_tf.methods.plus.discriminants import SOLVER_ALONE, Discriminants
from pgma_tf.methods.plus.summary import Summary
from pgma_tf.storage import Arrays, with_prefix
from pgma_tf.training.chunks import CHUNK, in_chunks, in_parallel
from pgma_tf.training.method import UNSEEN, InputSpec, Losses, Rows, Step, TaskData
from pgma_tf.training.randomness import stream

# A bank has at most so many values or, if that is more, so many samples for each old example.
_BANK_VALUES = 2**23
_SAMPLES_AN_EXAMPLE = 10
_PGMA_BUT_LOSS = [name for name in PGMA.reads if name != "loss"]
_REPLACED = ("loss.labels", "loss.growth")  # By `plus.labels`, and by the counts.
_LOSS = [key for key in SCHEMA if key.startswith("loss.") and key not in _REPLACED]


class PGMAPlus(PGMA):
    """Replays labelled samples that have the old classes' means and covariance.

    Each class counts by its examples, as it would in training on everything at once.
    """

    reads = (*_PGMA_BUT_LOSS, *_LOSS, "plus", "mixture.secret_noise")
    takes_wide_features = True
    grows_ahead = 0.5

    def __init__(self, config: Config, inputs: InputSpec, outputs: int) -> None:
        """Adds the summary of the old classes, and its discriminants if they have any weight."""
        super().__init__(config, inputs, outputs)
        self.summary = Summary(inputs.width, config.wae.latent_size)
        self.seen = tf.Variable(tf.zeros(outputs))  # 1 for each class that has come.
        self.discriminants = None
        if config.plus.weights != SOLVER_ALONE:
            self.discriminants = Discriminants(inputs.width, config.wae.latent_size, outputs)
            self.discriminants.weights.assign(config.plus.weights or SOLVER_ALONE)
        # These last for one task.
        self._old_per_new = tf.Variable(0.0)  # The old examples, as a multiple of this task's.
        self._draws: TaskData | None = None

    def begin_task(self, task: TaskData) -> Rows:
        """Draws the bank, and lets the task's classes take part."""
        self.summary.assume_counts(task.y)
        if self.config.plus.hide_rows:
            earlier = self.summary.covariance
            self._draws = hiding.drawn(task, earlier, self.config, self.inputs.categories)
        old_classes = self.summary.labels.numpy()
        old_examples = self.summary.counts.numpy().sum()
        self._old_per_new.assign(old_examples / len(task.y))
        bank = {}
        if len(old_classes):
            self._mark_as_seen(old_classes)  # The bank's targets are among the old classes alone.
            rng = stream(self.config.seed, "bank", task.index)
            bank = self.draw_samples(self._bank_size(int(old_examples)), rng)
        self._mark_as_seen(np.union1d(old_classes, task.y))
        return bank

    def draw_samples(self, count: int, rng: np.random.Generator) -> Rows:
        """Eq. 7 on draws from the kept Gaussians, and corrected for what the decoder loses."""
        draws = self.summary.draw(count, self.config.plus.temperature, rng)
        decoded = in_chunks(self.wae.decode, draws.codes)
        corrected = self.summary.corrected(decoded, draws, rng)
        labels = self.summary.labels.numpy().astype(np.int32)[draws.groups]

        # The correction needs enough samples of every group, so there may be more than `count`.
        def targets_from(start: int) -> Rows:
            rows = slice(start, min(start + CHUNK, count))
            return self._compiled_targets(draws.codes[rows], corrected[rows])

        samples = replay.joined(in_parallel(targets_from, range(0, count, CHUNK)))
        samples["decoded"] = tf.constant(decoded[:count])
        samples["y"] = tf.constant(labels[:count])
        samples["weights"] = tf.constant(draws.weights[:count])
        return samples

    def training_part(self, task: TaskData) -> TaskData:
        """With `plus.hide_rows`, no network and no summary sees a row of the task."""
        return self._draws or task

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
        is_old_class = old["logits"] > UNSEEN  # The targets were made before this task's came.
        of_old = tf.where(is_old_class, logits, UNSEEN)
        labels = losses.cross_entropy(logits, self._smoothed(old["y"]), old["weights"])
        return super().solver_constraints([*hidden, of_old], old) | {"labels": labels}

    def replay_loss(self, constraints: Losses, step: Step) -> tf.Tensor:
        """Replay weighs as the old examples do against this task's."""
        weights = self.config.loss.to_dict() | dict.fromkeys(self.self_weighted, 1.0)
        weights["labels"] = self.config.plus.labels
        return self._old_per_new * replay.weighted_sum(constraints, weights)

    def end_task(self, task: TaskData) -> None:
        """Adds the task's classes to the summary."""
        learned, self._draws = self.training_part(task), None

        def codes_of(rows: np.ndarray) -> np.ndarray:
            return in_chunks(self.wae.encode, learned.x[rows])

        rng = stream(self.config.seed, "summary", task.index)
        gaussians, draws_per_example = self.config.plus.gaussians, len(learned.y) // len(task.y)
        self.summary.add(learned.x, learned.y, codes_of, gaussians, rng, draws_per_example)
        if self.discriminants:
            self.discriminants.follow(self.summary)

    def logits(self, x: tf.Tensor) -> tf.Tensor:
        """Adds the discriminants to the solver, and never predicts a class that has not come."""
        logits = super().logits(x)
        if self.discriminants:
            logits = self.discriminants.blended(logits, x, self.wae.encode(x), self.seen)
        return tf.where(self.seen > 0, logits, UNSEEN)

    def variables(self) -> dict[str, tf.Variable]:
        """Adds the summary."""
        kept = self.summary.variables() | {"seen": self.seen}
        if self.discriminants:
            kept["calibration/weights"] = self.discriminants.weights
        return super().variables() | with_prefix("plus", kept)

    def restore(self, arrays: Arrays) -> None:
        """The discriminants are not stored, since they follow from the summary."""
        if "unlabelled/weights" in arrays:
            format1.restore(self, arrays)
            return
        super().restore(arrays)
        if self.discriminants:
            self.discriminants.follow(self.summary)

    def examples_kept(self) -> int:
        """Counts the examples of classes that came with only one or two."""
        if self.config.plus.hide_rows:
            return 0
        counts = self.summary.counts.numpy()
        return int(counts[counts < few_rows.FEWEST].sum())

    @classmethod
    def check(cls, config: Config) -> None:
        """Refuses weights that are not three, or that are all zero."""
        super().check(config)
        weights = config.plus.weights
        if weights is not None and (len(weights) != len(SOLVER_ALONE) or not any(weights)):
            raise UserError(
                f"config.plus.weights is {weights}. Give one weight each for the solver, the "
                "linear discriminant and the quadratic one, such as 0.8,0,0.2."
            )

    def _bank_size(self, old_examples: int) -> int:
        affordable = max(_BANK_VALUES // self.inputs.width, _SAMPLES_AN_EXAMPLE * old_examples)
        return min(self.config.replay.bank_size, affordable)

    def _mark_as_seen(self, classes: np.ndarray) -> None:
        self.seen.assign(np.isin(range(self.outputs), classes))

    def _smoothed(self, y: tf.Tensor) -> tf.Tensor:
        smoothing = self.config.plus.smoothing
        even = self.seen / tf.reduce_sum(self.seen)
        return (1 - smoothing) * tf.one_hot(y, self.outputs) + smoothing * even
