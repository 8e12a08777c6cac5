"""Winograd's minimal filtering (Lavin and Gray, 2016) for the WAE's 4x4 convolutions of stride 2.

A transposed one is a 2x2 convolution of stride 1, each of whose outputs is a cell of 2x2 pixels.
Along one axis that is a product of two polynomials, which for m inputs needs m + 1 multiplications
in place of 2m: evaluate both at m + 1 points, multiply, and interpolate. With m = 7 along both
axes, a third of the multiplications are left. A plain convolution takes these steps backwards.
"""

import math
from collections.abc import Sequence

import keras
import numpy as np
import tensorflow as tf

# With infinity, these serve tiles of up to 7 inputs. More would round too coarsely in float32.
_POINTS = (0.0, 1.0, -1.0, 0.5, -0.5, 2.0, -2.0)
_FEWEST_CHANNELS = 4  # With an image's own channels, the transforms cost more than they save.


def suits(layer: keras.Layer) -> bool:
    """Tells whether `apply` can stand in for this layer of a WAE, and saves work there."""
    return (
        isinstance(layer, keras.layers.Conv2D | keras.layers.Conv2DTranspose)
        and (layer.kernel_size, layer.strides, layer.padding) == ((4, 4), (2, 2), "same")
        and min(layer.kernel.shape[2:]) >= _FEWEST_CHANNELS
    )


def apply(layer: keras.Layer, x: tf.Tensor) -> tf.Tensor:
    """Returns `layer(x)` but for rounding. Both are (batch, height, width, channels)."""
    convolve = _halve if isinstance(layer, keras.layers.Conv2D) else _double
    return layer.activation(tf.nn.bias_add(convolve(x, _on_cells(layer.kernel)), layer.bias))


def _double(x: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    (_, h, w, _), channels = x.shape, kernel.shape[2] // 4
    a, g, b = zip(_transforms(h), _transforms(w), strict=True)
    values = _along_both(a, tf.transpose(x, (1, 2, 0, 3)))
    cells = _along_both(b, tf.matmul(values, _along_both(g, kernel), transpose_b=True))
    padded = tf.transpose(tf.reshape(cells, (h + 1, w + 1, -1, 2, 2 * channels)), (2, 0, 3, 1, 4))
    padded = tf.reshape(padded, (-1, 2 * h + 2, (2 * w + 2) * channels))
    # Indexing would also cut off the border, but its gradient is slow.
    image = tf.slice(padded, (0, 1, channels), (-1, 2 * h, 2 * w * channels))
    return tf.reshape(image, (-1, 2 * h, 2 * w, channels))


def _halve(x: tf.Tensor, kernel: tf.Tensor) -> tf.Tensor:
    _, height, width, channels = x.shape
    h, w = math.ceil(height / 2), math.ceil(width / 2)
    a, g, b = zip(_transforms(h), _transforms(w), strict=True)
    padded = tf.pad(x, ((0, 0), (1, 2 * h + 1 - height), (1, 2 * w + 1 - width), (0, 0)))
    cells = tf.transpose(tf.reshape(padded, (-1, h + 1, 2, w + 1, 2 * channels)), (1, 3, 0, 2, 4))
    values = _along_both([m.T for m in b], tf.reshape(cells, (h + 1, w + 1, -1, 4 * channels)))
    outputs = _along_both([m.T for m in a], tf.matmul(values, _along_both(g, kernel)))
    return tf.transpose(outputs, (2, 0, 1, 3))


def _on_cells(kernel: tf.Tensor) -> tf.Tensor:
    """Turns a 4x4 kernel on pixels into a 2x2 one on cells, which have four times the channels."""
    *_, fine, coarse = kernel.shape
    parted = tf.reshape(kernel, (2, 2, 2, 2 * fine, coarse))
    return tf.reshape(tf.transpose(parted, (0, 2, 1, 3, 4)), (2, 2, 4 * fine, coarse))


def _along_both(matrices: Sequence[np.ndarray], x: tf.Tensor) -> tf.Tensor:
    """Multiplies the first two of four axes by a matrix each."""
    down, across = (matrix.astype(np.float32) for matrix in matrices)
    height, width, _, channels = x.shape
    x = tf.reshape(tf.matmul(down, tf.reshape(x, (height, -1))), (len(down), width, -1))
    return tf.reshape(tf.matmul(across, x), (len(down), len(across), -1, channels))


def _transforms(size: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Returns A, G and B such that B (A x * G k) is the full convolution of x with two taps k."""
    a, g, b = [], [], []
    for tile in np.array_split(np.arange(size), math.ceil(size / len(_POINTS))):
        m, margins = len(tile), (tile[0], size - 1 - tile[-1])
        a.append(np.pad(_evaluation(m, m), ((0, 0), margins)))
        g.append(_evaluation(2, m))
        b.append(np.pad(np.linalg.inv(_evaluation(m + 1, m)), (margins, (0, 0))))
    return np.vstack(a), np.vstack(g), np.hstack(b)


def _evaluation(terms: int, points: int) -> np.ndarray:
    """Returns the matrix from a polynomial's terms to its values at some points and infinity."""
    return np.vstack([np.vander(_POINTS[:points], terms, increasing=True), np.eye(terms)[-1]])
