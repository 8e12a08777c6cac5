"""What the authors' code does beyond Algorithm 1, for the presets that follow that code.

Each quirk has a config key, and wraps one method of PGMA or of generative replay. `with_quirks`
puts them over a class only if the config turns one on. docs/fidelity.md lists them.
"""

import dataclasses
from typing import Any

import tensorflow as tf

from pgma_tf.config import Config, plugins
from pgma_tf.methods import losses
from pgma_tf.methods.baselines.gr import GenerativeReplay
from pgma_tf.methods.pgma import PGMA
from pgma_tf.methods.replay import with_replayed
from pgma_tf.models.common import trained_variables
from pgma_tf.training.adam import Adam
from pgma_tf.training.chunks import traced
from pgma_tf.training.method import InputSpec, Losses, Method, Rows, Step, TaskData
from pgma_tf.training.randomness import BATCHES, Noise, stream

_WHEN_OFF = {
    "train.shared_adam_count": False,
    "wae.pretrain_steps": 0,
    "wae.updates": 1,
    "wae.input_noise": 0,
    "wae.shared_prior": False,
    "replay.codes": "encoded",
}
_PRETRAIN_BATCH = 1000
_PRETRAIN_GOAL = 0.1

_Wrapped: Any = Method  # In its place comes the method's class.


def with_quirks(config: Config) -> type[Method]:
    """Returns the class that runs a config: its method's, under the quirks that it turns on."""
    method = plugins.class_for("method", config.method)
    is_plain = all(config[key] == value for key, value in _WHEN_OFF.items())
    if is_plain or not issubclass(method, PGMA | GenerativeReplay):
        return method

    class WithQuirks(_Quirks, method):  # type: ignore[misc, valid-type]
        """The method, which may be a user's subclass, under the quirks."""

    return WithQuirks


class _Quirks(_Wrapped):
    """How that code trains its WAE, and which codes its hypernetwork gets for replayed samples."""

    def __init__(self, config: Config, inputs: InputSpec, outputs: int) -> None:
        """It has one optimizer, which counts the WAE's and the solver's updates together."""
        super().__init__(config, inputs, outputs)
        if config.train.shared_adam_count:
            self.optimizers["solver"].state["updates"] = self.optimizers["wae"].state["updates"]

    def begin_task(self, task: TaskData) -> Rows:
        """Before the first task, it pre-trains the encoder."""
        if task.index == 0 and self.config.wae.pretrain_steps:
            self._pretrain_encoder(task)
        return super().begin_task(task)

    def update_generator(self, x: tf.Tensor, old: Rows, step: Step) -> tuple[Losses, tf.Tensor]:
        """It updates the WAE several times on each batch."""
        for _ in range(self.config.wae.updates):
            terms, codes = super().update_generator(x, old, step)
        return terms, codes

    def encode(self, x: tf.Tensor, step: Step, training: bool = False) -> tf.Tensor:
        """It adds noise to the encoder's input."""
        if scale := self.config.wae.input_noise:
            x += scale * step.noise.for_rows(step.noise.truncated_normal, x.shape)
        return super().encode(x, step, training)

    def match_prior(self, x: tf.Tensor, codes: tf.Tensor, step: Step) -> tuple[tf.Tensor, Losses]:
        """A step's updates share one draw from the prior."""
        if self.config.wae.shared_prior:
            step = dataclasses.replace(step, noise=step.noise.repeated())
        return super().match_prior(x, codes, step)

    def targets(self, z: tf.Tensor, x: tf.Tensor) -> Rows:
        """The old model gets z itself, and not the sample's code."""
        if self.config.replay.codes != "released":
            return super().targets(z, x)
        layers = self.solver(x, generated=self.hypernetwork(z))
        return super().targets(z, x) | self.constrained(layers)

    def solver_codes(self, x: tf.Tensor, codes: tf.Tensor, old: Rows, step: Step) -> tf.Tensor:
        """The new model gets the old encoder's code, and not the present one."""
        if self.config.replay.codes != "released":
            return super().solver_codes(x, codes, old, step)
        nothing_replayed: Rows = {}
        present = super().solver_codes(x, codes, nothing_replayed, step)
        return with_replayed(present[: x.shape[0]], old, "codes")

    def _pretrain_encoder(self, task: TaskData) -> None:
        """Moves the codes' mean and covariance towards those of a sample of the prior."""
        wae, train = self.config.wae, self.config.train
        with self.strategy.scope():  # The decoder gets no gradient, and so stays as it is.
            optimizer = Adam(trained_variables(self.wae), wae.learning_rate, 1.0, train.adam_beta1)

        def on_replica(x: tf.Tensor, noise: Noise) -> tf.Tensor:
            x += wae.input_noise * noise.truncated_normal(x.shape)
            prior = noise.normal((x.shape[0], wae.latent_size))
            with tf.GradientTape() as tape:
                loss = losses.moment_mismatch(self.wae.encode(x, training=True), prior)
            optimizer.minimize(tape, loss, tf.constant(0.0))
            return loss

        @traced
        def update(x: tf.Tensor, number: tf.Tensor) -> tf.Tensor:
            """Each replica takes the whole batch, and all stop at the same step."""
            each = self.strategy.run(lambda: on_replica(x, Noise(key, number)))
            return self.strategy.reduce("MEAN", each, axis=None)

        rng = stream(self.config.seed, "pretraining")
        batches = BATCHES[train.batches](rng, len(task.x), wae.pretrain_steps, _PRETRAIN_BATCH)
        key = rng.integers(2**62)
        for number, rows in enumerate(batches):
            if update(task.x[rows], tf.constant(number)) < _PRETRAIN_GOAL:
                break
