"""Identifies what a config only names, by its content: the user's code, and files of features.

Workdirs, searches, the feature cache and `compare` all rely on these, and on the data's checksums.
"""

from collections.abc import Mapping
from typing import Any

from pgma_tf import code_hash, storage
from pgma_tf.config import AUTO, Config, plugins
from pgma_tf.data import files
from pgma_tf.data.vectors import reads_vectors, vectors_on_disk
from pgma_tf.storage import format2_code


def of_classes(config: Config) -> dict[str, str]:
    """Returns a hash for each key that names outside code."""
    outside = [key for key in plugins.CLASS_KEYS if plugins.is_outside(config[key])]
    return {key: code_hash.of_class(plugins.class_for(key, config[key])) for key in outside}


def of_sources(config: Config) -> dict[str, str]:
    """Returns those hashes, and one for each key that names a file that is on disk."""
    hashes = of_classes(config)
    model = config.features.model
    if model and model != AUTO:
        if (path := storage.user_path(model)).exists():
            hashes["features.model"] = files.sha256(path)
    elif reads_vectors(config) and (vectors := vectors_on_disk(config)):
        hashes["features.vectors"] = files.sha256(vectors)
    return hashes


def changed_sources(stored: Mapping[str, str], config: Config) -> list[str]:
    """Returns the keys whose code or file is no longer what a run recorded."""
    present = of_sources(config)
    for key, value in stored.items():
        if value.startswith(format2_code.MARK):
            present[key] = format2_code.of_code(plugins.class_for(key, config[key]))
    return changed(stored, present)


def changed(stored: Mapping[str, str], present: Mapping[str, str]) -> list[str]:
    """Returns the names whose content differs. What only one side knows does not count."""
    return [name for name in stored if present.get(name, stored[name]) != stored[name]]


def same_inputs(a: dict[str, Any], b: dict[str, Any]) -> bool:
    """Tells whether two runs' `data` agree. One may have checksums that the other did not take."""
    fewer, more = sorted((data.get("sha256", {}).items() for data in (a, b)), key=len)
    return fewer <= more and not changed(a.get("sources", {}), b.get("sources", {}))
