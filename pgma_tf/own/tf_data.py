"""Reads a `tf.data.Dataset`, with the class names that Keras' folder loaders give it."""

import unicodedata
from collections.abc import Sequence

import numpy as np
import tensorflow as tf

from pgma_tf.data.dataset import Label
from pgma_tf.errors import UserError
from pgma_tf.own import limits
from pgma_tf.own.readers.labels import typed_labels
from pgma_tf.own.readers.records import Records


def labelled(
    dataset: tf.data.Dataset, classes: Sequence[Label]
) -> tuple[np.ndarray, np.ndarray | None]:
    """Returns the inputs and the labels. `classes` are those that the model has so far.

    Keras numbers the classes of each folder from 0, so only their names tell two tasks apart.
    """
    x, y = from_dataset(dataset)
    names = _class_names(dataset)
    if y is None or not names or y.dtype == object:
        return x, y
    is_one_hot = y.ndim == 2 and y.shape[1] == len(names) > 1
    numbers = y.argmax(axis=1) if is_one_hot else y.ravel().astype(int)
    if len(numbers) != len(x) or numbers.min() < 0 or numbers.max() >= len(names):
        return x, y  # The caller gave Keras a list of labels.
    spelt = np.array([unicodedata.normalize("NFC", name) for name in names], object)
    return x, typed_labels(Records(x, spelt[numbers]), classes)


def _class_names(dataset: tf.data.Dataset) -> tuple[str, ...]:
    """Finds the names, which Keras' own attribute does not carry through `map` or `prefetch`."""
    if names := getattr(dataset, "class_names", None):
        return tuple(map(str, names))
    if not _keeps_labels(dataset):
        return ()
    found = set(map(_class_names, dataset._inputs()))
    if len(found) > 1 and all(found):
        raise UserError(
            "The data set joins folders with different classes, and Keras numbers each folder's "
            "from 0. Learn them one after the other, or load them as one folder."
        )
    return found.pop() if len(found) == 1 else ()


def _keeps_labels(dataset: tf.data.Dataset) -> bool:
    """Tells whether a step of a pipeline hands its labels on as they are."""
    if "Map" not in type(dataset).__name__:
        return True
    graph = dataset._functions()[0].function.graph
    if len(graph.inputs) < 2 or len(graph.outputs) != 2:
        return False
    label = graph.outputs[1]
    while label.op.type == "Identity":
        label = label.op.inputs[0]
    return label is graph.inputs[1]


def from_dataset(
    dataset: tf.data.Dataset, example_rank: int | None = None
) -> tuple[np.ndarray, np.ndarray | None]:
    """Returns the inputs and labels of a finite data set of (x, y) or of x, batched or not."""
    spec = dataset.element_spec
    parts = spec if isinstance(spec, tuple) else (spec,)
    if len(parts) > 2 or not all(isinstance(part, tf.TensorSpec) for part in parts):
        raise UserError("A data set must yield (x, y) tensors. With TFDS, use as_supervised=True.")
    if dataset.cardinality() == tf.data.INFINITE_CARDINALITY:
        raise UserError("The data set never ends. Leave out .repeat(): learn makes its own epochs.")
    is_single = parts[-1].shape.rank == (0 if len(parts) == 2 else example_rank)
    batches, rows = [], 0
    try:
        for batch in (dataset.batch(1024) if is_single else dataset).as_numpy_iterator():
            batches.append(batch if isinstance(batch, tuple) else (batch,))
            x = batches[-1][0]
            rows += len(x)
            limits.check_size("The data set", (rows, *x.shape[1:]), x.itemsize)
        if not batches:
            raise UserError("The data set is empty.")
        x, *y = (_decoded(np.concatenate(column)) for column in zip(*batches, strict=True))
    except UserError:
        raise
    except (tf.errors.InvalidArgumentError, TypeError, ValueError) as error:
        raise UserError(
            f"The data set's examples must have one shape, and one label each: {error}"
        ) from error
    return x, y[0] if y else None


def _decoded(array: np.ndarray) -> np.ndarray:
    if array.dtype != object:
        return array
    return np.array([item.decode() for item in array.ravel()], object).reshape(array.shape)
