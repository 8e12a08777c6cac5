"""Writes a model as a SavedModel, which needs TensorFlow and nothing of this package."""

import contextlib
import os
import re
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from pgma_tf import storage
from pgma_tf.core import Model
from pgma_tf.errors import UserError
from pgma_tf.features.spelling import Composer, lookup_table, stripped
from pgma_tf.own.checks import MISSING
from pgma_tf.own.readers.cells import HASH_BASE, HASH_PRIME, WHOLE_AS_FLOAT
from pgma_tf.storage import ownership
from pgma_tf.storage.columns import Columns
from pgma_tf.training.chunks import in_traced_chunks

_PARTS_OF_AN_EXPORT = {
    "saved_model.pb",
    "fingerprint.pb",
    "variables/variables.index",
    "variables/variables.data-00000-of-00001",
}


def export(model: Model, path: str | os.PathLike[str], overwrite: bool) -> None:
    """Writes the SavedModel. It replaces an earlier export at `path`, and nothing else."""
    graph, method = model.fitted_features.graph(), model.method
    classes, columns = model.labels, model.columns or Columns(())
    target = storage.for_tensorflow(storage.user_path(path).resolve())
    _require_earlier_export(target, graph.files, overwrite)
    dtype = tf.string if isinstance(classes[0], str) else tf.int64
    tables = {}
    for k, categories in columns.categories:
        tables[k] = lookup_table({value: place for place, value in enumerate(categories)}, -1)
    compose = Composer() if tables else None

    def predict(x: Any) -> dict[str, tf.Tensor]:
        if tables:
            x = tf.stack([as_number(k, x[name]) for k, name in enumerate(columns.names)], axis=1)
        rows = graph.function(tf.cast(x, graph.input.dtype))
        logits = tf.ensure_shape(in_traced_chunks(method.logits, rows), (None, method.outputs))
        logits = tf.gather(logits, np.argsort(classes), axis=1)
        labels = tf.gather(module.classes, tf.argmax(logits, axis=1))
        return {"prediction": labels, "probabilities": tf.nn.softmax(logits)}

    def as_number(k: int, column: tf.Tensor) -> tf.Tensor:
        if compose is not None and k in tables:
            plain = tf.strings.regex_replace(compose(stripped(column)), WHOLE_AS_FLOAT, r"\1")
            column = tf.cast(tables[k].lookup(plain), tf.float64)
            if k in columns.hashed:
                column = tf.where(column < 0, _hashes(plain), column)
        return tf.cast(column, tf.float64)

    def signature(dtype: tf.DType) -> Any:
        plain = tf.TensorSpec(graph.input.shape, dtype, graph.input.name)
        return _column_specs(columns, dtype) if tables else plain

    module = tf.Module()
    module.classes = tf.Variable(sorted(classes), dtype=dtype, trainable=False)
    module.columns = tf.Variable(tf.constant(columns.names, tf.string), trainable=False)
    first, has_two_types = signature(graph.input.dtype), graph.input.dtype == tf.float64
    module.__call__ = tf.function(predict, None if has_two_types else [first], autograph=False)
    concrete = module.__call__.get_concrete_function(first)
    if has_two_types:
        module.__call__.get_concrete_function(signature(tf.float32))
    module.resources = [*concrete.variables, *graph.resources, *tables.values(), compose]

    new, old = ownership.partial_beside(target), ownership.partial_beside(target)
    try:
        tf.saved_model.save(module, str(new), signatures=concrete)
        for name, text in graph.files.items():
            (new / "assets.extra").mkdir(exist_ok=True)
            (new / "assets.extra" / name).write_text(text, "utf-8")
        for file in _files_in(new):
            ownership.record(file, str(ownership.sha256(file)))
        with contextlib.suppress(FileNotFoundError):
            shutil.copymode(target, new)
            target.rename(old)
        new.rename(target)
    except OSError as error:
        raise storage.failed("write", path, error) from error
    except tf.errors.OpError as error:
        raise UserError(f"Cannot write {path}: {error}") from error
    finally:
        if old.exists() and not target.exists():
            old.rename(target)
        for folder in (new, old, *ownership.abandoned(target.parent)):
            shutil.rmtree(folder, ignore_errors=True)


def _hashes(values: tf.Tensor) -> tf.Tensor:
    """Returns the hashes that `cells.code_of` does, and -1 for a missing value."""
    letters = tf.cast(tf.strings.unicode_decode(values, "UTF-8").to_tensor(), tf.int64)
    remainders = tf.foldr(
        lambda number, digits: (number * HASH_BASE + digits) % HASH_PRIME,
        tf.transpose(tf.pad(letters, [(0, 0), (0, 1)])),  # TensorFlow cannot fold nothing.
        tf.zeros_like(values, tf.int64),
    )
    hashes = -0.5 - tf.cast(remainders, tf.float64) / HASH_BASE
    is_missing = tf.reduce_any(tf.strings.lower(values)[:, None] == MISSING, axis=1)
    return tf.where(is_missing, -tf.ones_like(hashes), hashes)


def _require_earlier_export(target: Path, extra_files: Iterable[str], overwrite: bool) -> None:
    """The whole folder is replaced, so even `overwrite` allows no file that an export lacks."""
    if target.is_file():
        raise ownership.not_ours(target, "choose another folder")
    expected = _PARTS_OF_AN_EXPORT | {f"assets.extra/{name}" for name in extra_files}
    for file in _files_in(target):
        if file.relative_to(target).as_posix() not in expected:
            raise ownership.not_ours(file, "choose another folder")
        if not overwrite:
            ownership.require_replaceable(file, "give --overwrite (in Python, overwrite=True)")


def _files_in(folder: Path) -> list[Path]:
    found = [path for path in folder.rglob("*") if path.is_symlink() or not path.is_dir()]
    return [path for path in found if path.name != ownership.RECORD]


def _column_specs(columns: Columns, numbers: tf.DType) -> dict[str, tf.TensorSpec]:
    """A signature's names must be plain, so any other becomes `column_` and its position from 1."""
    categorical = dict(columns.categories)
    return {
        name: tf.TensorSpec(
            (None,),
            tf.string if k in categorical else numbers,
            name if re.fullmatch(r"(?!column_)[a-z][a-z0-9_]*", name) else f"column_{k + 1}",
        )
        for k, name in enumerate(columns.names)
    }
