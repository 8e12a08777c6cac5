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
_TITLE_SHARE = 32  # A picture is so many times as wide as its title's letters are high.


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


def titled(picture: Image.Image, title: str) -> Image.Image:
    """Sets a line above a picture, in letters that its thumbnail still shows."""
    size = picture.width // _TITLE_SHARE
    whole = Image.new("RGB", (picture.width, picture.height + 2 * size), "white")
    whole.paste(picture, (0, 2 * size))
    font = _font(fonts.file_for(title), size)
    ImageDraw.Draw(whole).text((picture.width / 2, size), title, "black", font, "mm")
    return whole


def short_names(names: Sequence[str], letters: int = 10) -> list[str]:
    """Returns names that fit a caption."""
    return [" ".join(name.split())[:letters] for name in names]


@functools.cache
def _font(file: str, size: int = 10) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(file, size)
