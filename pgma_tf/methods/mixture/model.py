"""A mixture: its statistics, and the four choices that held-out rows make for it."""

import dataclasses
import functools

import numpy as np
import tensorflow as tf

from pgma_tf.config import Config
from pgma_tf.methods.mixture.density import Density
from pgma_tf.methods.mixture.pool import Pool
from pgma_tf.methods.mixture.statistics import Statistics, WeightedRows
from pgma_tf.storage import Arrays

_STEP = 2**0.5  # Between one scale and the next.
_PAIRS = 2**15  # Of a cluster and a held-out row, in one pass. It bounds the memory.


@dataclasses.dataclass(frozen=True)
class MixtureModel:
    """A task gives a new model, and leaves this one as it is.

    The choices are the pool's shrinkage, the share of a cluster's own covariance, and the scale
    that tempers the clusters. Tempering can leave the classes too unsure, so a last one sharpens
    their logits. `evidence` has an axis for each, and holds the cross entropy of all held-out rows.
    """

    settings: Config  # The section `mixture`.
    statistics: Statistics
    evidence: np.ndarray

    @classmethod
    def of_no_class(cls, settings: Config, pool: Pool) -> "MixtureModel":
        """Returns a model that slightly prefers the middle of each list, and no sharpening."""
        counts = len(settings.shrinkages), len(settings.own_shares), 2 * settings.scale_steps + 1
        steps = np.meshgrid(*(np.arange(n) - n // 2 for n in counts), indexing="ij")
        distances = np.abs(steps).sum(axis=0)[..., None] + np.arange(settings.sharpen_steps + 1)
        evidence = settings.preference * distances
        return cls(settings, Statistics.of_no_class(pool), evidence)

    def including(self, task: WeightedRows, rng: np.random.Generator) -> "MixtureModel":
        """Returns the model with one more task."""
        settings, evidence = self.settings, self.evidence
        for is_held in _folds(task, settings, rng):
            without = self.statistics.including(task.select(~is_held), settings, rng, is_kept=False)
            evidence = evidence + self._losses(without, task.select(is_held))
        return MixtureModel(settings, self.statistics.including(task, settings, rng), evidence)

    def _losses(self, statistics: Statistics, held: WeightedRows) -> np.ndarray:
        """Scores rows against all classes so far, under every combination of the choices."""
        losses = np.zeros(self.evidence.shape)
        copies = held.copies / held.copies.mean()
        rows = np.flatnonzero(np.isin(held.y, statistics.column("label")))
        if not len(rows):
            return losses
        size = max(_PAIRS // len(statistics.clusters), 1)
        chunks = np.split(rows, range(size, len(rows), size))
        for number, shrinkage in enumerate(self.settings.shrinkages):
            density = Density(statistics, shrinkage, self.settings.own_shares, self.settings)
            for chunk in chunks:
                # The axes are the class, the own share, the scale and the row.
                logits = density.logits(held.x[chunk], self._scales(density)).numpy()
                gaps = logits - logits.max(axis=0)
                classes = np.searchsorted(density.labels, held.y[chunk])
                right = gaps[classes, :, :, range(len(chunk))]
                of_right = np.tensordot(copies[chunk], right, 1)
                for step in range(self.settings.sharpen_steps + 1):
                    factor = _STEP**step
                    totals = np.log(np.exp(factor * gaps).sum(axis=0)) @ copies[chunk]
                    losses[number, ..., step] += totals - factor * of_right
        return losses

    def _scales(self, density: Density) -> np.ndarray:
        """Log densities differ more in more dimensions, so those get smaller scales."""
        steps = np.arange(-self.settings.scale_steps, self.settings.scale_steps + 1)
        middle = min(self.settings.scaled_width / density.dimensions, 1)
        return (middle * _STEP**steps).astype(np.float32)

    @property
    def _best(self) -> tuple[np.intp, ...]:
        """The shrinkage and the own share. Sharpening comes last, so it changes no prediction."""
        unsharpened = self.evidence[..., 0].min(axis=2)
        return np.unravel_index(unsharpened.argmin(), unsharpened.shape)

    @functools.cached_property
    def density(self) -> Density:
        """The clusters' densities, under the shrinkage and own share with the lowest loss."""
        settings, (first, second) = self.settings, self._best
        shrinkage, own_share = settings.shrinkages[first], settings.own_shares[second]
        with tf.init_scope():  # An export may be the first to ask, while it is being traced.
            return Density(self.statistics, shrinkage, [own_share], settings)

    def logits(self, x: tf.Tensor) -> tf.Tensor:
        """Returns a column for each of `density.labels`, under the best scale and sharpening."""
        losses = self.evidence[self._best]
        place = _lowest_place(losses[:, 0])
        scale = float(self._scales(self.density)[0] * _STEP**place)
        at_that_scale = [np.interp(place, range(len(each)), each) for each in losses.T]
        sharpening = _STEP ** _lowest_place(np.array(at_that_scale))
        logits = self.density.logits(x, np.array([scale]))
        return sharpening * tf.transpose(logits[:, 0, 0])

    def arrays(self) -> Arrays:
        """Returns what a saved model holds."""
        return self.statistics.arrays() | {"evidence": self.evidence}

    @classmethod
    def from_arrays(cls, settings: Config, arrays: Arrays) -> "MixtureModel":
        """Undoes `arrays`."""
        return cls(settings, Statistics.from_arrays(arrays), arrays["evidence"])


def _lowest_place(losses: np.ndarray) -> float:
    """Returns where some losses are lowest. A parabola finds that between their steps."""
    step = int(losses.argmin())
    if not 0 < step < len(losses) - 1:
        return step
    before, best, after = losses[step - 1 : step + 2]
    return step + float((before - after) / (2 * (before - 2 * best + after)))


def _folds(task: WeightedRows, settings: Config, rng: np.random.Generator) -> list[np.ndarray]:
    """Returns masks of the rows to hold out in turn, with about the same share of each class."""
    rows = len(task.y)
    shuffled = rng.permutation(rows)
    by_class = shuffled[np.argsort(task.y[shuffled], kind="stable")]
    wanted = max(settings.held_out, settings.held_out_values // task.x.shape[1])
    parts = max(settings.folds, rows // wanted)
    part_of = np.argsort(by_class) % parts
    # A row that has several labels goes with all of them, or it would count against itself.
    part_of = part_of[np.searchsorted(task.contents, task.contents)]
    masks = [part_of == part for part in range(parts)[: max(wanted * parts // rows, 1)]]
    return [is_held for is_held in masks if is_held.any() and not is_held.all()]
