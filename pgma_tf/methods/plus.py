"""Our changes to PGMA's replay. They are not the paper's method; docs/plus.md explains them."""

import numpy as np
import tensorflow as tf

from pgma_tf.config import Config
from pgma_tf.methods.mixture import CodeMixture
from pgma_tf.methods.pgma import PGMA
from pgma_tf.storage import with_prefix
from pgma_tf.training.chunks import CHUNK, in_chunks, in_parallel
from pgma_tf.training.method import InputSpec, Losses, Rows, Step, TaskData
from pgma_tf.training.randomness import Noise, stream


class PGMAPlus(PGMA):
    """PGMA with three changes, each of which has a key in `config.plus`."""

    reads = (*PGMA.reads, "plus")

    def __init__(self, config: Config, inputs: InputSpec, outputs: int) -> None:
        """Adds what the changes keep between tasks."""
        super().__init__(config, inputs, outputs)
        self.mixture = CodeMixture(config.wae.latent_size)
        self.squared_error = tf.Variable(tf.zeros(inputs.width))  # The mean over finished tasks.
        self._past = tf.Variable(0.0)

    def variables(self) -> dict[str, tf.Variable]:
        """Adds the Gaussians and the reconstruction error."""
        kept = self.mixture.variables | {"squared_error": self.squared_error}
        return super().variables() | with_prefix("plus", kept)

    def begin_task(self, task: TaskData) -> Rows:
        """Draws the bank."""
        self._past.assign(self.mixture.groups / len(np.unique(task.y)))
        return super().begin_task(task)

    def end_task(self, task: TaskData) -> None:
        """Keeps Gaussians of each class's codes, and how far reconstructions miss."""
        plus, codes = self.config.plus, in_chunks(self.wae.encode, task.x)
        rng = stream(self.config.seed, "mixture", task.index)
        if plus.gaussians:
            by_class = [codes[task.y == label] for label in np.unique(task.y)]
            self.mixture.add(by_class, plus.gaussians, rng)

        def missed(i: int) -> np.ndarray:
            miss = task.x[i : i + CHUNK] - self.wae.decode(codes[i : i + CHUNK]).numpy()
            return np.square(miss).sum(axis=0)

        if plus.feature_noise:
            total = np.sum(in_parallel(missed, range(0, len(codes), CHUNK)), 0, np.float64)
            change = total / len(codes) - self.squared_error.numpy()
            self.squared_error.assign_add(change / (task.index + 1))

    def draw_codes(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Change 1: draws from the kept Gaussians, in place of N(0, I)."""
        if not self.config.plus.gaussians:
            return super().draw_codes(count, rng)
        return self.mixture.draw(count, self.config.plus.temperature, rng)

    def draw_samples(self, count: int, rng: np.random.Generator) -> Rows:
        """Change 2: gives replayed rows back the variance that the WAE loses."""
        z = tf.constant(self.draw_codes(count, rng))
        decoded = self.wae.decode(z)
        x = self.augmented(decoded, Noise(rng.integers(2**62), 0))
        if scale := self.config.plus.feature_noise:
            x += scale * rng.standard_normal(x.shape, np.float32) * tf.sqrt(self.squared_error)
        return self._targets(z, x) | {"decoded": decoded}

    def wae_constraints(self, encoded: tf.Tensor, decoded: tf.Tensor, old: Rows) -> Losses:
        """Eq. 9's target is the sample without that noise."""
        return super().wae_constraints(encoded, decoded, old | {"x": old["decoded"]})

    def past(self, step: Step) -> tf.Tensor:
        """Counts classes where they are known, so that tasks may differ in size."""
        return self._past.value() if self.config.plus.gaussians else super().past(step)

    def solver_loss(
        self, x: tf.Tensor, y: tf.Tensor, codes: tf.Tensor, old: Rows, step: Step
    ) -> tuple[tf.Tensor, Losses]:
        """Change 3: smooths the labels."""
        smoothing = self.config.plus.smoothing
        labels = (1 - smoothing) * tf.one_hot(y, self.outputs) + smoothing / self.outputs
        return super().solver_loss(x, labels, codes, old, step)
