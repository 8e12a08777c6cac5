"""Generative replay (Shin et al., 2017), with PGMA's WAE as the generator."""

import tensorflow as tf

from pgma_tf.config.schema import section
from pgma_tf.methods import losses
from pgma_tf.methods.replay import ReplayMethod, parted, weighted_sum, with_replayed
from pgma_tf.training import replicas
from pgma_tf.training.method import Losses, Rows, Step


class GenerativeReplay(ReplayMethod):
    """Treats the old generator's samples, labelled by the old solver, as training data.

    During task t the real rows have weight 1 / t and the replayed ones the rest.
    """

    settings = section("gr", "wae", "replay")

    def replay(self, z: tf.Tensor) -> Rows:
        """Returns samples and the old solver's labels, as rows of probabilities."""
        x = self.wae.decode(z)
        logits = self._compiled_logits(x)
        if self.config.gr.soft_labels:
            return {"x": x, "y": tf.nn.softmax(logits)}
        return {"x": x, "y": tf.one_hot(tf.argmax(logits, axis=1), self.outputs)}

    def wae_loss(self, x: tf.Tensor, old: Rows, step: Step) -> tuple[tf.Tensor, Losses, tf.Tensor]:
        """L_wae on the weighted mixture of real and replayed rows."""
        share = _real_share(step)
        codes = self.encode_noisily(with_replayed(x, old, "x"), step, training=True)
        real, replayed = parted(self.wae.decode(codes, training=True), x.shape[0])
        error, row_weights = losses.distance(real, x), None
        n, m = (rows.shape[0] * replicas.count() for rows in (real, replayed))
        if old:
            error = share * error + (1 - share) * losses.distance(replayed, old["x"])
            row_weights = tf.concat([tf.fill([n], share / n), tf.fill([m], (1 - share) / m)], 0)
        prior = self.draw_prior((n, codes.shape[1]), step)
        mmd = losses.mmd(replicas.whole(codes), prior, row_weights)
        terms = {"reconstruction": error, "mmd": mmd}
        return weighted_sum(terms, self.wae_weights(is_first_task=not old)), terms, codes

    def solver_loss(
        self, x: tf.Tensor, y: tf.Tensor, codes: tf.Tensor, old: Rows, step: Step
    ) -> tuple[tf.Tensor, Losses]:
        """Cross entropy on the same mixture."""
        n, share = x.shape[0], _real_share(step)
        dropout = step.noise.dropout(self.config.solver.keep)
        logits = self.solver(with_replayed(x, old, "x"), dropout=dropout)[-1]
        terms = {"cross_entropy": losses.cross_entropy(logits[:n], y)}
        if old:
            terms["labels"] = losses.cross_entropy(logits[n:], old["y"])
        return weighted_sum(terms, {"cross_entropy": share, "labels": 1 - share}), terms


def _real_share(step: Step) -> tf.Tensor:
    return 1 / (step.finished_tasks + 1)
