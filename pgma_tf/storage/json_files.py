"""Our JSON files. Each has its format's version, and the checksum of its own content."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pgma_tf.errors import UserError
from pgma_tf.storage import ownership
from pgma_tf.storage.arrays import Arrays
from pgma_tf.storage.atomic import write_text
from pgma_tf.storage.legacy import migration
from pgma_tf.storage.paths import damaged

_NUMBER_LIST = re.compile(r'\[\n([^][{}"]*)\]')  # Put on one line, so that a matrix reads as one.


def write_json(path: Path, content: Mapping[str, Any], overwrite: bool = False) -> None:
    """Writes `content` atomically. Without `overwrite`, it replaces only a file as we wrote it."""
    if not overwrite:
        ownership.require_replaceable_json(path)
    stored = {"format_version": migration.FORMAT_VERSION, **content}
    stored["checksum"] = ownership.json_checksum(stored)
    text = json.dumps(stored, indent=1, ensure_ascii=False)
    text = _NUMBER_LIST.sub(lambda match: f"[{' '.join(match[1].split())}]", text)
    write_text(path, f"{text}\n")


def read_json(path: Path) -> dict[str, Any]:
    """Reads what `write_json` wrote, in the present format. It refuses a newer one."""
    content = read_as_stored(path)
    upgrade(path, content, {})
    return content


def read_as_stored(path: Path) -> dict[str, Any]:
    """Reads a file in the format in which it was written."""
    try:
        content = json.loads(path.read_bytes())
        is_newer = content["format_version"] > migration.FORMAT_VERSION
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise damaged(path, error) from error
    if is_newer:
        raise UserError(
            f"{path} has format {content['format_version']}, and this pgma_tf reads up to format "
            f"{migration.FORMAT_VERSION}. Upgrade pgma_tf."
        )
    content.pop("checksum", None)
    return content


def upgrade(path: Path, content: dict[str, Any], arrays: Arrays) -> None:
    """Brings the content of the file at `path`, and its arrays, to the present format in place."""
    try:
        migration.upgrade(content, arrays)
    except (AttributeError, KeyError, TypeError) as error:
        raise damaged(path, error) from error
