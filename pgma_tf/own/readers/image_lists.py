"""Reads the images that a table, an array or a Python list names by their paths."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pgma_tf.own.readers import images, kinds
from pgma_tf.own.readers.cells import Fail
from pgma_tf.own.readers.records import Records, Request
from pgma_tf.own.readers.sheet import sample_size


def takes_images(shape: tuple[int, ...] | None) -> bool:
    """Tells whether a model with examples of this shape, or with none so far, may read images."""
    return shape is None or len(shape) > 1


def are_paths(x: np.ndarray, shape: tuple[int, ...] | None) -> bool:
    """Tells whether checked inputs are paths of images, for a model that may read those."""
    is_possible = x.dtype == object and takes_images(shape)
    return is_possible and kinds.stands_for(x[: sample_size(1)].tolist()) == kinds.IMAGE


def located(cells: Iterable[str], places: Sequence[Any], root: Path, fail: Fail) -> np.ndarray:
    """Returns the file of each cell, and names the first that is missing."""
    paths = np.empty(len(places), object)
    for i, cell in enumerate(cells):
        if not cell.strip():
            raise fail(places[i], "the image's path is empty. Fill it or drop the row.")
        paths[i] = images.locate(cell, root)
        if paths[i] is None:
            raise fail(
                places[i],
                f"there is no image {cell.strip()!r}. Correct the path, which starts from "
                f"{root.absolute()}, or drop the row.",
            )
    return paths


def read(blocks: Iterable[Records], source: object, request: Request) -> Iterator[Records]:
    """Yields records with images in place of the paths that `located` gave them."""
    for records in blocks if request.streamed else [Records.join(blocks)]:
        for part, x in images.load(records.x.tolist(), source, request):
            names = {name: values[part] for name, values in records.names.items()}
            tasks = None if records.tasks is None else records.tasks[part]
            yield dataclasses.replace(records, x=x, y=records.y[part], names=names, tasks=tasks)
