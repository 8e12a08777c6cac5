"""Recognises images in the layouts that people have them in."""

import numpy as np

from pgma_tf.errors import UserError

_GREY_OR_RGB = (1, 3)
_SMALLEST_SIDE = 8  # Below this, only uint8 is taken for an image.
_DIM = 32  # Floats that stay below this are more often measurements than pixels.
_SAMPLE = 64


def channels_last(x: np.ndarray) -> np.ndarray:
    """Returns images that have their channels first, as PyTorch's do, with their channels last."""
    is_channels_first = x.ndim == 4 and x.shape[1] in _GREY_OR_RGB and x.shape[3] > 4
    return x.transpose(0, 2, 3, 1) if is_channels_first else x


def white_of(x: np.ndarray) -> float | None:
    """Returns the value of a white pixel if `x` is grey or RGB images, and otherwise None.

    Raises:
        UserError: For colour images whose pixels have been standardised.
    """
    x = channels_last(x)
    channels = x.shape[3] if x.ndim == 4 else 1
    if x.ndim not in (3, 4) or channels not in _GREY_OR_RGB or x.dtype == np.uint16:
        return None
    if x.dtype == np.uint8:
        return 255.0
    if min(x.shape[1:3]) < _SMALLEST_SIDE:
        return None

    low, high = x.min(), x.max()
    # With no axis of channels it may as well be series of measurements, unless it has 256 levels.
    has_channels = x.ndim == 4
    if low >= 0 and high <= 1.0001 and (has_channels or _are_whole(255.0 * x[:_SAMPLE])):
        return 1.0
    if low >= 0 and _DIM < high < 255.01 and (has_channels or _are_whole(x[:_SAMPLE])):
        return 255.0
    if channels == 3:
        raise UserError(
            f"These look like colour images, but their values run from {low:.3g} to {high:.3g}. "
            "Give pixels from 0 to 255 or from 0 to 1, before any standardising. If they are no "
            "images, set config.features.kind=table."
        )
    return None


def _are_whole(values: np.ndarray) -> bool:
    return bool(np.abs(values - np.round(values)).max() < 1e-3)
