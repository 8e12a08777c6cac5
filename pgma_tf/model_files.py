"""Saves a model's manifest and arrays in a folder, and reads them back."""

import contextlib
import dataclasses
import os
from collections.abc import Collection, Iterator
from pathlib import Path

from pgma_tf import storage
from pgma_tf.config.stored import portable
from pgma_tf.errors import UserError
from pgma_tf.manifest import MANIFEST, Manifest, manifest_path, require_model_or_nothing
from pgma_tf.storage import Arrays


@dataclasses.dataclass(frozen=True)
class ModelFiles:
    """The content of a model's folder."""

    file: Path
    manifest: Manifest
    arrays: Arrays
    version: str  # The name of its arrays, which every save changes and a move does not.

    @classmethod
    def read(cls, folder: str | os.PathLike[str]) -> "ModelFiles":
        """Reads the model in a folder. It imports none of the code that the model names."""
        file = manifest_path(folder)
        with _naming_the_cause(file, MemoryError):
            content, arrays = storage.read_bundle(file)
        return cls(file, Manifest.parse(file, content), arrays, content["arrays"])

    def naming_the_cause(self, out_of_memory: type[Exception]) -> contextlib.AbstractContextManager:
        """Turns a failure to build the model from these files into a message."""
        return _naming_the_cause(self.file, out_of_memory)


def write_model(
    path: str | os.PathLike[str],
    manifest: Manifest,
    arrays: Arrays,
    seen: Collection[str],
    overwrite: bool,
) -> str:
    """Saves a model and returns its version. It replaces only a version that has been `seen`."""
    folder = storage.user_path(path)
    if not overwrite:
        require_model_or_nothing(folder)
    columns = manifest.columns and dataclasses.asdict(manifest.columns)
    content = vars(manifest) | {"columns": columns, "config": portable(manifest.config)}
    with storage.locked(folder, "model"):
        file = folder.resolve() / MANIFEST
        is_taken = file.is_file() and file.stat().st_size > 0
        if is_taken and not overwrite and storage.read_json(file).get("arrays") not in seen:
            raise UserError(
                f"{path} holds another model, or one that has changed since this learner loaded "
                "or saved it, and saving would drop that change. Load that model and teach it, "
                "save elsewhere, or give overwrite=True to replace it."
            )
        return storage.write_bundle(file, content, arrays, overwrite)


@contextlib.contextmanager
def _naming_the_cause(file: Path, out_of_memory: type[Exception]) -> Iterator[None]:
    """Calls a model damaged only if nothing else explains why it does not open."""
    try:
        yield
    except UserError:
        raise
    except (MemoryError, out_of_memory) as error:
        raise UserError(f"There is too little free memory to open {file.parent}.") from error
    except (KeyError, TypeError, ValueError) as error:
        raise storage.damaged(file, error) from error
