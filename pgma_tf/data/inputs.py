"""What the rows that a method learns from are."""

import dataclasses
import math


@dataclasses.dataclass(frozen=True)
class InputSpec:
    """What a method's inputs are. They always arrive as flat rows."""

    shape: tuple[int, ...]
    is_pixels: bool  # In [0, 1], with `shape` the image's; otherwise standardised features.
    is_embedding: bool = False  # An extractor's output, and not the data's own columns.

    @property
    def width(self) -> int:
        """The number of values in a row."""
        return math.prod(self.shape)
