"""PGMA with our changes to replay. It is not the paper's method; docs/plus.md explains it."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from pgma_tf.config import Config
from pgma_tf.methods import hiding, losses, replay
from pgma_tf.methods.calibration import Calibration, held_out_rows
from pgma_tf.methods.pgma import PGMA
from pgma_tf.methods.summary import Summary
from pgma_tf.storage import Arrays, with_prefix
from pgma_tf.training import replicas
from pgma_tf.training.chunks import CHUNK, in_chunks, in_parallel
from pgma_tf.training.method import UNSEEN, InputSpec, Losses, Method, Rows, Step, TaskData
from pgma_tf.training.randomness import stream

_AS_GOOD_AS_STORED = 2  # So few examples can be worked out from their mean and covariance.
# A bank has at most so many values or, if that is more, so many samples for each old example.
_BANK_VALUES = 2**23
_SAMPLES_AN_EXAMPLE = 10


class PGMAPlus(PGMA):
    """Replays labelled samples that have the old classes' means and covariance.

    Each class counts by its examples, as it would in training on everything at once. Where the
    config asks for them, `hiding.py` keeps the rows out of the model, and `calibration.py` adds the
    summary's own classifiers to the solver and sets the confidence.
    """

    # Of `loss`, it does not read `labels` and `growth`: `plus.labels` and the counts replace them.
    reads = (
        *Method.reads,
        "solver",
        "hypernetwork",
        "wae",
        "replay",
        "plus",
        "loss.reconstruction",
        "loss.first_reconstruction",
        "loss.mmd",
        "loss.eq8",
        "loss.eq9",
        "loss.encoder",
        "loss.hidden",
        "loss.logits",
        "loss.after_relu",
        "loss.squared_wae",
        "loss.squared_solver",
    )
    takes_wide_features = True
    grows_ahead = 0.5

    def __init__(self, config: Config, inputs: InputSpec, outputs: int) -> None:
        """Adds the summary of the old classes, and the calibration if the config asks for it."""
        super().__init__(config, inputs, outputs)
        self.summary = Summary(inputs.width, config.wae.latent_size)
        self.seen = tf.Variable(tf.zeros(outputs))  # 1 for each class that has come.
        self._old_per_new = tf.Variable(0.0)  # The old examples, as a multiple of this task's.
        self.calibration = None
        if config.plus.held_out:
            self.calibration = Calibration(inputs.width, config.wae.latent_size, outputs)
        # These last for one task.
        self._secret = b""
        self._is_held_out = np.zeros(0, bool)
        self._blurred = tf.Variable(tf.zeros((0, inputs.width)), shape=(None, inputs.width))

    def variables(self) -> dict[str, tf.Variable]:
        """Adds the summary."""
        kept = self.summary.variables() | {"seen": self.seen}
        if self.calibration:
            kept |= with_prefix("calibration", self.calibration.variables())
        return super().variables() | with_prefix("plus", kept)

    def examples_kept(self) -> int:
        """Counts the examples of classes that came with only one or two."""
        if self.config.plus.hide_rows:
            return 0
        counts = self.summary.counts.numpy()
        return int(counts[counts <= _AS_GOOD_AS_STORED].sum())

    def begin_task(self, task: TaskData) -> Rows:
        """Sets aside the held-out rows, draws the bank, and lets the task's classes take part."""
        old_classes = self.summary.labels.numpy()
        old_examples = self.summary.counts.numpy().sum()
        rng = stream(self.config.seed, "held out", task.index)
        self._is_held_out = held_out_rows(task.y, self.config.plus.held_out, rng)
        if self.calibration:
            self.calibration.trust_solver()
        if self.config.plus.hide_rows:
            self._hide(task)

        self._old_per_new.assign(old_examples / len(task.y))
        bank = {}
        if len(old_classes):
            self._mark_as_seen(old_classes)  # The bank's targets are among the old classes alone.
            rng = stream(self.config.seed, "bank", task.index)
            bank = self.draw_samples(self._bank_size(int(old_examples)), rng)
        self._mark_as_seen(np.union1d(old_classes, task.y))
        return bank

    def _bank_size(self, old_examples: int) -> int:
        affordable = max(_BANK_VALUES // self.inputs.width, _SAMPLES_AN_EXAMPLE * old_examples)
        return min(self.config.replay.bank_size, affordable)

    def _hide(self, task: TaskData) -> None:
        """Makes the blurred copy of a task, which is all that the WAE and the summary see."""
        self._secret = hiding.secret_of(task.x, task.y, self.config.seed)
        if task.index == 0:
            hiding.require_enough_rows(task.x)
            weights = (*self.solver.trainable_weights, *self.hypernetwork.trainable_weights)
            hiding.shuffle_initial_weights(weights, hiding.draws_from(self._secret, "weights"))
        rng = hiding.draws_from(self._secret, "blur")
        self._blurred.assign(hiding.blurred(task.x, task.y, self.summary.covariance, rng))

    def training_part(self, task: TaskData) -> TaskData:
        """The solver never learns from the rows that calibrate it."""
        if not self._is_held_out.any():
            return task
        return dataclasses.replace(task, x=task.x[~self._is_held_out], y=task.y[~self._is_held_out])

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

    def update_generator(self, x: tf.Tensor, old: Rows, step: Step) -> tuple[Losses, tf.Tensor]:
        """With `plus.hide_rows`, the WAE learns from the blurred copy in place of `x`."""
        if not self.config.plus.hide_rows:
            return super().update_generator(x, old, step)
        rows = step.noise.integers((self.config.train.batch_size,), tf.shape(self._blurred)[0])
        terms, codes = super().update_generator(
            tf.gather(self._blurred, replicas.own(rows)), old, step
        )
        _, replayed_codes = replay.split_off_replayed(codes, x.shape[0])
        return terms, tf.concat([self.encode(x, step), replayed_codes], axis=0)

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
        """Adds the task's classes to the summary, and calibrates."""
        x = self._blurred.numpy() if self.config.plus.hide_rows else task.x
        self._blurred.assign(x[:0])
        if self.calibration:
            self._calibrate(self.calibration, task, x)
        self._summarise(self.summary, x, task.y, task.index)
        self._follow_summary()

    def _summarise(self, summary: Summary, x: np.ndarray, y: np.ndarray, task_index: int) -> None:
        def codes_of(rows: np.ndarray) -> np.ndarray:
            return in_chunks(self.wae.encode, x[rows])

        rng = stream(self.config.seed, "summary", task_index)
        summary.add(x, y, codes_of, self.config.plus.gaussians, rng)

    def _calibrate(self, calibration: Calibration, task: TaskData, x: np.ndarray) -> None:
        """Tries the solver, and a summary that lacks the held-out rows too, on those rows."""
        is_held, known = self._is_held_out, np.flatnonzero(self.seen)
        if is_held.any():
            without = self.summary.copy()
            self._summarise(without, x[~is_held], task.y[~is_held], task.index)
            calibration.discriminants.follow(without)
            scores = in_chunks(self._scores, task.x[is_held])
            calibration.add_evidence(scores, task.y[is_held], known)
        examples = self.summary.counts.numpy().sum() + len(task.y)
        has_old_classes = len(known) > len(np.unique(task.y))
        calibration.choose(examples / self.inputs.width, has_old_classes)

    def _follow_summary(self) -> None:
        if self.calibration and self.summary.counts.numpy().any():
            self.calibration.discriminants.follow(self.summary)

    def _scores(self, x: tf.Tensor) -> tf.Tensor:
        assert self.calibration is not None
        return self.calibration.scores(x, self.wae.encode(x), super().logits(x))

    def logits(self, x: tf.Tensor) -> tf.Tensor:
        """Never predicts a class that has not come."""
        if self.calibration:
            logits = self.calibration.weighted(self._scores(x))
        else:
            logits = super().logits(x)
        return tf.where(self.seen > 0, logits, UNSEEN)

    def state(self, mid_task: bool = False) -> Arrays:
        """A checkpoint can be read only with the data of its task."""
        arrays = super().state(mid_task)
        return hiding.sealed(arrays, self._secret) if mid_task and self._secret else arrays

    def restore(self, arrays: Arrays) -> None:
        """Takes what `state` returned."""
        super().restore(hiding.unsealed(arrays, self._secret))
        self._follow_summary()

    def _mark_as_seen(self, classes: np.ndarray) -> None:
        self.seen.assign(np.isin(range(self.outputs), classes))

    def _smoothed(self, y: tf.Tensor) -> tf.Tensor:
        smoothing = self.config.plus.smoothing
        even = self.seen / tf.reduce_sum(self.seen)
        return (1 - smoothing) * tf.one_hot(y, self.outputs) + smoothing * even
