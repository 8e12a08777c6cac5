"""A saved model's folder, as far as it can be known without TensorFlow."""

import dataclasses
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pgma_tf import fingerprints, storage
from pgma_tf.config import Config, plugins, resolve
from pgma_tf.config.stored import as_stored
from pgma_tf.data.dataset import Columns
from pgma_tf.errors import UserError
from pgma_tf.storage import ownership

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
        path = manifest_path(folder)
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
        changed = fingerprints.changed(self.code, fingerprints.of_classes(config))
        if changed and not trust.accept_changed_code:
            raise UserError(
                f"The code of {config[changed[0]]} has changed since {folder} was saved, so the "
                "model may answer wrongly. Go back to that code or, if it still computes the same, "
                "give --accept_changed_code, or accept_changed_code=True in Python."
            )
        return config


def manifest_path(folder: str | os.PathLike[str]) -> Path:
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
