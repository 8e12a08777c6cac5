"""Ridge regression on frozen random units: the paper's Eq. 5 with no sampling. It is not PGMA.

If a layer's inputs h are frozen, the squared change of its outputs on all old data depends on that
data only through G, the sum of h h'. So this method keeps G and B, the sum of h y' with y one-hot,
adds each task to them, and solves (G + r I) W = B. The result is that of learning everything at
once. The idea is that of ACIL (Zhuang et al., 2022), RanPAC (McDonnell et al., 2023) and KLDA
(Momeni et al., 2025).
"""

import math
import zlib

import numpy as np
import psutil
import tensorflow as tf

from pgma_tf import console
from pgma_tf.config import Config, Setting, rules
from pgma_tf.data.dataset import InputSpec
from pgma_tf.errors import UserError
from pgma_tf.methods.baselines import gram
from pgma_tf.methods.baselines.closed_form import BLOCK, ClosedForm
from pgma_tf.training.chunks import in_chunks
from pgma_tf.training.method import UNSEEN, TaskData
from pgma_tf.training.randomness import stream

_LINEAR_SHARE = 0.3
_NARROW = 128  # Up to this many inputs, classes tend to part only at a fine scale.
_WIDE = 2048  # From this many on, features need no random units.
_WIDEST = 12288  # With more inputs than this, only the random units are used.
_COPIES = 3  # Of the sums that are in memory at a time.
# Scores run from about 0 to 1. Times a + b ln(classes - 1), they make calibrated logits of classes
# that lie apart. For classes that overlap, the factor is c sqrt(classes / unexplained variance).
_SHARPNESS = (7.5, 2.0, 1.65)
_HASHES = 1024


class Ridge(ClosedForm):
    """Takes no gradient step and forgets nothing. Its size does not grow with the data."""

    reads = ()
    settings = {
        "ridge.units": Setting(
            "fourier",
            "The kind of random units; relu is RanPAC's.",
            rules.one_of("fourier", "relu"),
        ),
        "ridge.width": Setting(
            None, "Random units; None: by the number of features.", rules.optional(rules.INDEX)
        ),
        "ridge.penalty": Setting(
            None, "r; None: by generalised cross-validation.", rules.optional(rules.POSITIVE)
        ),
    }
    takes_wide_features = True

    def __init__(self, config: Config, inputs: InputSpec, outputs: int) -> None:
        """Draws the random units and starts with empty sums."""
        super().__init__(config, inputs, outputs)
        pairs = _units(config, inputs) // 2
        self._is_rectified = config.ridge.units == "relu" and pairs > 0
        # The inputs are units too, but not in RanPAC's head.
        self._is_linear = not pairs or (inputs.width <= _WIDEST and not self._is_rectified)
        linear = inputs.width * self._is_linear
        self.width = 2 * pairs + linear + 2 - linear % 2  # With a constant, and even for `gram`.
        if _COPIES * 8 * gram.size(self.width) > psutil.virtual_memory().total:
            raise UserError(
                f"The sums of {self.width:,} units do not fit in memory. Set config.ridge.width "
                "to a few thousand, or use fewer features."
            )
        count = 2 * pairs if self._is_rectified else pairs
        draws = stream(config.seed, "ridge").standard_normal((inputs.width, count), np.float32)
        if not self._is_rectified:
            scales = (0.35, 0.7, 1.4, 2.8) if inputs.width <= _NARROW else (0.5, 1.0)
            draws *= np.resize(scales, count).astype(np.float32)
        self.frequencies = tf.Variable(draws)
        self.centre, self.radius = tf.Variable(tf.zeros(inputs.width)), tf.Variable(1.0)
        self.gram = tf.Variable(tf.zeros(gram.size(self.width), tf.float64))
        self.targets = tf.Variable(tf.zeros((self.width, outputs), tf.float64))
        self.counts = tf.Variable(tf.zeros(outputs, tf.float64))
        self.kernel = tf.Variable(tf.zeros((self.width, outputs)))
        # The lowest hashes of the examples, from which the number of distinct ones follows.
        self.hashes = tf.Variable(tf.zeros(0, tf.float64), shape=(None,))
        self.unhashed = tf.Variable(0.0, dtype=tf.float64)  # Examples from before there were any.
        self.penalty, self.sharpness = tf.Variable(0.0, dtype=tf.float64), tf.Variable(1.0)

    def variables(self) -> dict[str, tf.Variable]:
        """Returns the random units, the sums, and the classifier solved from them."""
        units = ("frequencies", "centre", "radius")
        sums = ("gram", "targets", "counts", "hashes", "unhashed")
        classifier = ("kernel", "penalty", "sharpness")
        return {f"ridge/{name}": getattr(self, name) for name in (*units, *sums, *classifier)}

    def keeps(self) -> str:
        """Up to as many examples as there are units can be worked out from G."""
        return "sums that can give back its examples"

    def parameter_counts(self) -> dict[str, int]:
        """Counts what prediction uses."""
        return {"ridge": self.frequencies.shape.num_elements() + self.kernel.shape.num_elements()}

    def units(self, x: tf.Tensor) -> tf.Tensor:
        """Returns h: functions of random projections, perhaps the inputs, and a constant."""
        u, count = (x - self.centre) / self.radius, self.frequencies.shape[1]
        parts = [u]
        if count:
            projections = tf.matmul(u, self.frequencies)
            functions = (tf.nn.relu,) if self._is_rectified else (tf.cos, tf.sin)
            parts = [f(projections) / math.sqrt(count) for f in functions]
            parts += [_LINEAR_SHARE * u] * self._is_linear
        h = tf.concat(parts, axis=1)
        h = tf.pad(h, [[0, 0], [0, self.width - 1 - h.shape[1]]])  # A zero, if the width needs it.
        return tf.pad(h, [[0, 0], [0, 1]], constant_values=1.0)

    def logits(self, x: tf.Tensor) -> tf.Tensor:
        """Returns the scores h W, scaled so that their softmax is calibrated."""
        scores = self.sharpness * tf.matmul(self.units(x), self.kernel)
        return tf.where(self.counts > 0, scores, UNSEEN)

    def end_task(self, task: TaskData) -> None:
        """Adds the task's examples to the sums, and solves for the classifier."""
        if task.index == 0:
            self._measure(task.x)
        counts = np.bincount(task.y, minlength=self.outputs)
        sums, targets = self.gram.numpy(), self.targets.numpy()
        with console.progress_bar("Examples", len(task.x), delay=1) as bar:
            for start in range(0, len(task.x), BLOCK):
                y = task.y[start : start + BLOCK]
                h = in_chunks(self.units, task.x[start : start + BLOCK]).astype(np.float64)
                sums = gram.added(sums, h)
                for label in np.unique(y):
                    targets[:, label] += h[y == label].sum(axis=0)
                bar.update(len(y))
        self.gram.assign(sums)
        self.targets.assign(targets)
        rows = self.counts.assign_add(counts).numpy().sum()
        distinct = self._count_distinct(task.x)
        distinct = distinct if distinct < 0.9 * rows else rows  # The count is good to about 3%.
        fit = gram.solve(sums, targets, rows, distinct, self.config.ridge.penalty)
        self.kernel.assign(fit.weights.astype(np.float32))
        self.penalty.assign(fit.penalty)
        classes = max(int(np.count_nonzero(self.counts)), 2)
        shares = targets[-1] / targets[-1].sum()
        unexplained = np.clip(fit.error(distinct) / max(1 - shares @ shares, 1e-9), 1e-9, 1)
        apart = _SHARPNESS[0] + _SHARPNESS[1] * math.log(classes - 1)
        self.sharpness.assign(min(apart, _SHARPNESS[2] * math.sqrt(classes / unexplained)))

    def _count_distinct(self, x: np.ndarray) -> float:
        """Adds a task to the hashes, and returns the number of distinct examples so far."""
        new = np.fromiter((zlib.crc32(row.tobytes()) for row in x), np.float64, len(x))
        lowest = self.hashes.assign(np.union1d(self.hashes, new)[:_HASHES]).numpy()
        count = len(lowest) if len(lowest) < _HASHES else (_HASHES - 1) * 2**32 / lowest[-1]
        return count + float(self.unhashed)

    def _measure(self, x: np.ndarray) -> None:
        """Sets the centre, and the first task's root mean square distance from it."""
        centre = x.mean(axis=0, dtype=np.float64).astype(np.float32)
        if self._is_rectified:  # RanPAC does not centre an extractor's output.
            centre[:] = self.inputs.zero
        blocks = (x[start : start + BLOCK] - centre for start in range(0, len(x), BLOCK))
        spread = sum(np.square(block).sum(dtype=np.float64) for block in blocks) / len(x)
        self.centre.assign(centre)
        self.radius.assign(math.sqrt(spread if spread > 1e-9 else self.inputs.width / 4))


def _units(config: Config, inputs: InputSpec) -> int:
    if config.ridge.width is not None:
        return config.ridge.width
    if _WIDE <= inputs.width <= _WIDEST and not inputs.is_pixels:
        return 0
    return 2048 if inputs.width <= _NARROW and not inputs.is_embedding else 4096
