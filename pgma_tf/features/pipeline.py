"""An extractor, the scaling of its output, and their cache."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np

from pgma_tf import storage
from pgma_tf.config import Config
from pgma_tf.errors import UserError
from pgma_tf.features.base import Extractor, Graph, Numbers, Pixels, ScaledColumns
from pgma_tf.features.cache import cached, extract
from pgma_tf.features.cnn import TrainedCNN
from pgma_tf.features.pretrained import ImageModel, KerasModel, SentenceModel
from pgma_tf.features.word_vectors import MeanWordVector
from pgma_tf.methods.base import InputSpec
from pgma_tf.storage import Arrays

EXTRACTORS: dict[str, type[Extractor]] = {
    "pixels": Pixels,
    "numbers": Numbers,
    "columns": ScaledColumns,
    "cnn": TrainedCNN,
    "word_vectors": MeanWordVector,
    "image_model": ImageModel,
    "sentence_model": SentenceModel,
    "keras_model": KerasModel,
}

_CACHE_VERSION = 1  # Part of every key: raise it when a cached extractor's code changes.


class Features:
    """The frozen first stage of a model.

    Pixels are scaled to [0, 1]. Other features lose the first task's mean and are divided by one
    number, their overall standard deviation in that task.
    """

    def __init__(
        self, config: Config, description: dict[str, Any], arrays: Arrays, cache: Path | None = None
    ) -> None:
        """Restores features from their `description` and `arrays`; `fit` makes new ones."""
        self.description = description
        self.arrays = arrays
        self._shape = tuple(description["example_shape"])
        self.extractor = EXTRACTORS[description["kind"]](config, self._shape)
        fitted = storage.under_prefix("extractor", arrays)
        self.extractor.restore(fitted)
        self.fingerprint = storage.digest(*(fitted[name] for name in sorted(fitted)))
        name = storage.digest(*_cache_key(self.extractor), self.fingerprint)
        self._cache = cache / name if cache and self.extractor.is_costly else None

    @classmethod
    def fit(
        cls, config: Config, x: np.ndarray, y: np.ndarray, cache: Path | None = None
    ) -> "Features":
        """Fits features to the first task.

        A cache entry is named by the settings (the seed among them) and by the examples and
        labels themselves, so another copy of the data or another first task never meets it.
        """
        kind = _kind_for(config.features, x)
        extractor = EXTRACTORS[kind](config, x.shape[1:])
        _check_sort(extractor, x)
        fitted = _fitted(extractor, x, y, cache if extractor.is_trained else None)
        description = {"kind": kind, "example_shape": x.shape[1:]}
        features = cls(config, description, storage.with_prefix("extractor", fitted), cache)
        if kind != "pixels":
            rows = features(x)
            mean = rows.mean(axis=0, dtype=np.float64).astype(np.float32)
            scale = np.sqrt(np.square(rows - mean).mean(dtype=np.float64)) or 1.0
            features.arrays |= {"mean": mean, "scale": np.array(scale, np.float32)}
        return features

    @property
    def spec(self) -> InputSpec:
        """What the rows are."""
        if "mean" in self.arrays:
            return InputSpec(self.arrays["mean"].shape, is_pixels=False)
        assert isinstance(self.extractor, Pixels)
        return InputSpec(self.extractor.shape, is_pixels=True)

    def graph(self) -> Graph:
        """Returns the same map in TensorFlow operations alone."""
        graph = self.extractor.graph()
        mean, scale = self.arrays.get("mean", 0.0), self.arrays.get("scale", 1.0)
        return dataclasses.replace(graph, function=lambda x: (graph.function(x) - mean) / scale)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """Returns the features of raw inputs."""
        rows = extract(self._in_shape(x), self.extractor.transform, self._cache)
        if "mean" in self.arrays:
            rows -= self.arrays["mean"]
            rows /= self.arrays["scale"]
        return rows

    def _in_shape(self, x: np.ndarray) -> np.ndarray:
        """Checks `x` against the first task. A grey image may come with or without its channel."""
        _check_sort(self.extractor, x)
        if self._shape not in (x.shape[1:], (*x.shape[1:], 1)) and x.shape[1:] != (*self._shape, 1):
            raise UserError(
                f"The examples have shape {x.shape[1:]}, but this model takes {self._shape}. "
                "Give them in the shape of its first task, one example a row."
            )
        return x.reshape(len(x), *self._shape)


def _fitted(extractor: Extractor, x: np.ndarray, y: np.ndarray, cache: Path | None) -> Arrays:
    if cache is None:
        return extractor.fit(x, y)
    key = (*_cache_key(extractor), x, y)
    checkpoint = cache / f"{storage.digest(*key)}.checkpoint.npz"
    fitted = cached(cache, key, lambda: extractor.fit_resumably(x, y, checkpoint))
    if checkpoint.exists():  # A cache that is complete may be read-only.
        checkpoint.unlink(missing_ok=True)
    return fitted


def _kind_for(features: Config, x: np.ndarray) -> str:
    if features.model:
        if features.model.endswith(".keras"):
            return "keras_model"
        return "sentence_model" if x.dtype == object else "image_model"
    if features.kind != "auto":
        return features.kind
    if x.dtype == object:
        return "word_vectors"
    return "pixels" if x.dtype == np.uint8 and x.ndim > 2 else "numbers"


def _check_sort(extractor: Extractor, x: np.ndarray) -> None:
    if extractor.reads_text != (x.dtype == object):
        wanted, given = ("texts", "numbers") if extractor.reads_text else ("numbers", "texts")
        raise UserError(f"This model's features (config.features.kind) take {wanted}, not {given}.")


def _cache_key(extractor: Extractor) -> tuple[Any, ...]:
    settings = {name: extractor.config.features[name] for name in extractor.settings}
    return _CACHE_VERSION, type(extractor).__name__, extractor.example_shape, settings
