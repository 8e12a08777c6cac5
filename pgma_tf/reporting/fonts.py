"""Finds installed fonts for labels in scripts that Matplotlib's own font lacks."""

import contextlib
import functools
import warnings
from collections.abc import Iterator

from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.text import Text

from pgma_tf import console

_USUAL_FAMILY = "DejaVu Sans"


@contextlib.contextmanager
def for_any_script(figure: Figure) -> Iterator[None]:
    """Gives each text in a figure the fonts that its letters need, for drawing it."""
    for text in figure.findobj(Text):
        if not text.get_text().isascii():
            text.set_fontfamily([_USUAL_FAMILY, *_other_families(text.get_text())])
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")  # `_family_of` has said so.
        yield


def file_for(text: str) -> str:
    """Returns the one font file that best suits a short text."""
    family = next(iter(_other_families(text)), _USUAL_FAMILY)
    return font_manager.findfont(font_manager.FontProperties(family=[family]))


def _other_families(text: str) -> list[str]:
    families = dict.fromkeys(_family_of(letter) for letter in text if not letter.isascii())
    return [family for family in families if family != _USUAL_FAMILY]


@functools.cache
def _family_of(letter: str) -> str:
    """Returns the first family that has a letter, beginning with the usual one."""
    upright = [font for font in font_manager.fontManager.ttflist if font.style == "normal"]
    for font in sorted(upright, key=lambda font: (font.name != _USUAL_FAMILY, font.name)):
        if "Last Resort" not in font.name and _has(font.fname, letter):
            return font.name
    _note_missing_font()
    return _USUAL_FAMILY


def _has(file: str, letter: str) -> bool:
    with contextlib.suppress(OSError, RuntimeError):  # A font may have been removed.
        return bool(font_manager.get_font(file).get_char_index(ord(letter)))
    return False


@functools.cache
def _note_missing_font() -> None:
    console.say("No installed font has all of the labels' letters, so figures show some as boxes.")
