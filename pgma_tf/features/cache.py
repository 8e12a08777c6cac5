"""Keeps costly features, so that no example goes through one extractor twice."""

import collections
import contextlib
import hashlib
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import filelock
import numpy as np

from pgma_tf import console, storage
from pgma_tf.storage import Arrays

Transform = Callable[[np.ndarray], np.ndarray]

_BLOCK = 1024  # Examples in one file: an interrupted extraction loses at most one.


def cached(folder: Path | None, key: tuple[Any, ...], compute: Callable[[], Arrays]) -> Arrays:
    """Returns the arrays stored under `key`, and computes them if need be."""
    if folder is None:
        return compute()
    path = folder / f"{storage.digest(*key)}.npz"
    arrays = storage.read_cached(path)
    if arrays is None:
        folder.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(path.with_suffix(".lock")):  # A second process waits for the first.
            if (arrays := storage.read_cached(path)) is None:
                arrays = compute()
                storage.write_arrays(path, arrays)
    return arrays


def extract(x: np.ndarray, transform: Transform, folder: Path | None = None) -> np.ndarray:
    """Returns `transform(x)`, computed in blocks under a progress bar.

    In `folder`, rows are found by a hash of their example, so any split into tasks finds them.
    Files are only ever added, so several runs can share the folder.
    """
    if not len(x):
        return transform(x)
    result, done = None, np.zeros(len(x), bool)
    keys = np.array([_hash(example) for example in x] if folder else [], "S32")

    def blocks() -> Iterator[tuple[np.ndarray, np.ndarray]]:
        if folder:
            yield from _stored(folder, keys)
        missing = np.flatnonzero(~done)
        with console.progress_bar("Features", len(x), int(done.sum()), delay=1) as bar:
            for start in range(0, len(missing), _BLOCK):
                places = missing[start : start + _BLOCK]
                rows = transform(x[places])
                if folder:
                    path = folder / f"{storage.digest(keys[places])}.npz"
                    storage.write_arrays(path, {"keys": keys[places], "rows": rows})
                bar.update(len(places))
                yield places, rows

    for places, rows in blocks():
        if result is None:
            result = np.empty((len(x), rows.shape[1]), np.float32)
        result[places], done[places] = rows, True
    assert result is not None
    return result


def _stored(folder: Path, keys: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yields positions in `keys` with their rows. A damaged file counts as absent."""
    wanted = collections.defaultdict(list)
    for place, key in enumerate(keys.tolist()):
        wanted[key].append(place)
    for path in sorted(folder.glob("*.npz")):
        with (
            contextlib.suppress(OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile),
            path.open("rb") as file,
            np.load(file) as block,
        ):
            held = enumerate(block["keys"].tolist())
            if hits := [(place, row) for row, key in held for place in wanted.get(key, ())]:
                places, rows = np.transpose(hits)
                yield places, block["rows"][rows]


def _hash(example: np.ndarray | str) -> str:
    if isinstance(example, str):
        content = example.encode(errors="surrogatepass")
    else:
        content = example.dtype.str.encode() + example.tobytes()
    return hashlib.sha256(content).hexdigest()[:32]
