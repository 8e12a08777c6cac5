"""Unicode's equivalent spellings in TensorFlow operations, so that an export reads as we do."""

import functools
import unicodedata
from collections.abc import Iterable, Mapping
from typing import Any

import tensorflow as tf

_LAST = 0x30000  # No character beyond this is a space, or has parts.


@functools.cache
def characters(category: str) -> str:
    """Returns every character whose Unicode category begins with `category`."""
    return "".join(c for c in map(chr, range(_LAST)) if unicodedata.category(c)[0] == category)


def stripped(texts: tf.Tensor) -> tf.Tensor:
    """Is Python's `strip`. TensorFlow's own knows only the spaces of ASCII."""
    spaces = "".join(filter(str.isspace, characters("C") + characters("Z")))
    return tf.strings.regex_replace(texts, f"^[{spaces}]+|[{spaces}]+$", "")


class Vocabulary:
    """Finds texts whether their accents are composed or not. It compares them in NFD."""

    def __init__(self, positions: Mapping[str, int]) -> None:
        """Makes the tables, for the characters of these texts alone."""
        keys = {_decomposed(text): position for text, position in positions.items()}
        alphabet = set("".join(keys))
        parts = ((c, _decomposed(c)) for c in map(chr, range(_LAST)))
        self._parts = _table({c: p for c, p in parts if c != p and alphabet.issuperset(p)}, "")
        self._ranks = _table({c: unicodedata.combining(c) for c in sorted(alphabet)}, 0)
        self._positions = _table(keys, -1)
        self.resources: Iterable[object] = self._parts, self._ranks, self._positions

    def lookup(self, texts: tf.Tensor) -> tf.Tensor:
        """Returns the position of each of a vector of texts, or -1."""
        split = tf.strings.unicode_split(texts, "UTF-8")
        parts = self._parts.lookup(split.values)
        split = split.with_values(tf.where(parts == "", split.values, parts))
        split = tf.strings.unicode_split(tf.strings.reduce_join(split, axis=1), "UTF-8")
        # The marks on one letter have a fixed order.
        ranks = tf.cast(self._ranks.lookup(split.values), tf.int64)
        letters = tf.cumsum(tf.cast(ranks == 0, tf.int64)) + split.value_rowids()
        ordered = tf.gather(split.values, tf.argsort(256 * letters + ranks, stable=True))
        return self._positions.lookup(tf.strings.reduce_join(split.with_values(ordered), axis=1))


def _decomposed(text: str) -> str:
    return unicodedata.normalize("NFD", text)


def _table(values: Mapping[str, Any], default: Any) -> tf.lookup.StaticHashTable:
    """The empty text is there so that the table has an entry."""
    values = {"": default, **values}
    pairs = tf.lookup.KeyValueTensorInitializer(list(values), list(values.values()))
    return tf.lookup.StaticHashTable(pairs, default)
