"""A bundle is a JSON file and the `.npz` file that it names: a model, or a checkpoint."""

import contextlib
import re
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pgma_tf import console
from pgma_tf.errors import UserError
from pgma_tf.storage import json_files, ownership
from pgma_tf.storage.arrays import Arrays, read_arrays, write_arrays
from pgma_tf.storage.paths import damaged, remove


def write_bundle(
    manifest: Path, content: Mapping[str, Any], arrays: Arrays, overwrite: bool = False
) -> str:
    """Writes a JSON file and its arrays so that a reader finds the old pair or the new one.

    The arrays get a fresh name, which is returned. The JSON file that names them is replaced last.
    """
    if not overwrite:
        ownership.require_replaceable_json(manifest)
    stale = _our_arrays(manifest)
    new = manifest.with_name(f"{manifest.stem}-{uuid.uuid4().hex[:8]}.npz")
    old, _ = _named_arrays(manifest)
    write_arrays(new, arrays, like=old or manifest)
    named = {**content, "arrays": new.name, "array_count": len(arrays)}
    try:
        json_files.write_json(manifest, named, overwrite)
    except UserError:  # The disk is full, say: give back the room.
        with contextlib.suppress(OSError):
            new.unlink()
        raise
    for path in stale:
        try:
            remove(path)
        except UserError as error:  # The save itself has succeeded, and the next one tries again.
            console.say(str(error))
    return new.name


def read_bundle(manifest: Path) -> tuple[dict[str, Any], Arrays]:
    """Reads what `write_bundle` wrote, in the present format."""
    while True:
        content = json_files.read_as_stored(manifest)
        try:
            path = manifest.with_name(Path(str(content.get("arrays"))).name)
            arrays = read_arrays(path)
            if len(arrays) != content.get("array_count", len(arrays)):
                raise damaged(path, ValueError("it lacks some arrays"))
        except UserError:
            was_just_replaced = json_files.read_as_stored(manifest) != content
            if not was_just_replaced:
                raise
        else:
            json_files.upgrade(manifest, content, arrays)
            return content, arrays


def remove_bundle(manifest: Path) -> None:
    """Deletes what `write_bundle` wrote, unless its JSON file has changed since."""
    if not ownership.is_replaceable_json(manifest):
        return
    for path in _our_arrays(manifest):
        remove(path)
    remove(manifest)


def _our_arrays(manifest: Path) -> set[Path]:
    """Returns the arrays that we wrote for a manifest, and any that a killed writer left."""
    found = set(filter(ownership.is_signed, manifest.parent.glob(f"{manifest.stem}-*.npz")))
    named, version = _named_arrays(manifest)
    if named and version == 1:  # That format did not always sign them.
        found.add(named)
    return found


def _named_arrays(manifest: Path) -> tuple[Path | None, int | None]:
    """Returns the file that a manifest names, if we chose that name, and its format."""
    with contextlib.suppress(UserError):
        content = json_files.read_as_stored(manifest)
        name = str(content.get("arrays"))
        if re.fullmatch(rf"{re.escape(manifest.stem)}-[0-9a-f]{{8}}\.npz", name):
            return manifest.with_name(name), content["format_version"]
    return None, None
