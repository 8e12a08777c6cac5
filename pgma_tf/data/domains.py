"""Tasks that share their classes, and each change the images in a way of their own."""

import math

import numpy as np

from pgma_tf.config import Config
from pgma_tf.errors import UserError

_MOST_CHANNELS = 4


def shuffled(x: np.ndarray, task_index: int, data: Config) -> np.ndarray:
    """Applies a task's own fixed permutation. The first task keeps the original images."""
    if x.dtype == object:
        raise UserError("Texts have no pixels to shuffle. Use config.data.scenario=disjoint.")
    if task_index == 0:
        return x
    pixels = x.reshape(len(x), math.prod(x.shape[1:3]), -1)  # A pixel's channels stay together.
    order = np.random.default_rng(task_index).permutation(pixels.shape[1])
    return pixels.take(order, axis=1).reshape(x.shape)


def rotated(x: np.ndarray, task_index: int, data: Config) -> np.ndarray:
    """Turns images anticlockwise by a task's angle, bilinearly and on a ground of zeros."""
    from scipy import ndimage

    if x.ndim not in (3, 4):
        raise UserError(
            "config.data.scenario=rotated needs images, of shape (height, width) or with channels, "
            f"but an example has the shape {x.shape[1:]}."
        )
    if task_index == 0:
        return x
    has_channels_first = x.ndim == 4 and x.shape[1] <= _MOST_CHANNELS < x.shape[3]
    axes = (2, 3) if has_channels_first else (1, 2)
    degrees = data.max_angle * task_index / data.num_tasks
    images = x.astype(np.float32) if x.dtype == np.float16 else x  # SciPy lacks that type.
    turned = ndimage.rotate(images, degrees, axes, reshape=False, order=1, mode="grid-constant")
    return turned.astype(x.dtype, copy=False)


DOMAINS = {"shuffled": shuffled, "rotated": rotated}  # By `data.scenario`.
