"""Generative replay (Shin et al., 2017), with PGMA's WAE as the generator."""

import keras
import numpy as np
import tensorflow as tf

from pgma_tf.config import Config
from pgma_tf.methods import losses, replay
from pgma_tf.methods.replay import split_off_replayed, weighted_sum, with_replayed
from pgma_tf.methods.solver_method import SolverMethod
from pgma_tf.training import replicas
from pgma_tf.training.method import InputSpec, Losses, Rows, Step, TaskData


class GenerativeReplay(SolverMethod):
    """Treats the old generator's samples, labelled by the old solver, as training data.

    During task t the real examples have weight 1 / t and the replayed ones the rest.
    """

    reads = (
        *SolverMethod.reads,
        *("gr", "wae", "loss.reconstruction", "loss.first_reconstruction", "loss.mmd"),
        *("replay.bank_size", "replay.batch_size", "replay.with_replacement"),
    )

    def __init__(self, config: Config, inputs: InputSpec, outputs: int) -> None:
        """Adds the WAE and its optimizer."""
        super().__init__(config, inputs, outputs)
        self.wae = self.networks["wae"] = replay.build_wae(config, inputs, self.initializers("wae"))
        self.optimizers["wae"] = self.adam(config.wae, self.wae)

    def begin_task(self, task: TaskData) -> Rows:
        """Draws the bank."""
        return replay.draw_bank(self.config, task, self.draw_samples)

    def draw_samples(self, count: int, rng: np.random.Generator) -> Rows:
        """Returns samples and the old solver's labels, as rows of probabilities."""
        z = rng.standard_normal((count, self.config.wae.latent_size), np.float32)
        x = self.wae.decode(tf.constant(z))
        logits = self._compiled_logits(x)
        if self.config.gr.soft_labels:
            return {"x": x, "y": tf.nn.softmax(logits)}
        return {"x": x, "y": tf.one_hot(tf.argmax(logits, axis=1), self.outputs)}

    def step(self, x: tf.Tensor, y: tf.Tensor, bank: Rows, step: Step) -> Losses:
        """Updates the WAE and then the solver, on the mixture of real and replayed examples."""
        old = replay.draw_batch(self.config, bank, step)
        wae_terms, _ = self.update_generator(x, old, step)
        with tf.GradientTape() as tape:
            total, solver_terms = self.solver_loss(x, y, old, step)
        return wae_terms | solver_terms | self.update_solver(tape, total, step)

    def update_generator(self, x: tf.Tensor, old: Rows, step: Step) -> tuple[Losses, tf.Tensor]:
        """Takes a step on L_wae, and returns its terms and the codes."""
        with tf.GradientTape() as tape:
            codes = self.encode(with_replayed(x, old, "x"), step, training=True)
            real, replayed = split_off_replayed(self.wae.decode(codes, training=True), x.shape[0])
            error, share = losses.distance(real, x), _real_share(step)
            if old:
                error = share * error + (1 - share) * losses.distance(replayed, old["x"])
            terms = {"reconstruction": error, **self.match_prior(x, codes, step)[1]}
            weights = dict.fromkeys(terms, 1.0) | replay.wae_weights(self.config, old)
            total = weighted_sum(terms, weights)
        self.optimizers["wae"].minimize(tape, total, step.progress)
        return terms, codes

    def encode(self, x: tf.Tensor, step: Step, training: bool = False) -> tf.Tensor:
        """Encodes, within a step."""
        return self.wae.encode(x, training=training)

    def match_prior(self, x: tf.Tensor, codes: tf.Tensor, step: Step) -> tuple[tf.Tensor, Losses]:
        """Returns the codes of the real examples `x` and of the replayed ones, and their MMD."""
        batch, n, share = replicas.whole(codes), x.shape[0] * replicas.count(), _real_share(step)
        weights = None
        if m := batch.shape[0] - n:
            weights = tf.concat([tf.fill([n], share / n), tf.fill([m], (1 - share) / m)], 0)
        return codes, {"mmd": losses.mmd(batch, step.noise.normal((n, batch.shape[1])), weights)}

    def solver_loss(
        self, x: tf.Tensor, y: tf.Tensor, old: Rows, step: Step
    ) -> tuple[tf.Tensor, Losses]:
        """Returns the cross entropy on the mixture, and its terms."""
        n, share = x.shape[0], _real_share(step)
        logits = self.training_logits(with_replayed(x, old, "x"), step)
        terms = {"cross_entropy": losses.cross_entropy(logits[:n], y)}
        if old:
            terms["labels"] = losses.cross_entropy(logits[n:], old["y"])
        return weighted_sum(terms, {"cross_entropy": share, "labels": 1 - share}), terms

    def replay_generator(self) -> keras.Model:
        """Returns the WAE."""
        return self.wae


def _real_share(step: Step) -> tf.Tensor:
    return 1 / (step.finished_tasks + 1)
