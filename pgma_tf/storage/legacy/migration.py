"""The present format, and the steps that lead to it."""

from typing import Any

from pgma_tf.storage.arrays import Arrays
from pgma_tf.storage.legacy import format1, format2, format3

FORMAT_VERSION = 4


def upgrade(content: dict[str, Any], arrays: Arrays) -> None:
    """Changes a JSON file's content, and the arrays that belong to it, in place."""
    for version, step in enumerate((format1, format2, format3), 1):
        if content["format_version"] <= version:
            step.upgrade(content, arrays)
    format3.add_keys(content)  # The first files of format 4 lack them too.
    content["format_version"] = FORMAT_VERSION
