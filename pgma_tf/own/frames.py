"""Turns what Python callers give into inputs and labels. pandas itself is never imported."""

import dataclasses
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from pgma_tf import console
from pgma_tf.config import Config, plugins
from pgma_tf.core import Model
from pgma_tf.data.dataset import Label
from pgma_tf.errors import UserError
from pgma_tf.own import limits, tf_data
from pgma_tf.own.checks import as_inputs, as_labels
from pgma_tf.own.readers import Records, Request, categories, image_lists, images, kinds, vectors
from pgma_tf.own.readers.cells import Cells, Encoder, joined_texts, spelt
from pgma_tf.own.readers.choice import Candidates
from pgma_tf.own.readers.labels import Twins
from pgma_tf.own.readers.layout import columns_by_name, form_of
from pgma_tf.own.readers.sheet import Header, key, listed, sample_size
from pgma_tf.storage.columns import Columns

_IT = "The DataFrame"


def inputs_of(model: Model, x: Any) -> np.ndarray:
    """Returns the checked inputs in an array, a list, a DataFrame or a data set."""
    request = Request(labelled=False).for_model(model.columns, model.fitted_features.description)
    if is_frame(x):
        return as_inputs(_from_frame(x, request)[0])
    _refuse_array_for_categories(model)
    if isinstance(x, tf.data.Dataset):
        x = _unlabelled(x, request)
    return _from_array(x, request)


def task_of(
    model: Model, x: Any, y: Any, learns: bool = True, read: Columns | None = None
) -> Records:
    """Checks a task against a model. `read` are the columns of an array that a reader has made."""
    known, columns = model.columns or read, None
    request = Request(labelled=learns, known_columns=known)
    if model.features:
        request = request.for_model(known, model.fitted_features.description)
    elif _has_own_reader_of_strings(model.config) and not is_frame(x):
        request = dataclasses.replace(request, known_shape=())

    if is_frame(x):
        frame, y = _split_label(x, y if y is not None or not known or known.width else known.label)
        label = str(y.name) if frame.shape[1] < x.shape[1] else None
        x, columns = _from_frame(frame, request)
        columns = dataclasses.replace(columns, label=label)
        if not known and not model.features and len(x):
            _refuse_twins(frame, columns, as_labels(y, len(x)))
    elif isinstance(x, tf.data.Dataset) and y is None:
        x, y = tf_data.labelled(x, model.labels)
    elif isinstance(x, tf.data.Dataset):
        x = _unlabelled(x, request)
    if y is None:
        raise UserError("The labels are missing. Call learn(x, y).")
    if not len(inputs := as_inputs(x) if columns else _from_array(x, request)):
        raise UserError("The task has no examples.")
    labels = as_labels(y, len(inputs))
    limits.check_classes(len({*model.labels, *labels}))
    if learns and not (read or columns):
        _refuse_array_for_categories(model)
    return Records(inputs, np.array(labels, object), read or columns)


def _unlabelled(dataset: tf.data.Dataset, request: Request) -> np.ndarray:
    shape = request.known_shape
    return tf_data.from_dataset(dataset, None if shape is None else len(shape))[0]


def _refuse_array_for_categories(model: Model) -> None:
    if model.columns and model.columns.categories:
        raise UserError(
            "This model has columns of categories, so it does not take a plain array. Give a "
            "DataFrame with the columns that it was taught."
        )


def _has_own_reader_of_strings(config: Config) -> bool:
    """Tells whether the user's extractor takes strings, which may be paths that it opens."""
    kind = config.features.kind
    return plugins.is_outside(kind) and plugins.class_for("features.kind", kind).reads_text


def is_frame(x: Any) -> bool:
    """Tells whether `x` is a DataFrame."""
    return hasattr(x, "columns") and hasattr(x, "iloc")


def _split_label(frame: Any, y: Any) -> tuple[Any, Any]:
    """Takes the label out of the inputs. `y` is the labels, their column's name, or None."""
    if y is None or isinstance(y, str):
        y = frame.iloc[:, Header(frame.columns, _IT).find([y or "label"])[0]]
        return frame.drop(columns=y.name), y
    name = getattr(y, "name", None)
    is_own_column = isinstance(name, str) and name in frame.columns and frame[name].equals(y)
    return (frame.drop(columns=name) if is_own_column else frame), y


def _from_array(x: Any, request: Request) -> np.ndarray:
    """Returns checked inputs. Strings are taken for texts only if they stand for nothing else."""
    inputs = as_inputs(x)
    if inputs.dtype != object or (request.known_columns and request.known_shape is None):
        return inputs  # In the second case, a file's reader has judged them.
    if image_lists.are_paths(inputs, request.known_shape):
        return _images(inputs.tolist(), range(len(inputs)), request, _fail_in_array)
    sample = inputs[: sample_size(1)].tolist()
    if request.known_shape is None and (kind := kinds.stands_for(sample)):
        raise UserError(f"x {kinds.problem(kind, sample)}.")
    return inputs


def _from_frame(frame: Any, request: Request) -> tuple[np.ndarray, Columns]:
    """Returns a frame's inputs by the rules for a CSV file: the model's columns, or new ones."""
    known, shape = request.known_columns, request.known_shape
    frame = _with_vectors_spread(frame, known)
    limits.check_size("x", frame.shape, itemsize=8)
    names, form = [str(name) for name in frame.columns], form_of(known, shape)
    given = {k for k, dtype in enumerate(frame.dtypes) if dtype.name == "category"}
    if known and not known.width:
        inputs, columns = columns_by_name(Header(names, _IT), known), known
    else:
        if not names or len(set(names)) < len(names):
            raise UserError("The DataFrame needs columns of inputs, each with a name of its own.")
        chosen = list(range(len(names)))
        if shape is None or not known:
            chosen, form = _choose(frame, given, request)
        is_open = form == kinds.NUMBER and shape is None
        columns = known or Columns((), empty=tuple(range(len(chosen) * is_open)))
        columns = dataclasses.replace(columns, names=tuple(names[k] for k in chosen))
        inputs = dict(enumerate(chosen))

    series = {i: frame.iloc[:, k] for i, k in inputs.items()}
    if form == kinds.TEXT:
        return joined_texts(map(_spelt, series.values()), frame.index, _fail), columns
    if form == kinds.IMAGE:
        return _images(_spelt(series[0]), frame.index, request, _fail), columns
    coded = [i for i, k in inputs.items() if k in given]
    encoder = Encoder(columns, coded, request.learns, partial(kinds.judge, refuse=_refuse), _fail)
    categorical = dict(columns.categories)
    cells = {i: _spelt(each) if i in categorical else _cells(each) for i, each in series.items()}
    x = encoder.encode(cells, frame.index)
    encoder.finish()
    return x, categories.settle(x, encoder.columns, known) if request.learns else columns


def _choose(frame: Any, given: set[int], request: Request) -> tuple[list[int], str]:
    names = [str(name) for name in frame.columns]
    head = frame.iloc[: sample_size(len(names) + 1)]
    samples = {k: _spelt(head.iloc[:, k]) for k in range(len(names))}
    candidates = Candidates(names, samples, given, bool(request.known_columns), _refuse, Path())
    chosen, form = candidates.choose(request.known_shape)
    if unused := [names[k] for k in sorted(samples.keys() - set(chosen))]:
        console.say(f"Not using column(s) {listed(unused)} of the DataFrame.")
    is_alone = len(names) == 1 and not given and request.known_shape is None
    if is_alone and form == kinds.NUMBER and kinds.kind_of(samples[0]) == kinds.NUMBER:
        # Only the frame's type says that "1984" is a text.
        form = kinds.TEXT if all(isinstance(value, str) for value in head.iloc[:9, 0]) else form
    return chosen, form


def _with_vectors_spread(frame: Any, known: Columns | None) -> Any:
    """Returns the frame with a column for each number of the vectors that a model may read."""
    wanted = known and {key(vectors.whole_name(name)) for name in known.names}
    lengths = {
        k: vectors.length_of(_objects(frame.iloc[: sample_size(1), k]))
        for k, (name, dtype) in enumerate(frame.dtypes.items())
        if dtype.kind == "O" and (not wanted or key(name) in wanted)
    }
    if not any(lengths.values()):
        return frame
    limits.check_size("x", (len(frame), sum(lengths.values())), itemsize=8)
    names, columns = [], []
    for k, (name, series) in enumerate(frame.items()):
        if length := lengths.get(k):
            names += vectors.part_names(name, length)
            columns += list(vectors.stacked(name, _objects(series), length, frame.index, _fail).T)
        else:
            names.append(name)
            columns.append(series.array)
    spread = type(frame)(dict(enumerate(columns)), index=frame.index, copy=False)
    spread.columns = names
    return spread


def _images(cells: Sequence[str], places: Any, request: Request, fail: Any) -> np.ndarray:
    """Returns the images at some paths, which start from the working folder."""
    paths = image_lists.located(cells, places, Path(), fail).tolist()
    blocks = [x for _, x in images.load(paths, "x", request)] if paths else []
    return np.concatenate(blocks or [np.zeros((0, *(request.known_shape or (1,))), np.uint8)])


def _refuse_twins(frame: Any, columns: Columns, labels: list[Label]) -> None:
    frame = frame.loc[:, frame.columns.map(str).isin(columns.names)]
    twins = Twins(range(frame.shape[1]))
    twins.add(lambda k: frame.iloc[:, k].to_numpy(object, na_value=None), labels)
    chosen = [k for k, dtype in enumerate(frame.dtypes) if dtype.name == "category"]
    twins.check(columns.names, columns.label or "label", chosen, _refuse)


def _refuse(name: str, problem: str) -> UserError:
    return UserError(f"Column '{name}' {problem}. Leave it out with .drop(columns={name!r}).")


def _fail(place: Any, problem: str) -> UserError:
    return UserError(f"At index {place} of the DataFrame, {problem}")


def _fail_in_array(place: int, problem: str) -> UserError:
    return UserError(f"At x[{place}], {problem}")


def _cells(series: Any) -> Cells:
    """Takes a numeric column as it is, and spells any other."""
    if series.dtype.kind in "buif":
        return series.to_numpy(np.float64, na_value=np.nan)
    return _spelt(series)


def _spelt(series: Any) -> list[str]:
    return list(map(spelt, _objects(series)))


def _objects(series: Any) -> Any:
    """Returns a column's values, with None for each that is missing."""
    return np.where(series.isna().to_numpy(bool), None, series.astype(object).to_numpy())
