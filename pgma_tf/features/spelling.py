"""Unicode's equivalent spellings in TensorFlow operations, so that an export reads as we do."""

import functools
import unicodedata
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

_LAST = 0x30000  # No character beyond this is a space, or has parts.
_RANKS = 256  # Unicode's combining classes are below this.


@functools.cache
def characters(category: str) -> str:
    """Returns every character whose Unicode category begins with `category`."""
    return "".join(c for c in map(chr, range(_LAST)) if unicodedata.category(c)[0] == category)


def stripped(texts: tf.Tensor) -> tf.Tensor:
    """Is Python's `strip`. TensorFlow's own knows only the spaces of ASCII."""
    spaces = "".join(filter(str.isspace, characters("C") + characters("Z")))
    return tf.strings.regex_replace(texts, f"^[{spaces}]+|[{spaces}]+$", "")


def lookup_table(values: Mapping[str, Any], default: Any) -> tf.lookup.StaticHashTable:
    """Returns a table from texts to values."""
    values = {"": default, **values}  # A table needs at least one entry.
    pairs = tf.lookup.KeyValueTensorInitializer(list(values), list(values.values()))
    return tf.lookup.StaticHashTable(pairs, default)


class Composer(tf.Module):
    """Is `unicodedata.normalize("NFC", text)`: it takes letters apart, and joins them again."""

    def __init__(self) -> None:
        """Makes the tables."""
        super().__init__()
        parts, ranks, composites = _unicode_tables()
        self._parts = lookup_table(parts, "")
        self._ranks = lookup_table(ranks, 0)
        self._composites = lookup_table(composites, "")

    def __call__(self, texts: tf.Tensor) -> tf.Tensor:
        """Returns a vector of texts in NFC."""
        whole = tf.strings.unicode_split(texts, "UTF-8")
        parts = self._parts.lookup(whole.values)
        whole = whole.with_values(tf.where(parts == "", whole.values, parts))
        split = tf.strings.unicode_split(tf.strings.reduce_join(whole, axis=1), "UTF-8")
        rows = split.value_rowids()

        # The marks on one letter have a fixed order.
        ranks = tf.cast(self._ranks.lookup(split.values), tf.int64)
        letter_numbers = tf.cumsum(tf.cast(ranks == 0, tf.int64)) + rows
        order = tf.argsort(_RANKS * letter_numbers + ranks, stable=True)
        start = tf.gather(split.values, order), rows, True

        vector = tf.TensorShape([None])
        letters, rows, _ = tf.while_loop(
            lambda letters, rows, has_changed: has_changed,
            lambda letters, rows, _: self._compose_once(letters, rows),
            start,
            shape_invariants=(vector, vector, tf.TensorShape([])),
        )
        composed = tf.RaggedTensor.from_value_rowids(letters, rows, split.nrows())
        return tf.strings.reduce_join(composed, axis=1)

    def _compose_once(self, letters: tf.Tensor, rows: tf.Tensor) -> tuple[tf.Tensor, ...]:
        """Joins each base letter with the first character after it that it can take."""
        ranks, places = self._ranks.lookup(letters), tf.range(tf.size(letters))
        is_base = ranks == 0
        bases_before = tf.cumsum(tf.cast(is_base, tf.int32), exclusive=True)
        base = tf.gather(tf.concat([[0], tf.boolean_mask(places, is_base)], 0), bases_before)
        has_base = (bases_before > 0) & (tf.gather(rows, base) == rows)
        previous_ranks = tf.roll(ranks, 1, 0)
        is_unblocked = (previous_ranks == 0) | (previous_ranks < ranks)
        composites = self._composites.lookup(tf.gather(letters, base) + letters)

        can_join = has_base & is_unblocked & (composites != "")
        can_join &= ~tf.gather(can_join, base)  # That base is about to join its own.
        candidates = tf.where(can_join, places, tf.size(places))
        first_by_base = tf.math.unsorted_segment_min(candidates, base, tf.size(places))
        joins = places == tf.gather(first_by_base, base)
        targets = tf.boolean_mask(base, joins)[:, None]
        letters = tf.tensor_scatter_nd_update(letters, targets, tf.boolean_mask(composites, joins))
        return tf.boolean_mask(letters, ~joins), tf.boolean_mask(rows, ~joins), tf.reduce_any(joins)


@functools.cache
def _unicode_tables() -> tuple[dict[str, str], dict[str, int], dict[str, str]]:
    """Returns each character's parts, each mark's rank, and the character that each pair makes."""
    parts, ranks, composites = {}, {}, {}
    for character in map(chr, range(_LAST)):
        if rank := unicodedata.combining(character):
            ranks[character] = rank
        apart = unicodedata.normalize("NFD", character)
        if apart != character:
            parts[character] = apart
            if unicodedata.is_normalized("NFC", character):
                composites[unicodedata.normalize("NFC", apart[:-1]) + apart[-1]] = character
    return parts, ranks, composites
