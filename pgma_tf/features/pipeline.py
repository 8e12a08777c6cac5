"""An extractor, the scaling of its output, and their cache."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from pgma_tf import console, storage
from pgma_tf.config import Config
from pgma_tf.errors import UserError
from pgma_tf.features.base import Extractor, Numbers, Pixels
from pgma_tf.features.cnn import TrainedCNN
from pgma_tf.features.word_vectors import MeanWordVector
from pgma_tf.methods.base import InputSpec
from pgma_tf.storage import Arrays

EXTRACTORS: dict[str, type[Extractor]] = {
    "pixels": Pixels,
    "numbers": Numbers,
    "cnn": TrainedCNN,
    "word_vectors": MeanWordVector,
}

_BLOCK = 2048  # Examples in one cache entry: an interrupted extraction loses at most one.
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
        self._cache = cache if self.extractor.is_costly else None
        self._key = (_CACHE_VERSION, config.features.to_dict(), self.fingerprint)

    @classmethod
    def fit(
        cls, config: Config, x: np.ndarray, y: np.ndarray, cache: Path | None = None
    ) -> "Features":
        """Fits features to the first task.

        A cache entry is named by the settings (the seed among them) and by the examples and
        labels themselves, so another copy of the data or another first task never meets it.
        """
        kind = _kind_for(x) if config.features.kind == "auto" else config.features.kind
        extractor = EXTRACTORS[kind](config, x.shape[1:])
        _check_sort(extractor, x)
        key = (_CACHE_VERSION, config.features.to_dict(), x, y)
        fitted = _cached(cache if extractor.is_costly else None, key, lambda: extractor.fit(x, y))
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
        return InputSpec(self._shape, is_pixels=True)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """Returns the features of raw inputs."""
        x = self._in_shape(x)
        blocks = []
        with console.progress_bar("Features", len(x), delay=1) as bar:
            for start in range(0, max(len(x), 1), _BLOCK):
                blocks.append(self._extract(x[start : start + _BLOCK]))
                bar.update(len(blocks[-1]))
        rows = np.concatenate(blocks)
        if "mean" in self.arrays:
            rows -= self.arrays["mean"]
            rows /= self.arrays["scale"]
        return rows

    def _extract(self, x: np.ndarray) -> np.ndarray:
        key = (*self._key, x)
        return _cached(self._cache, key, lambda: {"rows": self.extractor.transform(x)})["rows"]

    def _in_shape(self, x: np.ndarray) -> np.ndarray:
        """Checks `x` against the first task. A grey image may come with or without its channel."""
        _check_sort(self.extractor, x)
        if self._shape not in (x.shape[1:], (*x.shape[1:], 1)) and x.shape[1:] != (*self._shape, 1):
            raise UserError(
                f"The examples have shape {x.shape[1:]}, but this model takes {self._shape}. "
                "Give them in the shape of its first task, one example a row."
            )
        return x.reshape(len(x), *self._shape)


def _kind_for(x: np.ndarray) -> str:
    if x.dtype == object:
        return "word_vectors"
    return "pixels" if x.dtype == np.uint8 and x.ndim > 2 else "numbers"


def _check_sort(extractor: Extractor, x: np.ndarray) -> None:
    if extractor.reads_text != (x.dtype == object):
        wanted, given = ("texts", "numbers") if extractor.reads_text else ("numbers", "texts")
        raise UserError(f"This model's features (config.features.kind) take {wanted}, not {given}.")


def _cached(folder: Path | None, key: tuple[Any, ...], compute: Callable[[], Arrays]) -> Arrays:
    if folder is None:
        return compute()
    path = folder / f"{storage.digest(*key)}.npz"
    arrays = storage.read_cached(path)
    if arrays is None:
        arrays = compute()
        storage.write_arrays(path, arrays)
    return arrays
