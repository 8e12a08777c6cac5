"""Loads a data set by name: from the cache, from the user's files, or from the web."""

import dataclasses
import functools
import hashlib
import pkgutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from pgma_tf import console, runtime, storage
from pgma_tf.config import Config, plugins
from pgma_tf.data import custom, files
from pgma_tf.data.catalog import CATALOG, DIGITS, Copy
from pgma_tf.data.dataset import Dataset, Examples, by_content, hold_out
from pgma_tf.data.download import fetch_first
from pgma_tf.data.outside import checked_dataset
from pgma_tf.errors import UserError, unknown

_ARRAYS_VERSION = 1  # Part of the cache key: raise it when a builder's output changes.


def _digits(data: Config) -> Dataset:
    """scikit-learn's digits. 30% are held out, and as for MNIST, 30% of those are validation."""
    from sklearn.datasets import load_digits

    digits = load_digits()
    held, train = hold_out(Examples(digits.images.astype(np.uint8)[..., None], digits.target), 0.3)
    return Dataset(train, *hold_out(held, 0.3), DIGITS, {"copy": "scikit-learn"})


def _from_files(data: Config) -> Dataset:
    copy, paths = locate(data)
    checksums = _checksums(paths)
    for name, path in zip(copy.files, paths, strict=True):
        if name in copy.checksums and _content_checksum(path, name) != copy.checksums[name]:
            raise files.damaged(path, "its SHA-256 is wrong")
    splits = _splits(copy, paths, storage.digest(_ARRAYS_VERSION, copy.builder, checksums))
    if data.sort_rows:
        splits = {name: by_content(split) for name, split in splits.items()}
    if copy.validation_share:
        splits["validation"], splits["test"] = hold_out(splits["test"], copy.validation_share)
    origin = {
        "copy": copy.name,
        "same_as_paper": len(splits["train"].y) == copy.paper_rows,
        "sha256": checksums,
    }
    return Dataset(splits["train"], splits["validation"], splits["test"], copy.class_names, origin)


# A function of `config.data`, or its name in this folder: "module.function".
LOADERS: dict[str, Callable[[Config], Dataset] | str] = {
    "digits": _digits,
    "custom": custom.load_custom,
    **dict.fromkeys(CATALOG, _from_files),
}


def load_dataset(data: Config) -> Dataset:
    """Returns the data set that `config.data` names."""
    is_outside = plugins.is_outside(data.name)
    if not is_outside and data.name not in LOADERS:
        raise unknown("data set", str(data.name), LOADERS)
    if (data.path or data.tfds) and data.name != "custom" and not is_outside:
        raise UserError("config.data.path and config.data.tfds go with --config=custom.")
    loader: Any = plugins.resolve("data.name", data.name) if is_outside else LOADERS[data.name]
    if isinstance(loader, str):
        loader = pkgutil.resolve_name(f"{__package__}.{loader.replace('.', ':')}")
    dataset = checked_dataset(loader, data) if is_outside else loader(data)
    usual = {"name": data.name, "copy": "only", "same_as_paper": False}
    return dataclasses.replace(dataset, origin=usual | dataset.origin)


def locate(data: Config) -> tuple[Copy, list[Path]]:
    """Returns the largest whole copy on disk and its files; without one, downloads the data."""
    copies, roots = _allowed_copies(data), files.data_roots(data)
    if found := _largest_on_disk(copies, roots):
        return found

    advice = _advice(copies, roots)
    sources = [(c.downloads, files.downloads_dir() / c.folder) for c in copies if c.downloads]
    if not sources:
        raise UserError(f"The {data.name} data is not on disk, and has no download.\n{advice}")
    fetch_first(sources, advice)
    return locate(data)


def checksums_on_disk(data: Config) -> dict[str, str] | None:
    """Returns the checksums of the files that a run would read, or None if there are none."""
    if plugins.is_outside(data.name):
        return None
    if data.name not in CATALOG:
        return custom.checksums_on_disk(data)
    found = _largest_on_disk(_allowed_copies(data), files.data_roots(data))
    return _checksums(found[1]) if found else None


def _checksums(paths: list[Path]) -> dict[str, str]:
    return {
        path.name: _checksum(path, path.stat().st_mtime_ns, path.stat().st_size) for path in paths
    }


@functools.cache
def _checksum(path: Path, *version: int) -> str:
    """Hashes each version of a file once: a plan asks for it for hundreds of runs."""
    return files.sha256(path)


def _content_checksum(path: Path, name: str) -> str:
    """Returns the checksum of the file `name`, of which `path` may be a compressed twin."""
    if path.name == name:
        return _checksums([path])[name]
    with files.reading(path), files.open_bytes(path) as file:
        return hashlib.sha256(file.read()).hexdigest()


def _allowed_copies(data: Config) -> list[Copy]:
    known = CATALOG[data.name]
    copies = [copy for copy in known if data.copy in (None, copy.name)]
    if not copies:
        raise unknown(f"copy of {data.name}", data.copy, dict.fromkeys(c.name for c in known))
    return copies


def _largest_on_disk(copies: list[Copy], roots: list[Path]) -> tuple[Copy, list[Path]] | None:
    """Looks in the first folder that has a whole copy."""
    for root in roots:
        whole = []
        for copy in copies:
            for folder in (copy.folder, *copy.other_folders):
                paths = [path for name in copy.files if (path := files.find(root / folder, name))]
                if len(paths) == len(copy.files):
                    whole.append((copy, paths))
        if whole:
            return max(whole, key=lambda found: sum(path.stat().st_size for path in found[1]))
    return None


def _advice(copies: list[Copy], roots: list[Path]) -> str:
    """Says which files are missing and where to put them."""
    has_folder = len(roots) > 1
    root = roots[0] if has_folder else Path("$PGMA_DATA_DIR")
    options = []
    for copy in copies:
        folder = root / copy.folder
        missing = [name for name in copy.files if not files.find(folder, name)]
        source = f" (from {copy.homepage})" if copy.homepage else ""
        options.append(f"{', '.join(missing)}{source} in {folder}")
    start = "Put" if has_folder else "Set PGMA_DATA_DIR to a folder, and put"
    return f"{start} " + ",\nor ".join(options) + "."


def _splits(copy: Copy, paths: list[Path], key: str) -> dict[str, Examples]:
    cached = storage.cache_dir() / "datasets" / f"{key}.npz"
    arrays = storage.read_cached(cached)
    if arrays is None:
        for path in paths:
            files.check_complete(path)
        console.say(f"Preparing the data in {paths[0].parent}. This is done once.")
        runtime.start_tensorflow()
        from pgma_tf.data.preparation import prepare

        arrays = prepare(copy.builder, paths[0].parent)
        storage.write_arrays(cached, arrays)
    splits = {}
    for name in {name.partition("/")[0] for name in arrays}:
        split = storage.under_prefix(name, arrays)
        x = split["x"] if "x" in split else storage.unpack_texts(split["texts"])
        splits[name] = Examples(x, split["y"])
    return splits
