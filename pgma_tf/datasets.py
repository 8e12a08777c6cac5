"""Loads the data set that a config names: the digits, one of the paper's, or the user's."""

import dataclasses
import functools
import pkgutil

import numpy as np

from pgma_tf.config import Config, plugins
from pgma_tf.data import sources
from pgma_tf.data.catalog import CATALOG, DIGITS
from pgma_tf.data.classes import with_classes
from pgma_tf.data.dataset import Dataset, Examples, hold_out
from pgma_tf.errors import UserError, unknown


def _digits(data: Config) -> Dataset:
    """scikit-learn's digits. 30% are held out, and as for MNIST, 30% of those are validation."""
    from sklearn.datasets import load_digits

    digits = load_digits()
    held, train = hold_out(Examples(digits.images.astype(np.uint8)[..., None], digits.target), 0.3)
    return Dataset(train, *hold_out(held, 0.3), DIGITS, {"copy": "scikit-learn"})


# The loaders of users' data go by their names, so a run on any other data never imports them.
LOADERS = {
    "digits": "pgma_tf.datasets:_digits",
    "custom": "pgma_tf.own.custom:load_custom",
    **dict.fromkeys(CATALOG, "pgma_tf.data.sources:load"),
}
_OUTSIDE_LOADER = "pgma_tf.own.custom:load_outside"
_CUSTOM_CHECKSUMS = "pgma_tf.own.custom:checksums_without_reading"


def load_dataset(data: Config) -> Dataset:
    """Returns the data set that `config.data` names."""
    if plugins.is_outside(data.name):
        loader = _OUTSIDE_LOADER
    elif data.name not in LOADERS:
        raise unknown("data set", str(data.name), LOADERS)
    elif (data.path or data.tfds) and data.name != "custom":
        raise UserError("config.data.path and config.data.tfds go with --config=custom.")
    else:
        loader = LOADERS[data.name]
    dataset = pkgutil.resolve_name(loader)(data)
    usual = {"name": data.name, "copy": "only", "same_as_paper": False}
    dataset = dataclasses.replace(dataset, origin=usual | dataset.origin)
    return with_classes(dataset, data.class_order)


def checksums(data: Config) -> dict[str, str] | None:
    """Returns what `origin["sha256"]` would be now, or None for an absent data set of ours."""
    return sources.checksums_on_disk(data) if data.name in CATALOG else users_checksums(data)


@functools.cache
def users_checksums(data: Config) -> dict[str, str] | None:
    """May load the data, so a search's trials share the answer. New work calls `cache_clear`."""
    on_disk = pkgutil.resolve_name(_CUSTOM_CHECKSUMS)(data) if data.name == "custom" else None
    return on_disk or load_dataset(data).origin.get("sha256")
