"""What a feature extractor is, and the two that need no model."""

import abc
import math

import numpy as np

from pgma_tf.config import Config
from pgma_tf.errors import UserError
from pgma_tf.storage import Arrays


class Extractor(abc.ABC):
    """A fixed map from raw inputs to flat rows of float32."""

    reads_text = False
    is_costly = False  # Worth caching.
    is_trained = False  # So is what `fit` returns.
    settings: tuple[str, ...] = ()  # The keys of `config.features` that a cache entry depends on.
    is_stand_in = False  # Results with it are marked as not on the paper's data.

    def __init__(self, config: Config, example_shape: tuple[int, ...]) -> None:
        """Creates an extractor that `restore` then completes."""
        self.config = config
        self.example_shape = example_shape

    def fit(self, x: np.ndarray, y: np.ndarray) -> Arrays:
        """Returns all that the extractor takes from the first task or from files."""
        return {}

    def restore(self, arrays: Arrays) -> None:  # noqa: B027 (optional)
        """Takes on what `fit` returned, now or in an earlier process."""

    @abc.abstractmethod
    def transform(self, x: np.ndarray) -> np.ndarray:
        """Returns one row for each example, which depends on that example alone."""


class Numbers(Extractor):
    """The inputs themselves."""

    def transform(self, x: np.ndarray) -> np.ndarray:
        """Flattens."""
        return x.reshape(len(x), math.prod(self.example_shape)).astype(np.float32)


class Pixels(Numbers):
    """Pixels in [0, 1]. Unlike other features, they are not standardised."""

    def transform(self, x: np.ndarray) -> np.ndarray:
        """Flattens and scales."""
        return scaled_pixels(super().transform(x), self.config.features.pixel_max)


def scaled_pixels(x: np.ndarray, white: float) -> np.ndarray:
    """Returns pixels in [0, 1], and refuses ones that are plainly on another scale."""
    low, high = x.min(initial=0), x.max(initial=0)
    is_scaled_already = white > 1 and high <= 1 and (x % 1).any()
    if low < 0 or high > white or is_scaled_already:
        raise UserError(
            f"The pixels run from {low:g} to {high:g}, but this model takes them from 0 to "
            f"{white:g} and scales them itself. Give raw images, or set config.features.pixel_max."
        )
    return x.astype(np.float32, copy=False) / np.float32(white)
