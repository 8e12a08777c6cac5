"""What a feature extractor is, and those that need no model."""

import abc
import dataclasses
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import ClassVar

import numpy as np
import tensorflow as tf

from pgma_tf.config import Config, Setting
from pgma_tf.data import few_rows
from pgma_tf.errors import UserError
from pgma_tf.storage import Arrays


@dataclasses.dataclass(frozen=True)
class Graph:
    """An extractor in TensorFlow operations alone, for export."""

    input: tf.TensorSpec
    function: Callable[[tf.Tensor], tf.Tensor]
    resources: Sequence[object] = ()  # What `function` uses besides variables, such as a table.
    files: Mapping[str, str] = dataclasses.field(default_factory=dict)  # To put beside the model.


class Extractor(abc.ABC):
    """A fixed map from raw inputs to flat rows of float32."""

    reads_text = False
    reads_pixels = False  # From 0 to `features.pixel_max`, which it checks itself.
    takes_missing = False  # NaN in a table.
    is_costly = False  # Worth caching.
    block = 1024  # Examples in one file of the cache, and in one step of the progress bar.
    is_trained = False  # So is what `fit` returns.
    version = 1  # Part of the cache's keys. One of ours raises it when its output changes.
    # As for a `Method`. A cache entry depends on the values of all these keys.
    settings: ClassVar[Mapping[str, Setting]] = {}
    reads: ClassVar[tuple[str, ...]] = ()
    is_stand_in = False  # Results with it are marked as not on the paper's data.

    def __init__(self, config: Config, example_shape: tuple[int, ...]) -> None:
        """Creates an extractor that `restore` then completes."""
        self.config = config
        self.example_shape = example_shape
        self.checkpoint: Path | None = None  # Where a long `fit` may keep its unfinished work.

    @classmethod  # noqa: B027 (optional)
    def check(cls, config: Config) -> None:
        """Raises `UserError` for settings that do not go together, before any data is read."""

    def fit(self, x: np.ndarray, y: np.ndarray) -> Arrays:
        """Returns all that the extractor takes from the first task or from files."""
        return {}

    def extend(self, x: np.ndarray, categorical: Collection[int]) -> Arrays:
        """Returns new arrays for what a later task is the first to show. Old features must stay."""
        return {}

    def restore(self, arrays: Arrays) -> None:  # noqa: B027 (optional)
        """Takes on what `fit` returned, now or in an earlier process."""

    @abc.abstractmethod
    def transform(self, x: np.ndarray) -> np.ndarray:
        """Returns one row for each example, which depends on that example alone."""

    def graph(self) -> Graph:
        """Returns `transform` for export."""
        raise UserError(f"A model with {type(self).__name__} features cannot be exported.")

    def on_numbers(self, function: Callable[[tf.Tensor], tf.Tensor]) -> Graph:
        """Returns the graph that gives `function` raw examples as float32."""
        return Graph(tf.TensorSpec((None, *self.example_shape), name="x"), function)


class Numbers(Extractor):
    """The inputs themselves. They are centred before they are rounded to float32."""

    takes_missing = True
    category_values = 0  # So many of its last features stand for categories.
    _centre: np.ndarray = np.zeros(1)

    def fit(self, x: np.ndarray, y: np.ndarray) -> Arrays:
        """Returns each column's mean, which is NaN for one that is empty."""
        return {"centre": self._means(x, is_first=True)}

    def extend(self, x: np.ndarray, categorical: Collection[int]) -> Arrays:
        """Takes the mean of each column that was empty until now."""
        if not (is_empty := np.isnan(self._centre)).any():
            return {}
        return {"centre": np.where(is_empty, self._means(x, is_first=False), self._centre)}

    def _means(self, x: np.ndarray, is_first: bool) -> np.ndarray:
        rows = few_rows.for_scales(self.flat(x), is_first)
        is_known = rows == rows
        with np.errstate(invalid="ignore"):
            return rows.sum(0, np.float64, where=is_known) / is_known.sum(0)

    def restore(self, arrays: Arrays) -> None:
        """Keeps the means. A model of format 1 has none."""
        self._centre = arrays.get("centre", self._centre)

    def transform(self, x: np.ndarray) -> np.ndarray:
        """Flattens and centres."""
        return (self.flat(x) - self._centre).astype(np.float32)

    def graph(self) -> Graph:
        """Flattens and centres."""
        return self.on_rows(lambda rows: tf.cast(rows - self._centre, tf.float32))

    def flat(self, x: np.ndarray) -> np.ndarray:
        """Returns one row for each example."""
        return x.reshape(len(x), math.prod(self.example_shape))

    def on_rows(self, function: Callable[[tf.Tensor], tf.Tensor]) -> Graph:
        """Returns the graph that gives `function` flat rows of float64."""
        spec = tf.TensorSpec((None, *self.example_shape), tf.float64, name="x")
        return Graph(spec, lambda x: function(tf.reshape(x, (-1, math.prod(self.example_shape)))))


class Pixels(Extractor):
    """Pixels in [0, 1]. Unlike other features, they are not standardised."""

    reads_pixels = True

    @property
    def shape(self) -> tuple[int, ...]:
        """An image's shape, once it has shrunk to `features.max_side`."""
        shape, side = self.example_shape, self.config.features.max_side
        if not side or len(shape) not in (2, 3) or max(shape[:2]) <= side:
            return shape
        return (*(max(round(size * side / max(shape[:2])), 1) for size in shape[:2]), *shape[2:])

    def transform(self, x: np.ndarray) -> np.ndarray:
        """Flattens, scales and shrinks."""
        rows = x.reshape(len(x), math.prod(self.example_shape)).astype(np.float32)
        rows = scaled_pixels(rows, self.config.features.pixel_max)
        return rows if self.shape == self.example_shape else self._shrunk(rows).numpy()

    def graph(self) -> Graph:
        """Flattens, scales and shrinks."""
        return self.on_numbers(lambda x: self._shrunk(x / self.config.features.pixel_max))

    def _shrunk(self, x: tf.Tensor) -> tf.Tensor:
        if self.shape != self.example_shape:
            images = tf.reshape(x, (-1, *(*self.example_shape, 1)[:3]))
            x = tf.image.resize(images, self.shape[:2], "area")
        return tf.reshape(x, (-1, math.prod(self.shape)))


def scaled_pixels(x: np.ndarray, white: float) -> np.ndarray:
    """Returns pixels in [0, 1], and refuses ones that are plainly on another scale."""
    low, high = x.min(initial=0), x.max(initial=0)
    is_scaled_already = white > 1 and high <= 1 and (x % 1).any()
    if low < 0 or high > white * 1.0001 or is_scaled_already:
        raise UserError(
            f"The pixels run from {low:g} to {high:g}, but this model takes them from 0 to "
            f"{white:g}. Give them on that scale, or begin a model with another "
            "config.features.pixel_max."
        )
    return x.astype(np.float32, copy=False) / np.float32(white)
