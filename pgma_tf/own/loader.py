"""Calls a user's own loader, `config.data.name=module:function`, and checks what it returns."""

import dataclasses
from typing import Any

import numpy as np

from pgma_tf import storage
from pgma_tf.config import Config
from pgma_tf.data.dataset import Dataset, Examples
from pgma_tf.errors import UserError
from pgma_tf.own.checks import as_inputs


def checked_dataset(loader: Any, data: Config) -> Dataset:
    """Returns the loader's data set, with a checksum by which a resumed run knows it."""
    dataset = loader(data) if callable(loader) else None
    if not isinstance(dataset, Dataset):
        raise UserError(f"{data.name} must be a function from config.data to a pgma_tf.Dataset.")
    count, splits = len(dataset.class_names), {}
    for name in ("train", "validation", "test"):
        x, y = as_inputs(getattr(dataset, name).x), np.asarray(getattr(dataset, name).y)
        if y.shape != (len(x),) or y.dtype.kind not in "iu" or set(y) != set(range(count)):
            raise UserError(
                f"The {name} labels of {data.name} must be one int for each example, with every "
                f"position in class_names (0 to {count - 1}) and no other."
            )
        splits[name] = Examples(x, y)
    checksum = storage.digest(*(array for part in splits.values() for array in (part.x, part.y)))
    origin = dataset.origin | {"sha256": {"data": checksum}}
    names = tuple(map(str, dataset.class_names))
    return dataclasses.replace(dataset, **splits, class_names=names, origin=origin)  # type: ignore[arg-type]
