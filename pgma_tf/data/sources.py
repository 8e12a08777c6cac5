"""Loads one of the paper's data sets: from the cache, from the user's files, or from the web."""

import hashlib
import itertools
from collections.abc import Sequence
from pathlib import Path

from pgma_tf import console, runtime, storage
from pgma_tf.config import Config
from pgma_tf.data import files
from pgma_tf.data.catalog import CATALOG, Copy
from pgma_tf.data.dataset import Dataset, Examples, by_content, hold_out
from pgma_tf.data.download import fetch_first
from pgma_tf.errors import UserError

_ARRAYS_VERSION = 1  # Part of the cache key: raise it when a builder's output changes.


def load(data: Config) -> Dataset:
    """Returns the data set of the catalog that `config.data` names."""
    copy, paths = locate(data)
    checksums = _checksums(paths)
    for name, path in zip(copy.files, paths, strict=True):
        if name in copy.checksums and _content_checksum(path, name) != copy.checksums[name]:
            raise files.damaged(path, "its SHA-256 is wrong")
    splits = _splits(copy, paths, storage.digest(_ARRAYS_VERSION, copy.builder, checksums))
    if data.sort_rows:
        splits = {name: by_content(split) for name, split in splits.items()}
    is_the_papers = len(splits["train"].y) == copy.paper_rows
    if data.validation:
        splits["validation"], splits["train"] = hold_out(splits["train"], data.validation, 1)
    elif copy.validation_share:
        splits["validation"], splits["test"] = hold_out(splits["test"], copy.validation_share)
    origin = {
        "copy": copy.name,
        "same_as_paper": is_the_papers and not data.validation,
        "sha256": checksums,
    }
    return Dataset(splits["train"], splits["validation"], splits["test"], copy.class_names, origin)


def locate(data: Config) -> tuple[Copy, list[Path]]:
    """Returns a whole copy on disk and its files; without one, downloads the data."""
    copies, roots = CATALOG[data.name], files.data_roots(data)
    if found := _on_disk(copies, roots):
        return found

    advice = _advice(copies, roots)
    sources = [(c.downloads, files.downloads_dir() / c.folder) for c in copies if c.downloads]
    if not sources:
        raise UserError(f"The {data.name} data is not on disk, and has no download.\n{advice}")
    fetch_first(sources, advice)
    return locate(data)


def checksums_on_disk(data: Config) -> dict[str, str] | None:
    """Returns the checksums of the files that a run would read, or None if there are none."""
    found = _on_disk(CATALOG[data.name], files.data_roots(data))
    return _checksums(found[1]) if found else None


def _checksums(paths: list[Path]) -> dict[str, str]:
    return {path.name: files.sha256(path) for path in paths}


def _content_checksum(path: Path, name: str) -> str:
    """Returns the checksum of the file `name`, of which `path` may be a compressed twin."""
    if path.name == name:
        return files.sha256(path)
    return hashlib.sha256(files.read_bytes(path)).hexdigest()


def _on_disk(copies: Sequence[Copy], roots: list[Path]) -> tuple[Copy, list[Path]] | None:
    """Returns the first whole copy, with the user's folder before the downloads."""
    for root, copy in itertools.product(roots, copies):
        for folder in (copy.folder, *copy.other_folders):
            paths = [path for name in copy.files if (path := files.find(root / folder, name))]
            if len(paths) == len(copy.files):
                return copy, paths
    return None


def _advice(copies: Sequence[Copy], roots: list[Path]) -> str:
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
        console.say(f"Preparing the data in {paths[0].parent}. This is done once.")
        runtime.start_tensorflow()
        from pgma_tf.data.builders import prepare

        arrays = prepare(copy.builder, paths[0].parent)
        storage.write_arrays(cached, arrays)
    splits = {}
    for name in {name.partition("/")[0] for name in arrays}:
        split = storage.under_prefix(name, arrays)
        x = split["x"] if "x" in split else storage.unpack_texts(split["texts"])
        splits[name] = Examples(x, split["y"])
    return splits
