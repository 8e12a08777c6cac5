"""Chooses the columns that a model reads, where it knows none by name."""

import dataclasses
import math
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from pgma_tf.errors import UserError
from pgma_tf.own.readers import images, kinds
from pgma_tf.own.readers.image_lists import takes_images
from pgma_tf.own.readers.kinds import CATEGORY, FILE, IMAGE, NUMBER, OBJECT, TEXT, VECTOR
from pgma_tf.own.readers.sheet import key

_MANY_COLUMNS = 10  # Fewer may only describe a list's images. So many were measured of them.


@dataclasses.dataclass(frozen=True)
class Candidates:
    """The columns of a table that may be inputs.

    Attributes:
        header: The names of all columns.
        samples: The first cells of each candidate.
        given: The columns that the user or the source says hold categories.
        are_chosen: The user has chosen these columns, so none is left out.
        refuse: Makes the error for a column's name and its problem.
        root: The folder from which paths start.
        left_out: The names of columns that are inputs only if the user asks for them.
    """

    header: Sequence[str]
    samples: Mapping[int, Sequence[str]]
    given: Collection[int]
    are_chosen: bool
    refuse: kinds.Refuse
    root: Path
    left_out: Collection[str] = kinds.NOT_INPUTS

    def choose(self, shape: tuple[int, ...] | None) -> tuple[list[int], str]:
        """Returns the columns to read, and what they make: TEXT, IMAGE, or NUMBER for a table.

        `shape` is that of an example, if the model was taught from arrays. A table's columns are
        yet to be judged, each by its first values.
        """
        inputs = [k for k in self.samples if self._is_wanted(k)]
        if shape and len(self.samples) == math.prod(shape):
            return list(self.samples), NUMBER
        if shape or not inputs:  # If there is nothing else, even an "id" may hold paths.
            paths = [k for k, cells in self.samples.items() if kinds.stands_for(cells) == IMAGE]
            return self._images(paths) if paths and takes_images(shape) else (inputs, NUMBER)
        filled = [k for k in inputs if kinds.filled(self.samples[k])]
        empty = set(inputs).difference(filled)
        found = {k: CATEGORY if k in self.given else kinds.kind_of(self.samples[k]) for k in filled}
        if named := self._named_text(inputs, found):
            return named, TEXT
        found = self._without_identifiers(found, (FILE, TEXT))
        if shape is None and self._lists_images(found):
            return self._images([k for k in found if found[k] == IMAGE])
        found = self._without_identifiers(found, (IMAGE,))
        inputs = [k for k in inputs if k in found or k in empty]
        if shape is not None:
            texts = [k for k in inputs if self.are_chosen or found.get(k, NUMBER) != NUMBER]
            return texts or inputs, TEXT
        if len(found) == 1 and (form := self._form_alone(found)):
            return list(found), form
        is_text = TEXT in found.values() and {*found.values()} <= {TEXT, CATEGORY}
        return (list(found), TEXT) if is_text else (inputs, NUMBER)

    def _is_wanted(self, k: int) -> bool:
        return self.are_chosen or k in self.given or key(self.header[k]) not in self.left_out

    def _named_text(self, inputs: list[int], found: dict[int, str]) -> list[int]:
        """Returns the column named "text", if it is to be read alone."""
        named = [k for k in inputs if key(self.header[k]) == "text" and k not in self.given]
        if not named or (kind := found.get(named[0], NUMBER)) in (VECTOR, OBJECT):
            return []
        return named if len(inputs) == 1 or not (self.are_chosen or kind == NUMBER) else []

    def _without_identifiers(
        self, found: dict[int, str], suspects: Collection[str]
    ) -> dict[int, str]:
        """Leaves out the identifiers among columns of some kinds, but never the last column."""
        kept, has_numbers = dict(found), NUMBER in found.values()
        for k, kind in found.items():
            may_go = kind in suspects and len(kept) > 1 and not self.are_chosen
            if may_go and kinds.is_identifier(self.header[k], self.samples[k], kind, has_numbers):
                del kept[k]
        return kept

    def _lists_images(self, found: dict[int, str]) -> bool:
        """Tells whether paths are the input. It refuses a table that could be meant either way."""
        paths = [k for k in found if found[k] == IMAGE]
        others = [k for k in found if k not in paths]
        if not paths or len(others) >= _MANY_COLUMNS:
            return False
        if others and self.are_chosen:
            raise self._refusal(paths[0], IMAGE)
        if all(found[k] == CATEGORY and k not in self.given for k in others):
            return True
        if any(images.locate(cell, self.root) for cell in self.samples[paths[0]]):
            raise self._refusal(paths[0], IMAGE)
        return False

    def _images(self, paths: list[int]) -> tuple[list[int], str]:
        if len(paths) > 1:
            raise self._refusal(paths[1], IMAGE)
        return paths, IMAGE

    def _form_alone(self, found: dict[int, str]) -> str | None:
        """Returns what the only column makes, unless it is a table's or plainly a text."""
        ((k, kind),) = found.items()
        if k in self.given or kind not in (CATEGORY, FILE):
            return None
        values = kinds.filled(self.samples[k])
        if (meant := kinds.stands_for(values)) == FILE:
            raise self._refusal(k, FILE)
        if meant == IMAGE:
            return IMAGE
        is_varied = 2 * len(set(values)) > len(values)  # Categories must be short and repeated.
        return TEXT if is_varied or any(map(kinds.is_long_text, values)) else None

    def _refusal(self, k: int, kind: str) -> UserError:
        return self.refuse(self.header[k], kinds.problem(kind, self.samples[k]))
