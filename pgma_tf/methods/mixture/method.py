"""`mixture` as a method. It takes no gradient step."""

import numpy as np
import tensorflow as tf

from pgma_tf import console
from pgma_tf.config import Config
from pgma_tf.data import few_rows
from pgma_tf.errors import UserError
from pgma_tf.methods.baselines.closed_form import ClosedForm
from pgma_tf.methods.mixture.model import MixtureModel
from pgma_tf.methods.mixture.pool import Pool
from pgma_tf.methods.mixture.statistics import WeightedRows
from pgma_tf.storage import Arrays, under_prefix, with_prefix
from pgma_tf.training.method import UNSEEN, InputSpec, Method, Rows, TaskData
from pgma_tf.training.randomness import stream


class Mixture(ClosedForm):
    """Describes each class by a few clusters, and keeps nothing that rests on a few rows."""

    reads = ("mixture",)
    takes_wide_features = True
    takes_far_values = True
    grows_ahead = 0.5

    def __init__(self, config: Config, inputs: InputSpec, outputs: int) -> None:
        """Starts with no class."""
        super().__init__(config, inputs, outputs)
        pool = Pool(np.zeros((0, inputs.width), np.float32), np.zeros(inputs.width, np.float32), 0)
        self.model = MixtureModel.of_no_class(config.mixture, pool)

    @classmethod
    def check(cls, config: Config) -> None:
        """Refuses a single fold."""
        super().check(config)
        if config.mixture.folds < 2:
            raise UserError("config.mixture.folds must be at least 2: one fold is held out.")

    def end_task(self, task: TaskData) -> None:
        """Adds the task to the clusters, and to the evidence for the model's choices."""
        rows = WeightedRows.of(task.x, task.y, self.inputs.categories)
        if task.index == 0:
            few_rows.require_enough(rows.contents, "choose another config.method")
        rng = stream(self.config.seed, "mixture", task.index)
        self._adopt(self.model.including(rows, rng))
        counts = np.unique(rows.y, return_counts=True)[1]
        if counts.min() < few_rows.FEWEST and np.isfinite(self.model.statistics.usual).any():
            console.say(
                f"A class has under {few_rows.FEWEST} different rows here. What they hold in "
                "columns that seldom vary is left out, since the model would give it back."
            )

    def logits(self, x: tf.Tensor) -> tf.Tensor:
        """Returns the logarithm of each class's weighted sum of tempered densities."""
        labels, outputs = self.model.density.labels, np.arange(self.outputs)
        columns = np.searchsorted(labels, outputs).clip(max=len(labels) - 1)
        logits = tf.gather(self.model.logits(x), columns, axis=1)
        return tf.where(np.isin(outputs, labels), logits, UNSEEN)

    def draw_samples(self, count: int, rng: np.random.Generator) -> Rows:
        """Returns draws from the clusters, with their classes."""
        density = self.model.density
        shares = np.exp(density.log_weights, dtype=np.float64)
        labels = rng.choice(density.labels, count, p=shares / shares.sum())
        return {"x": tf.constant(density.draw(labels, rng)), "y": tf.constant(labels, tf.int32)}

    def parameter_counts(self) -> dict[str, int]:
        """Counts the statistics."""
        return {"mixture": sum(array.size for array in self.model.statistics.arrays().values())}

    def state(self, mid_task: bool = False) -> Arrays:
        """Returns the model. It has no variables, since every task gives a new one."""
        return with_prefix("mixture", self.model.arrays())

    def restore(self, arrays: Arrays) -> None:
        """Takes what `state` returned."""
        self._adopt(MixtureModel.from_arrays(self.config.mixture, under_prefix("mixture", arrays)))

    def inherit(self, old: Method, has_spare: bool) -> None:
        """Nothing that it keeps has an axis over the outputs."""
        self.restore(old.state())

    def _adopt(self, model: MixtureModel) -> None:
        """A compiled prediction holds the old model's arrays, so it must be compiled again."""
        self.model = model
        vars(self).pop("_compiled_logits", None)
