"""Keeps costly features, so that no example goes through one extractor twice."""

import collections
import contextlib
import hashlib
import time
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import filelock
import numpy as np

from pgma_tf import console, storage
from pgma_tf.features.base import Extractor
from pgma_tf.storage import Arrays

Blocks = Iterator[tuple[np.ndarray, np.ndarray]]  # Some examples' positions, and their features.

_LONG_WAIT = 60  # Seconds.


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


def extract(x: np.ndarray, extractor: Extractor, folder: Path | None = None) -> np.ndarray:
    """Returns `extractor.transform(x)`, computed in blocks under a progress bar.

    In `folder`, rows are found by a hash of their example, so any split into tasks finds them.
    Files are only ever added, so several runs can share the folder.
    """
    if not len(x):
        return extractor.transform(x)
    result = None
    for places, rows in _blocks(x, extractor, folder):
        if result is None:
            result = np.empty((len(x), rows.shape[1]), np.float32)
        result[places] = rows
    assert result is not None
    return result


def fill(x: np.ndarray, extractor: Extractor, folder: Path) -> None:
    """Caches the features of `x`, and holds none of them in memory."""
    for _ in _blocks(x, extractor, folder):
        pass


def _blocks(x: np.ndarray, extractor: Extractor, folder: Path | None) -> Blocks:
    """Yields what the folder holds, and then computes the rest."""
    is_done = np.zeros(len(x), bool)
    if folder:
        keys = np.array([_hash(example) for example in x], "S32")
        for places, rows in _stored(folder, keys):
            is_done[places] = True
            yield places, rows

    missing = np.flatnonzero(~is_done)
    with console.progress_bar("Features", len(x), int(is_done.sum()), delay=1) as bar:
        for start in range(0, len(missing), extractor.block):
            places = missing[start : start + extractor.block]
            began = time.perf_counter()
            rows = extractor.transform(x[places])
            if start == extractor.block:  # The first block includes the compilation.
                left = len(missing) - start - len(places)
                _say_wait(left, (time.perf_counter() - began) / len(places), bool(folder))
            if folder:
                path = folder / f"{storage.digest(keys[places])}.npz"
                storage.write_arrays(path, {"keys": keys[places], "rows": rows})
            bar.update(len(places))
            yield places, rows


def _say_wait(examples: int, seconds_each: float, is_cached: bool) -> None:
    if examples * seconds_each > _LONG_WAIT:
        wait = console.duration(examples * seconds_each)
        notice = f"The features of {examples:,} more examples will take about {wait}."
        if is_cached:
            notice += " They are cached, so a run that is stopped loses none of that work."
        console.say(notice)


def _stored(folder: Path, keys: np.ndarray) -> Blocks:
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
