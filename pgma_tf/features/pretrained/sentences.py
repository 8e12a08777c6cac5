"""A frozen pretrained sentence encoder."""

import collections
import functools
import json
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from pgma_tf import storage
from pgma_tf.features.base import Graph
from pgma_tf.features.pretrained import hub
from pgma_tf.features.pretrained.extractors import Pretrained, packed_model, unpacked_model
from pgma_tf.features.pretrained.networks import SentenceBERT
from pgma_tf.storage import Arrays
from pgma_tf.training.chunks import in_chunks, traced

_TOKENS_AT_ONCE = 2048
_MARKS = 2  # The tokens that open and close each of BERT's inputs.


class SentenceModel(Pretrained):
    """A sentence-transformers model of the BERT family.

    A text that is too long for the model is cut into equal windows, whose features are averaged.
    """

    reads_text = True

    def fit(self, x: np.ndarray, y: np.ndarray) -> Arrays:
        """Reads the model and its tokenizer."""
        folder = hub.locate(self.config.features.model)
        settings = hub.read_settings(folder / "config.json")
        pooling = folder / "1_Pooling" / "config.json"
        if not (
            (settings.get("model_type"), settings.get("hidden_act")) == ("bert", "gelu")
            and pooling.exists()
            and _is_mean_pooled(hub.read_settings(pooling))
        ):
            raise self.unsupported("a model for texts: a sentence-transformers BERT, mean-pooled")
        stages = [m["type"].rpartition(".")[2] for m in hub.read_settings(folder / "modules.json")]
        if set(stages) - {"Transformer", "Pooling", "Normalize"}:
            raise self.unsupported(f"supported, as its stages are {', '.join(stages)}")
        settings["normalize"] = "Normalize" in stages
        settings["window"] = _most_tokens(folder, settings)
        tokenizer = hub.read_settings(folder / "tokenizer.json")
        # We give it texts in NFC. An export's callers use it by themselves, and may not.
        steps = [{"type": "NFC"}, *filter(None, [tokenizer.get("normalizer")])]
        tokenizer["normalizer"] = {"type": "Sequence", "normalizers": steps}
        tokenizer |= {"padding": None, "truncation": None}
        packed = storage.pack_texts([json.dumps(tokenizer, ensure_ascii=False)])
        return packed_model(settings, hub.read_weights(folder)) | {"tokenizer": packed}

    def restore(self, arrays: Arrays) -> None:
        """Builds the network."""
        settings, weights = unpacked_model(arrays)
        self.network = SentenceBERT(settings, weights)
        # Before format 3 there were no windows, and the tokenizer itself cut a text short.
        self._window = settings.get("window", settings["max_position_embeddings"])
        self.tokenizer_json = storage.unpack_texts(arrays["tokenizer"])[0]
        self._compiled = traced(self.network, tf.TensorSpec((None, None), tf.int32))

    @functools.cached_property
    def _encode(self) -> Callable[[str], Any]:
        hub.require_extra()
        import tokenizers

        tokenizer: Any = tokenizers.Tokenizer.from_str(self.tokenizer_json)
        # From version 1 on, a tokenizer encodes only once it is compiled.
        return (tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer).encode

    def transform(self, x: np.ndarray) -> np.ndarray:
        """Runs the network on windows of equal length together, so that none is padded."""
        by_length = collections.defaultdict(list)
        for row, text in enumerate(x):
            first, *tokens, last = self._encode(text).ids
            count = max(math.ceil(len(tokens) / (self._window - _MARKS)), 1)
            for k in range(count):
                window = tokens[k * len(tokens) // count : (k + 1) * len(tokens) // count]
                by_length[len(window) + _MARKS].append((row, 1 / count, [first, *window, last]))
        features = np.zeros((len(x), self.network.width), np.float32)
        for length, windows in by_length.items():
            rows, shares, ids = zip(*windows, strict=True)
            at_once = _TOKENS_AT_ONCE // length + 1
            outputs = in_chunks(self._compiled, np.array(ids, np.int32), at_once)
            np.add.at(features, list(rows), np.array(shares, np.float32)[:, None] * outputs)
        return self.network.finished(features).numpy()

    def graph(self) -> Graph:
        """TensorFlow has no such tokenizer, so this takes rows of token ids, padded with -1."""

        def one(padded: tf.Tensor) -> tf.Tensor:
            ids = tf.boolean_mask(padded, padded >= 0)
            length = tf.size(ids) - _MARKS
            count = tf.maximum(-(-length // (self._window - _MARKS)), 1)

            def of_window(k: tf.Tensor) -> tf.Tensor:
                window = ids[1 + k * length // count : 1 + (k + 1) * length // count]
                return self.network(tf.concat([ids[:1], window, ids[-1:]], 0)[None])[0]

            windows = tf.map_fn(of_window, tf.range(count), fn_output_signature=row)
            return self.network.finished(tf.reduce_mean(windows, axis=0))

        row = tf.TensorSpec((self.network.width,))
        return Graph(
            tf.TensorSpec((None, None), tf.int32, name="x"),
            lambda x: tf.map_fn(one, x, fn_output_signature=row),
            files={"tokenizer.json": self.tokenizer_json},
        )


def _is_mean_pooled(pooling: dict[str, Any]) -> bool:
    mode = pooling.get("pooling_mode")
    return pooling.get("pooling_mode_mean_tokens") or mode in ("mean", ["mean"])


def _most_tokens(folder: Path, settings: dict[str, Any]) -> int:
    """From version 5.4 on, sentence-transformers keeps this limit with the tokenizer."""
    places = {"sentence_bert_config": "max_seq_length", "tokenizer_config": "model_max_length"}
    for name, key in places.items():
        path = folder / f"{name}.json"
        if path.exists() and (limit := hub.read_settings(path).get(key)):
            return min(limit, settings["max_position_embeddings"])
    return settings["max_position_embeddings"]
