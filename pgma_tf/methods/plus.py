"""Our changes to PGMA's replay. They are not the paper's method; docs/plus.md explains them."""

import numpy as np
import tensorflow as tf

from pgma_tf.config import Config
from pgma_tf.methods import losses
from pgma_tf.methods.base import CHUNK, InputSpec, Losses, Rows, Step, TaskData, in_chunks
from pgma_tf.methods.mixture import CodeMixture
from pgma_tf.methods.pgma import PGMA
from pgma_tf.storage import with_prefix
from pgma_tf.training.randomness import Noise, stream


class PGMAPlus(PGMA):
    """PGMA with the changes that `config.plus` turns on."""

    def __init__(self, config: Config, inputs: InputSpec, outputs: int) -> None:
        """Adds what the changes keep between tasks."""
        super().__init__(config, inputs, outputs)
        self.mixture = CodeMixture(config.wae.latent_size)
        # The reconstruction error's second moments, as a mean over finished tasks.
        self.error = tf.Variable(tf.zeros((inputs.width,) * (1 + config.plus.correlated_noise)))
        self._past = tf.Variable(0.0)

    def variables(self) -> dict[str, tf.Variable]:
        """Adds the Gaussians and the reconstruction error."""
        kept = self.mixture.variables | {"error": self.error}
        return super().variables() | with_prefix("plus", kept)

    def begin_task(self, task: TaskData) -> Rows:
        """Draws the bank."""
        self._past.assign(self.mixture.groups / len(np.unique(task.y)))
        if self.config.plus.correlated_noise:
            values, vectors = np.linalg.eigh(self.error.numpy())
            self._error_factor = (vectors * np.sqrt(values.clip(0))).T
        return super().begin_task(task)

    def end_task(self, task: TaskData) -> None:
        """Keeps Gaussians of each class's codes, and how far reconstructions miss."""
        plus, codes = self.config.plus, in_chunks(self.wae.encode, task.x)
        rng = stream(self.config.seed, "mixture", task.index)
        for label in np.unique(task.y) if plus.gaussians else ():
            self.mixture.add(codes[task.y == label], label, plus.gaussians, rng)
        if plus.feature_noise:
            total = np.zeros(self.error.shape)
            for i in range(0, len(codes), CHUNK):
                miss = task.x[i : i + CHUNK] - self.wae.decode(codes[i : i + CHUNK]).numpy()
                total += miss.T @ miss if plus.correlated_noise else np.square(miss).sum(axis=0)
            self.error.assign_add((total / len(codes) - self.error.numpy()) / (task.index + 1))

    def draw_rows(self, count: int, rng: np.random.Generator) -> Rows:
        """Changes 1 and 4: decodes the kept Gaussians, and adds the variance that the WAE loses."""
        plus, known = self.config.plus, {}
        if plus.gaussians:
            z, known["y"] = self.mixture.draw(count, plus.temperature, rng)
        else:
            z = self.draw_codes(count, rng)
        known["decoded"] = self.wae.decode(z)
        x = self.augmented(known["decoded"], Noise(rng.integers(2**62), 0))
        if plus.feature_noise:
            noise = plus.feature_noise * rng.standard_normal(x.shape, np.float32)
            if plus.correlated_noise:
                x += tf.matmul(noise, self._error_factor)
            else:
                x += noise * tf.sqrt(self.error)
        return self.old_outputs(tf.constant(z), x) | known

    def past(self, step: Step) -> tf.Tensor:
        """Counts classes where they are known, so that tasks may differ in size."""
        return self._past.value() if self.config.plus.gaussians else super().past(step)

    def codes_to_decode(self, codes: tf.Tensor, step: Step) -> tf.Tensor:
        """Change 2: noise on the codes, so that the decoder is smooth between them."""
        scale = self.config.plus.code_noise
        return codes + scale * step.noise.normal(codes.shape) if scale else codes

    def solver_loss(
        self, x: tf.Tensor, y: tf.Tensor, codes: tf.Tensor, old: Rows, step: Step
    ) -> tuple[tf.Tensor, Losses]:
        """Changes 3 and 5: reconstructs some real rows, and smooths the labels."""
        plus = self.config.plus
        if count := round(plus.reconstructed * x.shape[0]):  # Batches are in random order.
            blurred = tf.stop_gradient(self.wae.decode(codes[:count]))
            if plus.feature_noise:
                miss = x[:count] - blurred
                if plus.correlated_noise:
                    noise = tf.matmul(step.noise.normal((count, count)), miss) / count**0.5
                else:
                    noise = tf.sqrt(tf.reduce_mean(miss**2, 0)) * step.noise.normal(miss.shape)
                blurred += plus.feature_noise * noise
            x = tf.concat([blurred, x[count:]], axis=0)
        return super().solver_loss(x, self._smoothed(y), codes, old, step)

    def solver_constraints(
        self, hidden: list[tf.Tensor], logits: tf.Tensor, old: Rows, real_rows: int
    ) -> Losses:
        """A replayed row's label is the class of the Gaussian that it came from."""
        terms = super().solver_constraints(hidden, logits, old, real_rows)
        if "labels" in terms and "y" in old:
            terms["labels"] = losses.cross_entropy(logits, self._smoothed(old["y"]))
        return terms

    def _smoothed(self, y: tf.Tensor) -> tf.Tensor:
        smoothing = self.config.plus.smoothing
        return (1 - smoothing) * tf.one_hot(y, self.outputs) + smoothing / self.outputs
