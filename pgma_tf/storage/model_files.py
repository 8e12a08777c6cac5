"""A saved model's folder: its manifest and its arrays. Reading them needs no TensorFlow."""

import contextlib
import dataclasses
import os
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

from pgma_tf import storage
from pgma_tf.config import Config, plugins, resolve
from pgma_tf.config.stored import as_stored, portable
from pgma_tf.errors import UserError
from pgma_tf.storage import Arrays, code_hash, ownership
from pgma_tf.storage.columns import Columns

MANIFEST = "model.json"


@dataclasses.dataclass(frozen=True)
class Trust:
    """What the user lets a saved model do with outside code. `Learner.load` explains both."""

    allow: tuple[str, ...] = ()
    accept_changed_code: bool = False


@dataclasses.dataclass(frozen=True)
class Manifest:
    """What `model.json` says of a model."""

    classes: list[int | str]
    outputs: int
    tasks_learned: int
    features: dict[str, Any]
    columns: Columns | None
    last_task: str | None
    code: dict[str, str]  # The hash of the outside code behind `method` and `features.kind`.
    config: Config

    @classmethod
    def parse(cls, path: Path, content: dict[str, Any]) -> "Manifest":
        """Checks the content of the file at `path`."""
        try:
            columns = content.get("columns")
            manifest = cls(
                config=as_stored(content["config"]),
                classes=list(content["classes"]),
                outputs=int(content["outputs"]),
                tasks_learned=int(content["tasks_learned"]),
                features=content["features"],
                columns=columns and Columns.parse(columns),
                last_task=content.get("last_task"),
                code=dict(content.get("code", {})),
            )
            if not 0 < len(manifest.classes) <= manifest.outputs:
                raise ValueError("its classes do not match its outputs")
            tuple(manifest.features["example_shape"])
        except UserError as error:
            raise _of_another_release(path, error) from error
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise storage.damaged(path, error) from error
        return manifest

    @classmethod
    def read(cls, folder: str | os.PathLike[str]) -> "Manifest":
        """Reads the manifest of the model in `folder`."""
        path = _manifest_path(folder)
        return cls.parse(path, storage.read_json(path))

    def require_allowed(self, allow: Iterable[str], folder: object) -> None:
        """Refuses a model whose method or extractor is in a module that the user has not named."""
        names = self.config.method, self.config.features.kind, self.features.get("kind")
        allowed = tuple(f"{name.partition(':')[0]}." for name in ("pgma_tf", *allow))
        modules = dict.fromkeys(plugins.modules_of(names))
        if needed := [module for module in modules if not f"{module}.".startswith(allowed)]:
            raise UserError(
                f"{folder} needs the Python module {' and '.join(needed)}, and importing a module "
                f"runs its code. If you trust it, give --allow={','.join(needed)}, or "
                f"allow={needed} in Python."
            )

    def full_config(self, trust: Trust, folder: object) -> Config:
        """Returns the checked config. That imports its method and extractor, if allowed."""
        self.require_allowed(trust.allow, folder)
        try:
            config = resolve(self.config)
        except UserError as error:
            raise _of_another_release(folder, error) from error
        changed = code_hash.changed(self.code, code_hash.of_classes(config))
        if changed and not trust.accept_changed_code:
            raise UserError(
                f"The code of {config[changed[0]]} has changed since {folder} was saved, so the "
                "model may answer wrongly. Go back to that code or, if it still computes the same, "
                "give --accept_changed_code, or accept_changed_code=True in Python."
            )
        return config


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
        file = _manifest_path(folder)
        with naming_the_cause(file):
            content, arrays = storage.read_bundle(file)
        return cls(file, Manifest.parse(file, content), arrays, content["arrays"])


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
def naming_the_cause(file: Path, out_of_memory: type[Exception] = MemoryError) -> Iterator[None]:
    """Calls a model damaged only if nothing else explains why it does not open."""
    try:
        yield
    except UserError:
        raise
    except (MemoryError, out_of_memory) as error:
        raise UserError(f"There is too little free memory to open {file.parent}.") from error
    except (KeyError, TypeError, ValueError) as error:
        raise storage.damaged(file, error) from error


def _manifest_path(folder: str | os.PathLike[str]) -> Path:
    """Returns the path of a saved model's manifest, and refuses a folder without one."""
    path = storage.user_path(folder) / MANIFEST
    if not path.is_file():
        raise UserError(
            f"{folder} has no {MANIFEST}. Give a folder that the learn command or Learner.save "
            "wrote, such as a workdir's model/."
        )
    return path


def require_model_or_nothing(folder: Path) -> None:
    """Refuses a folder whose `model.json` is not that of a model, as we wrote it."""
    way_out = "give --overwrite (in Python, overwrite=True)"
    ownership.require_replaceable_json(folder / MANIFEST, way_out, with_key="classes")


def _of_another_release(where: object, error: UserError) -> UserError:
    return UserError(
        f"{where} needs a newer release of pgma_tf, or the extension that it was saved with. "
        f"{error}"
    )
