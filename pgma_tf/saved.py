"""A saved model's folder, as far as it can be known without TensorFlow."""

import dataclasses
import os
from pathlib import Path
from typing import Any

from pgma_tf import storage
from pgma_tf.config import Config, freeze
from pgma_tf.data.checks import Label
from pgma_tf.data.own import Columns, Request
from pgma_tf.errors import UserError

MANIFEST = "model.json"


@dataclasses.dataclass(frozen=True)
class Manifest:
    """What `model.json` says of a model."""

    config: Config
    classes: list[Label]
    outputs: int
    tasks_learned: int
    features: dict[str, Any]
    columns: Columns | None
    last_task: str | None

    @classmethod
    def parse(cls, path: Path, content: dict[str, Any]) -> "Manifest":
        """Checks the content of the file at `path`."""
        try:
            columns = content.get("columns")
            manifest = cls(
                config=freeze(content["config"]),
                classes=list(content["classes"]),
                outputs=int(content["outputs"]),
                tasks_learned=int(content["tasks_learned"]),
                features=content["features"],
                columns=columns and Columns(**columns | {"names": tuple(columns["names"])}),
                last_task=content.get("last_task"),
            )
            if not 0 <= manifest.outputs - len(manifest.classes) <= 1:
                raise ValueError("its classes do not match its outputs")
            manifest.expecting(Request())
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise storage.damaged(path, error) from error
        return manifest

    @classmethod
    def read(cls, folder: str | os.PathLike[str]) -> "Manifest":
        """Reads the manifest of the model in `folder`."""
        path = manifest_path(folder)
        return cls.parse(path, storage.read_json(path))

    def expecting(self, request: Request) -> Request:
        """Adds to a request the columns and the shape that the model takes."""
        shape = tuple(self.features["example_shape"])
        return dataclasses.replace(request, known_columns=self.columns, known_shape=shape)


def manifest_path(folder: str | os.PathLike[str]) -> Path:
    """Returns the path of a saved model's manifest, and refuses a folder without one."""
    path = Path(folder) / MANIFEST
    if not path.is_file():
        raise UserError(
            f"{folder} has no {MANIFEST}. Give a folder that the learn command or Learner.save "
            "wrote, such as a workdir's model/."
        )
    return path
