"""Grids of inputs, for TensorBoard."""

import functools
import math
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from pgma_tf.data.dataset import InputSpec
from pgma_tf.reporting import fonts

_TILE = 56  # The least side of a captioned tile, in pixels.
_LINE = 14  # The height of a line of text.


def tiles(values: np.ndarray, inputs: InputSpec) -> np.ndarray:
    """Returns rows as images from 0 to 1. Features become squares of grey, with zero at half."""
    rows, shape = values.reshape(-1, inputs.width), (*inputs.shape, 1)[:3]
    if not (inputs.is_image and shape[2] in (1, 3, 4)):
        side = math.ceil(math.sqrt(inputs.width))
        rows = np.pad(rows, ((0, 0), (0, side * side - inputs.width)))
        rows, shape = (rows if inputs.is_pixels else rows / 6 + 0.5), (side, side, 1)
    return np.clip(rows, 0, 1).reshape(-1, *shape)


def grid(images: np.ndarray, columns: int, captions: Sequence[str] = ()) -> Image.Image:
    """Sets images in rows, each above its caption if there are any."""
    zoom = math.ceil(_TILE / images.shape[2])
    colour = np.broadcast_to(images[..., :3], (*images.shape[:3], 3))
    pixels = np.rint(255 * colour).astype(np.uint8).repeat(zoom, 1).repeat(zoom, 2)
    height, width = pixels.shape[1] + 2 + _LINE * bool(captions), pixels.shape[2] + 2
    picture = Image.new(
        "RGB", (columns * width, math.ceil(len(images) / columns) * height), "white"
    )
    pen = ImageDraw.Draw(picture)
    for k, tile in enumerate(pixels):
        left, top = k % columns * width + 1, k // columns * height + 1
        picture.paste(Image.fromarray(tile), (left, top))
        if captions:
            font = _font(fonts.file_for(captions[k]))
            pen.text((left + width / 2, top + len(tile)), captions[k], "black", font, "ma")
    return picture


def short_names(names: Sequence[str], letters: int = 10) -> list[str]:
    """Returns names that fit a caption."""
    return [" ".join(name.split())[:letters] for name in names]


@functools.cache
def _font(file: str) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(file, 10)
