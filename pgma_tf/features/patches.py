"""Image features with no labels and no download, after Coates, Ng and Lee (2011).

Filters are the centres of clusters among the first task's whitened patches. An image's features
are its patches' responses to them, averaged over a coarse grid.
"""

import numpy as np
import tensorflow as tf

from pgma_tf.config import Setting, rules
from pgma_tf.errors import UserError
from pgma_tf.features.base import Extractor, Graph, scaled_pixels
from pgma_tf.storage import Arrays
from pgma_tf.training.chunks import in_chunks, traced
from pgma_tf.training.randomness import stream

_IMAGES = 1000  # That the filters are learned from.
_PARTS = 20  # In which their patches are taken, to bound the memory.
_CLUSTERED = 60000
_ITERATIONS = 10
_CONTRAST_FLOOR = 10 / 255**2  # Added to a patch's variance.
_WHITENING_FLOOR = 0.1  # Added to each eigenvalue.
_THRESHOLD = 0.5
_VARIANCE_FLOOR = 0.1  # Of the mean variance, added to each feature's before they are evened out.
_RESPONSES_AT_ONCE = 2**21  # Few enough to stay in the processor's cache.
_AUTOMATIC = rules.optional(rules.COUNT)


class Patches(Extractor):
    """One matrix product for each patch, and a pooling."""

    is_stand_in = True
    reads_pixels = True
    settings = {
        "patches.filters": Setting(None, "Filters; None: 512 for colour, 96 for grey.", _AUTOMATIC),
        "patches.grid": Setting(None, "Pools a side; None: 3 for colour, 5 for grey.", _AUTOMATIC),
        "patches.side": Setting(6, "The side of a patch, in pixels.", rules.COUNT),
        "patches.stride": Setting(1, "Pixels from one patch to the next.", rules.COUNT),
    }

    def fit(self, x: np.ndarray, y: np.ndarray) -> Arrays:
        """Returns the whitening and the filters as one affine map, the pooling, and the gains."""
        shape, settings = self.example_shape, self.config.patches
        if len(shape) not in (2, 3) or min(shape[:2]) < settings.side:
            raise UserError(f"patches needs images of {settings.side} pixels a side, not {shape}.")
        count, grid = (96, 5) if (*shape, 1)[2] == 1 else (512, 3)
        rng = stream(self.config.features.seed, "patches")
        images = scaled_pixels(x[rng.permutation(len(x))[:_IMAGES]], self.config.features.pixel_max)
        each = _CLUSTERED // len(images) + 1
        some = (self._patches(part).numpy() for part in np.array_split(images, _PARTS))
        picked = [rng.permutation(of_image)[:each] for part in some for of_image in part]
        patches = np.concatenate(picked).astype(np.float64)
        mean = patches.mean(axis=0)
        values, vectors = np.linalg.eigh((patches - mean).T @ (patches - mean) / len(patches))
        whitening = vectors / np.sqrt(values + _WHITENING_FLOOR) @ vectors.T
        white = ((patches - mean) @ whitening).astype(np.float32)
        kernel = whitening @ _centres(white, settings.filters or count, rng).T
        places = [(size - settings.side) // settings.stride + 1 for size in shape[:2]]
        sides = [_windows(each, settings.grid or grid) for each in places]
        arrays = {"kernel": kernel, "bias": -mean @ kernel, "pooling": np.kron(*sides)}
        arrays = {name: array.astype(np.float32) for name, array in arrays.items()}
        self.restore(arrays | {"gain": np.ones(1, np.float32)})
        variance = self._of_scaled(images).var(axis=0)
        floor = _VARIANCE_FLOOR * variance.mean() or 1.0
        return arrays | {"gain": ((variance + floor) ** -0.5).astype(np.float32)}

    def restore(self, arrays: Arrays) -> None:
        """Compiles the map."""
        self._kernel, self._bias, self._pooling = (arrays[n] for n in ("kernel", "bias", "pooling"))
        self._gain = arrays["gain"]
        self._compiled = traced(self._features, tf.TensorSpec((None, *self.example_shape)))

    def transform(self, x: np.ndarray) -> np.ndarray:
        """Returns the features."""
        return self._of_scaled(scaled_pixels(x, self.config.features.pixel_max))

    def graph(self) -> Graph:
        """Scales, and does the same."""
        return self.on_numbers(lambda x: self._features(x / self.config.features.pixel_max))

    def _of_scaled(self, pixels: np.ndarray) -> np.ndarray:
        size = _RESPONSES_AT_ONCE // (len(self._bias) * self._pooling.shape[1]) + 1
        return in_chunks(self._compiled, pixels, size)

    def _patches(self, pixels: tf.Tensor) -> tf.Tensor:
        """Returns (images, patches, values), each patch with no mean and with unit contrast."""
        side, stride = self.config.patches.side, self.config.patches.stride
        height, width, channels = (*self.example_shape, 1)[:3]
        values = side * side * channels
        # One convolution takes the patches and centres them, faster than `extract_patches` would.
        centring = tf.reshape(tf.eye(values) - 1 / values, (side, side, channels, values))
        images = tf.reshape(pixels, (-1, height, width, channels))
        patches = tf.nn.conv2d(images, centring, stride, "VALID")
        patches = tf.reshape(patches, (-1, patches.shape[1] * patches.shape[2], values))
        variance = tf.reduce_mean(tf.square(patches), axis=2, keepdims=True)
        return patches * tf.math.rsqrt(variance + _CONTRAST_FLOOR)

    def _features(self, pixels: tf.Tensor) -> tf.Tensor:
        """Pools relu(a - t) and relu(-a - t) of each response a, and takes square roots."""
        (pools, places), filters = self._pooling.shape, len(self._bias)
        patches = tf.reshape(self._patches(pixels), (-1, len(self._kernel)))
        responses = tf.nn.bias_add(tf.matmul(patches, self._kernel), self._bias - _THRESHOLD)
        responses = tf.reshape(responses, (-1, places, filters))
        signs = tf.nn.relu(responses), tf.nn.relu(-2 * _THRESHOLD - responses)
        pooled = tf.concat([tf.matmul(self._pooling[None], part) for part in signs], axis=2)
        return self._gain * tf.reshape(tf.sqrt(pooled), (-1, 2 * pools * filters))


def _centres(patches: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Returns the centres of k-means on the unit sphere. One that attracts no patch stays put."""
    centres = rng.standard_normal((count, patches.shape[1]), np.float32)
    for _ in range(_ITERATIONS):
        centres /= np.linalg.norm(centres, axis=1, keepdims=True)
        responses = patches @ centres.T
        nearest = responses.argmax(axis=1)
        weighted = patches * responses[np.arange(len(patches)), nearest, None].clip(0)
        centres += tf.math.unsorted_segment_sum(weighted, nearest, count).numpy()
    return centres / np.linalg.norm(centres, axis=1, keepdims=True)


def _windows(places: int, count: int) -> np.ndarray:
    """Returns overlapping triangular windows along one side. Each row sums to one."""
    count = min(count, places)
    distances = (np.arange(places) + 0.5) * count / places - (np.arange(count)[:, None] + 0.5)
    windows = np.maximum(1 - np.abs(distances), 0)
    return windows / windows.sum(axis=1, keepdims=True)
