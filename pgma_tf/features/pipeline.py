"""An extractor, the scaling of its output, and their cache."""

import dataclasses
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from pgma_tf import console, runtime, storage
from pgma_tf.config import Config, plugins
from pgma_tf.data import few_rows
from pgma_tf.data.dataset import InputSpec, count_incomplete
from pgma_tf.errors import UserError
from pgma_tf.features import choose, column_scales, input_scale
from pgma_tf.features.base import Extractor, Graph, Numbers, Pixels
from pgma_tf.features.cache import cached, extract, fill
from pgma_tf.features.image_layouts import channels_last
from pgma_tf.storage import Arrays, code_hash

_CHECKED = 8  # Cached rows of an outside extractor that are computed again.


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
        extractor_class = plugins.class_for("features.kind", description["kind"])
        self.extractor = extractor_class(config, self._shape)
        self._watched = None if self.extractor.reads_pixels else description.get("inputs")
        fitted = storage.under_prefix("extractor", arrays)
        self.extractor.restore(fitted)
        self.fingerprint = storage.digest(*(fitted[name] for name in sorted(fitted)))
        name = storage.digest(*_cache_key(self.extractor), self.fingerprint)
        self._cache = cache / name if cache and self.extractor.is_costly else None

    @classmethod
    def fit(
        cls,
        config: Config,
        x: np.ndarray,
        y: np.ndarray,
        cache: Path | None = None,
        fitted: Arrays | None = None,
        later: Sequence[np.ndarray] = (),
    ) -> "Features":
        """Fits features to the first task, or only their scaling if the extractor is `fitted`.

        A cache entry is named by the settings (the seed among them) and by the examples and
        labels themselves, so another copy of the data or another first task never meets it.
        Nothing is fitted to the `later` inputs. Their costly features are only cached now, so
        that one progress bar covers the whole wait.
        """
        kind = choose.kind_for(config.features, x)
        extractor_class = plugins.class_for("features.kind", kind)
        if extractor_class.reads_pixels:
            x = channels_last(x)
        extractor = extractor_class(config, x.shape[1:])
        _check_sort(extractor, x)
        fitted = fitted or _fitted(extractor, x, y, cache if extractor.is_trained else None)
        description: dict[str, Any] = {"kind": kind, "example_shape": x.shape[1:]}
        if not extractor.reads_text:
            description["inputs"] = input_scale.describe(x)
        features = cls(config, description, storage.with_prefix("extractor", fitted), cache)
        if features._cache and later:
            parts = [features._in_shape(part, watches=False) for part in (x, *later)]
            fill(np.concatenate(parts), features.extractor, features._cache)
        if isinstance(extractor, Numbers):
            rows = few_rows.for_scales(column_scales.sample_of(features(x)), is_first=True)
            features.arrays |= _moments(column_scales.without_wild_cells(rows))
        elif not isinstance(extractor, Pixels):
            features.arrays |= _moments(features(x))
        return features

    def extended(self, x: np.ndarray, categorical: Collection[int] = ()) -> "Features":
        """Returns these features, with the type and scale of any column that `x` first fills."""
        choose.require_table(self.description["kind"], categorical)
        if not (changed := self.extractor.extend(self._in_shape(x, watches=False), categorical)):
            return self
        arrays = self.arrays | storage.with_prefix("extractor", changed)
        description = self.description | {"inputs": input_scale.describe(x)}
        return Features(self.extractor.config, description, arrays)

    @property
    def spec(self) -> InputSpec:
        """What the rows are."""
        if isinstance(self.extractor, Pixels):
            return InputSpec(self.extractor.shape, is_pixels=True)
        mean, scale = self.arrays["mean"], self.arrays["scale"]
        if isinstance(self.extractor, Numbers):
            return InputSpec(mean.shape, is_pixels=False, categories=self.extractor.category_values)
        return InputSpec(mean.shape, is_pixels=False, is_embedding=True, zero=-mean / scale)

    def graph(self) -> Graph:
        """Returns the same map in TensorFlow operations alone."""
        graph = self.extractor.graph()

        def function(x: tf.Tensor) -> tf.Tensor:
            rows = graph.function(x) - self.arrays.get("mean", 0.0)
            # A graph multiplies by the reciprocal, which in float32 would round unlike NumPy.
            scale = np.float64(self.arrays.get("scale", 1.0))
            rows = tf.cast(tf.cast(rows, tf.float64) / scale, tf.float32)
            if self.extractor.takes_missing:
                return tf.where(tf.math.is_nan(rows), 0.0, rows)
            return rows

        return dataclasses.replace(graph, function=function)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """Returns the features of raw inputs."""
        x = self._in_shape(x)
        rows = extract(x, self.extractor, self._cache)
        if self._cache and len(x) and not _is_ours(self.extractor):
            # Its output may depend on more than its code, such as a file or a library.
            some = slice(None, None, len(x) // _CHECKED + 1)
            fresh = self.extractor.transform(x[some])
            if fresh.shape != rows[some].shape or not _are_close(fresh, rows[some]):
                console.say(f"The extractor no longer gives what {self._cache} holds; ignoring it.")
                self._cache, rows = None, extract(x, self.extractor)
        if "mean" in self.arrays:
            rows -= self.arrays["mean"]
            rows /= self.arrays["scale"]
            if self.extractor.takes_missing and count_incomplete(rows):
                rows[np.isnan(rows)] = 0
        return rows

    def _in_shape(self, x: np.ndarray, watches: bool = True) -> np.ndarray:
        """Checks `x` against the first task. A grey image may come with or without its channel."""
        _check_sort(self.extractor, x)
        if self.extractor.reads_pixels and x.shape[1:] != self._shape:
            x = channels_last(x)
        if self._shape not in (x.shape[1:], (*x.shape[1:], 1)) and x.shape[1:] != (*self._shape, 1):
            raise UserError(
                f"The examples have shape {x.shape[1:]}, but this model takes {self._shape}. "
                "Give them in the shape of its first task, one example a row."
            )
        if (
            watches
            and self._watched
            and len(x)
            and (notice := input_scale.difference(self._watched, x))
        ):
            console.say(notice)
            self._watched = None  # Once is enough.
        return x.reshape(len(x), *self._shape)


def _moments(rows: np.ndarray) -> Arrays:
    """Returns each column's mean, and the deviation that remains overall. It overwrites `rows`."""
    if count_incomplete(rows):
        counts = np.maximum((~np.isnan(rows)).sum(axis=0), 1)
        np.copyto(rows, np.nansum(rows, axis=0, dtype=np.float64) / counts, where=np.isnan(rows))
    mean = rows.mean(axis=0, dtype=np.float64).astype(np.float32)
    rows -= mean
    deviation = np.sqrt(np.square(rows, out=rows).mean(dtype=np.float64)) or 1.0
    return {"mean": mean, "scale": np.array(deviation, np.float32)}


def _fitted(extractor: Extractor, x: np.ndarray, y: np.ndarray, cache: Path | None) -> Arrays:
    if cache is None:
        return extractor.fit(x, y)
    key = (*_cache_key(extractor), x, y)
    extractor.checkpoint = cache / f"{storage.digest(*key)}-checkpoint.json"
    fitted = cached(cache, key, lambda: extractor.fit(x, y))
    if extractor.checkpoint.exists():  # A cache that is complete may be read-only.
        storage.remove_bundle(extractor.checkpoint)
    return fitted


def _check_sort(extractor: Extractor, x: np.ndarray) -> None:
    if extractor.reads_text != (x.dtype == object):
        wanted, given = ("texts", "numbers") if extractor.reads_text else ("numbers", "texts")
        raise UserError(f"This model's features (config.features.kind) take {wanted}, not {given}.")
    if not extractor.takes_missing and count_incomplete(x):
        raise UserError("x holds a NaN, and this model's features take no missing values. Fill it.")


def _cache_key(extractor: Extractor) -> tuple[Any, ...]:
    config, kind = extractor.config, type(extractor)
    keys = [*extractor.reads, *plugins.declared_keys(kind)]
    settings = {key.removeprefix("features."): config[key] for key in keys}
    if config.features.precision == "fastest":  # Machines that share a cache may differ in that.
        settings["precision"] = runtime.precision_for("fastest")
    name = kind.__name__ if _is_ours(extractor) else repr(kind) + code_hash.of_class(kind)
    return extractor.version, name, extractor.example_shape, settings


def _is_ours(extractor: Extractor) -> bool:
    return type(extractor).__module__.startswith("pgma_tf.")


def _are_close(a: np.ndarray, b: np.ndarray) -> bool:
    return np.allclose(a, b, rtol=0, atol=1e-3 * np.nanmax(np.abs(a)), equal_nan=True)
