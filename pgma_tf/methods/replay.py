"""What PGMA and generative replay share: the WAE, and the bank of samples that it replays."""

import abc
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from pgma_tf.config import Config
from pgma_tf.errors import UserError
from pgma_tf.methods import losses
from pgma_tf.methods.adam import SolverMethod, weights_of
from pgma_tf.models.common import Initializers, count_parameters, named_variables, trained_variables
from pgma_tf.models.wae import WAE, conv_products, conv_wae, dense_wae
from pgma_tf.storage import with_prefix
from pgma_tf.training import replicas
from pgma_tf.training.adam import Adam
from pgma_tf.training.chunks import CHUNK, in_parallel
from pgma_tf.training.method import InputSpec, Losses, Rows, Step, TaskData, task_lengths
from pgma_tf.training.randomness import BATCHES, Noise, stream

_PRETRAIN_BATCH = 1000
_PRETRAIN_GOAL = 0.1
_FOR_WINOGRAD = ("conv", 4, "float32")  # It magnifies rounding errors, which bfloat16 cannot bear.


class ReplayMethod(SolverMethod):
    """A solver and a WAE, trained in turn on real examples and on the old WAE's samples."""

    def __init__(self, config: Config, inputs: InputSpec, outputs: int) -> None:
        """Builds the solver, the WAE and an optimizer for each."""
        super().__init__(config, inputs, outputs)
        self.wae = _build_wae(config, inputs)
        self.optimizers["wae"] = self.adam(trained_variables(self.wae), config.wae)
        self._share_adam_count()

    @classmethod
    def has_small_products(cls, config: Config) -> bool:
        """Dense networks have them, since the WAE and the solver hardly wait for each other."""
        return config.wae.kind == "dense"

    @classmethod
    def step_size(cls, config: Config, inputs: InputSpec, outputs: int) -> tuple[int, float]:
        """Adds a dense WAE, and the replayed rows of every task but the first."""
        weights, rows = super().step_size(config, inputs, outputs)
        replayed = config.replay.batch_size * (1 - 1 / config.data.num_tasks)
        return weights + _dense_weights(config, inputs), rows + replayed

    @classmethod
    def operations(cls, config: Config, inputs: InputSpec, outputs: int, examples: int) -> float:
        """Counts each update of the WAE, and a convolution's weights at each position."""
        wae, dense = config.wae, _dense_weights(config, inputs)
        of_wae = dense
        if wae.kind == "conv" and _can_convolve(config, inputs):
            of_wae = conv_products(_image(inputs), wae.hidden, wae.kernel_size, wae.latent_size)
        of_solver = cls.step_size(config, inputs, outputs)[0] - dense
        steps = task_lengths(config, examples)
        rows = sum(steps) * config.train.batch_size + sum(steps[1:]) * config.replay.batch_size
        return 6 * (wae.updates * of_wae + of_solver) * rows

    def _share_adam_count(self) -> None:
        """The authors' code has one optimizer, which counts the WAE's and the solver's updates."""
        if self.config.train.shared_adam_count:
            self.optimizers["solver"].count_with(self.optimizers["wae"])

    def variables(self) -> dict[str, tf.Variable]:
        """Adds the WAE's weights."""
        return super().variables() | with_prefix("wae", named_variables(self.wae))

    def parameter_counts(self) -> dict[str, int]:
        """Adds the WAE."""
        return super().parameter_counts() | {"wae": count_parameters(self.wae)}

    def begin_task(self, task: TaskData) -> Rows:
        """Draws the bank: samples of the old model, and what that model made of them.

        The bank stands in for a frozen copy of the old model. It lasts for one task.
        """
        if task.index == 0:
            self._pretrain_encoder(task)
            return {}
        size = self.config.replay.bank_size
        counts = [min(CHUNK, size - start) for start in range(0, size, CHUNK)]
        rngs = stream(self.config.seed, "bank", task.index).spawn(len(counts))
        chunks = in_parallel(lambda k: self.draw_rows(counts[k], rngs[k]), range(len(counts)))
        return {name: tf.concat([chunk[name] for chunk in chunks], axis=0) for name in chunks[0]}

    def draw_rows(self, count: int, rng: np.random.Generator) -> Rows:
        """Returns some rows of the bank."""
        return self.replay(tf.constant(self.draw_codes(count, rng)))

    def draw_codes(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Returns z^sample of Eq. 7: draws from N(0, I)."""
        return rng.standard_normal((count, self.config.wae.latent_size), np.float32)

    @abc.abstractmethod
    def replay(self, z: tf.Tensor) -> Rows:
        """Returns the bank's rows for some codes, with the samples under "x"."""

    def step(self, x: tf.Tensor, y: tf.Tensor, bank: Rows, step: Step) -> Losses:
        """Algorithm 1's inner loop: updates the WAE, then the solver, on one batch."""
        old = self._replayed_batch(bank, step) if bank else {}
        for _ in range(self.config.wae.updates):
            with tf.GradientTape() as tape:
                total, wae_terms, codes = self.wae_loss(x, old, step)
            self.optimizers["wae"].minimize(tape, total, step.progress)
        codes = self.solver_codes(x, codes, old, step)
        with tf.GradientTape() as tape:
            total, solver_terms = self.solver_loss(x, y, codes, old, step)
        self.optimizers["solver"].minimize(tape, total, step.progress)
        return wae_terms | solver_terms

    def _replayed_batch(self, bank: Rows, step: Step) -> Rows:
        count, size = self.config.replay.batch_size, tf.shape(bank["x"])[0]
        if self.config.replay.with_replacement:
            rows = step.noise.integers((count,), size)
        else:
            rows = step.noise.distinct_integers(count, size)
        return {name: tf.gather(column, replicas.own(rows)) for name, column in bank.items()}

    def solver_codes(self, x: tf.Tensor, codes: tf.Tensor, old: Rows, step: Step) -> tf.Tensor:
        """Returns the codes for the solver's update, given those from before the WAE's."""
        return codes

    @abc.abstractmethod
    def wae_loss(self, x: tf.Tensor, old: Rows, step: Step) -> tuple[tf.Tensor, Losses, tf.Tensor]:
        """Returns the loss, its terms, and the codes of the real and then the replayed rows."""

    @abc.abstractmethod
    def solver_loss(
        self, x: tf.Tensor, y: tf.Tensor, codes: tf.Tensor, old: Rows, step: Step
    ) -> tuple[tf.Tensor, Losses]:
        """Returns the loss and its terms."""

    def encode_noisily(self, x: tf.Tensor, step: Step, training: bool = False) -> tf.Tensor:
        """Encodes with the configured noise on the input. `training` is that of batch norm."""
        if scale := self.config.wae.input_noise:
            x += scale * step.noise.for_rows(step.noise.truncated_normal, x.shape)
        return self.wae.encode(x, training)

    def draw_prior(self, shape: Sequence[int], step: Step) -> tf.Tensor:
        """Returns the MMD's draw from N(0, I): one for each WAE update, or one for the step."""
        return (step.noise.repeated() if self.config.wae.shared_prior else step.noise).normal(shape)

    def wae_weights(self, is_first_task: bool) -> dict[str, float]:
        """Returns the weights of the two terms of L_wae."""
        loss = self.config.loss
        differs = is_first_task and loss.first_reconstruction is not None
        reconstruction = loss.first_reconstruction if differs else loss.reconstruction
        return {"reconstruction": reconstruction, "mmd": loss.mmd}

    def _pretrain_encoder(self, task: TaskData) -> None:
        """Moves the codes' mean and covariance towards the prior's, as the authors' code does."""
        wae, train = self.config.wae, self.config.train
        if not wae.pretrain_steps:
            return
        as_released = wae.pretrain_target == "sample"
        trained = trained_variables(self.wae.encoder)
        clip_norm = None if as_released else wae.clip_norm
        with self.strategy.scope():
            optimizer = Adam(trained, wae.learning_rate, 1.0, train.adam_beta1, clip_norm)

        def on_replica(x: tf.Tensor, noise: Noise) -> tf.Tensor:
            prior = None
            if as_released:
                x += wae.input_noise * noise.truncated_normal(x.shape)
                prior = noise.normal((x.shape[0], wae.latent_size))
            with tf.GradientTape() as tape:
                loss = losses.moment_mismatch(self.wae.encode(x, training=True), prior)
            optimizer.minimize(tape, loss, tf.constant(0.0))
            return loss

        @tf.function(autograph=False)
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


def with_replayed(real: tf.Tensor, old: Rows, name: str) -> tf.Tensor:
    """Puts a column of replayed rows under the real ones, so that one pass serves both."""
    return tf.concat([real, old[name]], axis=0) if old else real


def parted(rows: tf.Tensor, real: int) -> list[tf.Tensor]:
    """Undoes `with_replayed`. Slices would do, but their gradients cost far more."""
    return tf.split(rows, [real, rows.shape[0] - real])


def weighted_sum(terms: Losses, weights: dict[str, float | tf.Tensor]) -> tf.Tensor:
    """Returns the loss that is minimised."""
    return tf.add_n([weights[name] * term for name, term in terms.items()])


def _build_wae(config: Config, inputs: InputSpec) -> WAE:
    wae = config.wae
    init = Initializers(stream(config.seed, "wae"), wae.init_scale)
    if wae.winograd and (wae.kind, wae.kernel_size, config.train.precision) != _FOR_WINOGRAD:
        raise UserError(
            "config.wae.winograd needs config.wae.kind=conv, config.wae.kernel_size=4 and "
            "config.train.precision=float32. Set it to False."
        )
    if wae.kind == "dense":
        if wae.batch_norm:
            raise UserError("config.wae.batch_norm needs config.wae.kind=conv. Set it to False.")
        return dense_wae((inputs.width, *wae.hidden, wae.latent_size), inputs.is_pixels, init)
    if not _can_convolve(config, inputs):
        raise UserError(
            "config.wae.kind=conv needs images as pixels and at least one layer in "
            "config.wae.hidden. Use config.wae.kind=dense for features."
        )
    image = _image(inputs)
    model = conv_wae(image, wae.hidden, wae.kernel_size, wae.latent_size, init, wae.batch_norm)
    model.encoder.trains_with_winograd = model.decoder.trains_with_winograd = wae.winograd
    return model


def _can_convolve(config: Config, inputs: InputSpec) -> bool:
    return inputs.is_pixels and len(inputs.shape) in (2, 3) and bool(config.wae.hidden)


def _image(inputs: InputSpec) -> tuple[int, ...]:
    return (*inputs.shape, 1)[:3]


def _dense_weights(config: Config, inputs: InputSpec) -> int:
    return 2 * weights_of(inputs.width, *config.wae.hidden, config.wae.latent_size)
