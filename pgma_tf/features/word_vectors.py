"""A text's mean word vector (appendix B)."""

import functools
import re
import sys

import numpy as np
import tensorflow as tf

from pgma_tf.data.vectors import locate_vectors, read_vectors
from pgma_tf.errors import UserError
from pgma_tf.features.base import Extractor, Graph
from pgma_tf.features.spelling import Composer, characters, lookup_table
from pgma_tf.storage import Arrays, pack_texts, unpack_texts

_FULL_VOCABULARY = 100_000  # A smaller file is an excerpt, or of characters alone.
_FEWEST_KNOWN = 0.25  # Of the characters in the first task's tokens.
_JOINERS = "\u200c\u200d"  # Within words of Indic scripts and of Persian.


class MeanWordVector(Extractor):
    """Averages the vectors of a text's lower-cased tokens. With no known token, it gives zeros."""

    reads_text = True

    def fit(self, x: np.ndarray, y: np.ndarray) -> Arrays:
        """Reads the vectors. The model keeps those of every token that a later task may bring."""
        path = locate_vectors(self.config)
        takes_words = self.config.features.tokens == "words"
        words, vectors, count = read_vectors(path, lambda word: takes_words or len(word) == 1)
        tokens = [t for text in x[:: len(x) // 1000 + 1] for t in self._tokens(text)]
        known = set(words)
        share = len("".join(filter(known.__contains__, tokens))) / max(len("".join(tokens)), 1)
        if share < _FEWEST_KNOWN:
            raise UserError(
                f"Only {share:.0%} of these texts have a vector in {path}. Check the language of "
                "config.features.vectors. Chinese needs config.features.tokens=characters."
            )
        arrays = {"words": pack_texts(words), "vectors": vectors}
        return arrays | ({"words_in_file": np.array(count)} if count > len(words) else {})

    def restore(self, arrays: Arrays) -> None:
        """Indexes the vocabulary."""
        self._rows = {word: row for row, word in enumerate(unpack_texts(arrays["words"]))}
        self._vectors = arrays["vectors"]
        self._character_rows = np.full(sys.maxunicode + 1, -1, np.int32)
        for word, row in self._rows.items():
            if len(word) == 1 and not word.isspace():
                self._character_rows[ord(word)] = row
        self.is_stand_in = int(arrays.get("words_in_file", len(self._vectors))) < _FULL_VOCABULARY

    def transform(self, x: np.ndarray) -> np.ndarray:
        """Returns each text's mean vector."""
        means = np.zeros((len(x), self._vectors.shape[1]), np.float32)
        for mean, text in zip(means, x, strict=True):
            if len(rows := self._known_rows(text)):
                mean[:] = self._vectors.take(rows, axis=0).mean(axis=0)
        return means

    def graph(self) -> Graph:
        """Tokenises in TensorFlow, and averages."""
        rows = {word: row for word, row in self._rows.items() if self._tokens(word) == [word]}
        table, compose = lookup_table(rows, -1), Composer()
        vectors = tf.Variable(self._vectors)

        def function(x: tf.Tensor) -> tf.Tensor:
            x = tf.strings.lower(compose(x), "utf-8")
            if self.config.features.tokens == "words":
                gaps = rf"(^|[^\pL\pN\pM_{_JOINERS}])[^\pL\pN_]*"
                tokens = tf.strings.split(tf.strings.regex_replace(x, gaps, " "))
            else:
                tokens = tf.strings.unicode_split(x, "UTF-8")
            found = tokens.with_values(table.lookup(tokens.values))
            return self._pooled(tf.gather(vectors, tf.ragged.boolean_mask(found, found >= 0)))

        spec = tf.TensorSpec((None,), tf.string, name="x")
        return Graph(spec, function, [table, compose, vectors])

    def _pooled(self, texts: tf.RaggedTensor) -> tf.Tensor:
        """Is `transform` for export, given the vectors of each text's known tokens."""
        return tf.math.unsorted_segment_mean(texts.values, texts.value_rowids(), texts.nrows())

    def _known_rows(self, text: str) -> np.ndarray:
        if self.config.features.tokens == "words":
            return np.array([self._rows[t] for t in self._tokens(text) if t in self._rows], int)
        # An article has a thousand characters, which are looked up all at once.
        points = np.frombuffer(text.lower().encode("utf-32-le", "surrogatepass"), "<u4")
        rows = self._character_rows[points]
        return rows[rows >= 0]

    def _tokens(self, text: str) -> list[str]:
        return _pattern(self.config.features.tokens).findall(text.lower())


@functools.cache
def _pattern(unit: str) -> re.Pattern[str]:
    """To Python, a combining mark such as a vowel sign of Hindi is no part of a word."""
    mark = rf"(?![\0-\x7f])[{characters('M')}{_JOINERS}]"  # ASCII skips the slow search of these.
    return re.compile(rf"\w+(?:{mark}\w*)*" if unit == "words" else r"\S")
