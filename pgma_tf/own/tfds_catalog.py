"""Reads any classification data set of the tensorflow-datasets catalogue."""

import contextlib
import io

import tensorflow as tf
import tensorflow_datasets as tfds

from pgma_tf import console
from pgma_tf.config import Config
from pgma_tf.data import files, transfer
from pgma_tf.errors import UserError, unknown
from pgma_tf.own import limits
from pgma_tf.own.readers import Records
from pgma_tf.own.tf_data import from_dataset

_SIDE = 128  # Images that differ in size are stretched to this.


def read_parts(data: Config) -> dict[str, Records]:
    """Returns the training split, and the validation and test splits that have labels."""
    builder = _builder(data.tfds)
    _check_is_classification(builder)
    if not builder.is_prepared():
        _prepare(builder, data)
    names = list(builder.info.splits)
    train = "train" if "train" in names else names[0]
    parts = {"train": _read(builder, train)}
    for name in ("validation", "test"):
        if name in names and name != train and ((part := _read(builder, name)).y >= 0).all():
            parts[name] = part
    return parts


def _builder(name: str) -> tfds.core.DatasetBuilder:
    known = tfds.list_builders(with_community_datasets=False)
    if (base := name.partition("/")[0].partition(":")[0]) not in known:
        raise unknown("TFDS data set", base, known)
    try:
        return tfds.builder(name)
    except Exception as error:
        raise UserError(f"TFDS cannot open {name}: {str(error)[:400]}") from error


def _check_is_classification(builder: tfds.core.DatasetBuilder) -> None:
    keys, features = builder.info.supervised_keys, builder.info.features
    is_pair = keys and all(isinstance(key, str) for key in keys)
    if not is_pair or not isinstance(features[keys[1]], tfds.features.ClassLabel):
        raise UserError(
            f"TFDS's {builder.name} is not one input and one class an example. Save what you need "
            "of it as an .npz file, and give that as config.data.path."
        )


def _prepare(builder: tfds.core.DatasetBuilder, data: Config) -> None:
    folder = files.data_roots(data)[0] / builder.name
    infos = builder.url_infos or {}
    missing = [url for url, info in infos.items() if not (folder / str(info.filename)).is_file()]
    advice = f"Put its files in {folder}, or set TFDS_DATA_DIR to a folder with a prepared copy."
    if missing and (reason := transfer.why_unreachable(missing[0])):
        raise UserError(f"{reason}\n{advice}")
    if not console.is_terminal():
        tfds.disable_progress_bar()
    console.say(f"Preparing {builder.name} in {builder.data_dir}. This is done once.")
    manual = folder if folder.is_dir() else None
    options = tfds.download.DownloadConfig(manual_dir=manual, try_download_gcs=False)
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            builder.download_and_prepare(download_config=options)
    except Exception as error:  # A builder raises whatever its own code does.
        reason = str(error)[:400]
        raise UserError(f"TFDS cannot prepare {builder.name}: {reason}\n{advice}") from error


def _read(builder: tfds.core.DatasetBuilder, split: str) -> Records:
    examples = builder.as_dataset(split, as_supervised=True)
    spec = examples.element_spec[0]
    if not isinstance(spec, tf.TensorSpec):  # Named numbers, as in TFDS's tables.
        if any(part.dtype == tf.string or part.shape.rank for part in tf.nest.flatten(spec)):
            raise UserError(f"TFDS's {builder.name} has several kinds of input. Use an .npz file.")
        examples = examples.map(
            lambda x, y: (tf.stack([tf.cast(v, tf.float32) for v in tf.nest.flatten(x)]), y)
        )
    elif spec.shape.rank == 3 and not spec.shape.is_fully_defined():
        examples = examples.map(lambda x, y: (_stretched(x), y))
    spec = examples.element_spec[0]
    shape = (builder.info.splits[split].num_examples, *(size or 1 for size in spec.shape))
    limits.check_size(builder.name, shape, spec.dtype.size)
    x, y = from_dataset(examples)
    assert y is not None
    return Records(x, y.astype(object))


def _stretched(image: tf.Tensor) -> tf.Tensor:
    resized = tf.image.resize(image, (_SIDE, _SIDE), antialias=True)
    return tf.saturate_cast(tf.round(resized), image.dtype)
