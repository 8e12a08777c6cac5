"""Pictures that are quick enough to draw after every task: grids of inputs, and confusions."""

import functools
import math
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from pgma_tf.data.inputs import InputSpec

_TILE = 56  # The least side of a captioned tile, in pixels.
_LINE = 14  # The height of a line of text.
_LETTERS = 10  # Of a class's name.
_MATRIX_SIDE = 440
_DARKEST = np.array([8, 48, 107])


def tiles(values: np.ndarray, inputs: InputSpec) -> np.ndarray:
    """Returns rows as images from 0 to 1. Features become squares of grey, with zero at half."""
    rows, shape = values.reshape(-1, inputs.width), (*inputs.shape, 1)[:3]
    if not (inputs.is_pixels and len(inputs.shape) in (2, 3) and shape[2] in (1, 3, 4)):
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
            pen.text((left + width / 2, top + len(tile)), captions[k], "black", _font(), "ma")
    return picture


def short_names(names: Sequence[str]) -> list[str]:
    """Returns names that fit a caption. Where the font lacks their letters, they become numbers."""
    if not all(name.isascii() for name in names):
        return [str(k) for k in range(len(names))]
    return [" ".join(name.split())[:_LETTERS] for name in names]


def confusion(counts: np.ndarray, names: Sequence[str], heading: str = "") -> Image.Image:
    """Draws each true class as a row, in which a cell is as dark as its share of the class."""
    size, names = len(counts), short_names(names)
    cell = min(max(_MATRIX_SIDE // size, 1), 60)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    colours = np.rint(255 + np.sqrt(shares)[..., None] * (_DARKEST - 255)).astype(np.uint8)
    margin, side = 76, size * cell
    top = margin + 2 * _LINE
    picture = Image.new("RGB", (margin + max(side, _MATRIX_SIDE) + 8, top + side + 8), "white")
    picture.paste(Image.fromarray(colours.repeat(cell, 0).repeat(cell, 1)), (margin, top))
    pen = ImageDraw.Draw(picture)
    pen.text((4, 2), heading, "black", _font())
    pen.text(
        (4, 2 + _LINE), "Rows: the true class. Columns: the predicted class.", "black", _font()
    )
    picture.paste(_labels(names, cell, margin - 4, "rm"), (0, top))
    upright = _labels(names, cell, margin - 4, "lm").transpose(Image.Transpose.ROTATE_90)
    picture.paste(upright, (margin, 2 * _LINE + 2))
    for row, column in zip(*np.nonzero(counts if cell >= 30 else counts * 0), strict=True):
        centre = (margin + (column + 0.5) * cell, top + (row + 0.5) * cell)
        ink = "white" if shares[row, column] > 0.3 else "black"
        pen.text(centre, str(counts[row, column]), ink, _font(), "mm")
    return picture


def _labels(names: Sequence[str], cell: int, width: int, anchor: str) -> Image.Image:
    """Returns a column of names, flush left or right. Where cells are small, it skips some."""
    column = Image.new("RGB", (width, len(names) * cell), "white")
    pen, x = ImageDraw.Draw(column), 2 if anchor == "lm" else width - 2
    for k in range(0, len(names), math.ceil(_LINE / cell)):
        pen.text((x, (k + 0.5) * cell), names[k], "black", _font(), anchor)
    return column


@functools.cache
def _font() -> ImageFont.ImageFont | ImageFont.FreeTypeFont:
    return ImageFont.load_default(11)
