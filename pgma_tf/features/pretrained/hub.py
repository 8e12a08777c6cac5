"""Finds and reads a pretrained model's files, in a folder or on the Hugging Face hub."""

import importlib.util
import json
from pathlib import Path
from typing import Any

import numpy as np

from pgma_tf import storage
from pgma_tf.errors import UserError, root_cause
from pgma_tf.storage import Arrays

_EXTRA = ("huggingface_hub", "safetensors", "tokenizers")
_FILES = ["*.json", "model.safetensors"]  # Never a pickled checkpoint.
# The models that we name, at the commits behind our figures. Others are taken at their latest.
REVISIONS = {
    "facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "sentence-transformers/all-MiniLM-L6-v2": "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2": (
        "e8f8c211226b894fcb81acc59f3b34ba3efd5f42"
    ),
    "timm/resnet18.a1_in1k": "491b427b45c94c7fb0e78b5474cc919aff584bbf",
    "timm/resnet50.a1_in1k": "767268603ca0cb0bfe326fa87277f19c419566ef",
    "timm/vit_base_patch16_224.augreg_in21k": "bb70896cd6bffdd579c3d4f7284f39d0c4ab46c3",
}


def has_extra() -> bool:
    """Tells whether the `pretrained` extra is installed."""
    return all(importlib.util.find_spec(package) for package in _EXTRA)


def require_extra() -> None:
    """Refuses to go on without the `pretrained` extra."""
    if not has_extra():
        raise UserError('Pretrained models need an extra: pip install ".[pretrained]" in a clone.')


def locate(name: str) -> Path:
    """Returns a model's folder. A model that was downloaded before needs no network."""
    require_extra()
    if (folder := storage.user_path(name)).is_dir():
        return folder
    import huggingface_hub

    cached, revision = huggingface_hub.try_to_load_from_cache, REVISIONS.get(name)
    try:
        weights = cached(name, "model.safetensors", revision=revision)
        if isinstance(weights, str) and _is_complete(Path(weights).parent):
            return Path(weights).parent
        return Path(
            huggingface_hub.snapshot_download(name, revision=revision, allow_patterns=_FILES)
        )
    except Exception as error:  # The hub's client raises those of its HTTP library too.
        cause = root_cause(error)
        reason = next(iter(str(cause).splitlines()), type(cause).__name__)
        raise UserError(
            f"config.features.model={name} is not a folder, and could not be downloaded "
            f"({reason}). Check the name, or download the model and give its folder."
        ) from error


def _is_complete(folder: Path) -> bool:
    """An interrupted download can leave the weights without the files that describe them."""
    if not (folder / "config.json").exists():
        return False
    is_text = read_settings(folder / "config.json").get("model_type") == "bert"
    names = ("tokenizer.json", "modules.json", "sentence_bert_config.json", "1_Pooling/config.json")
    return not is_text or all((folder / name).exists() for name in names)


def read_settings(path: Path) -> Any:
    """Reads one of a model's JSON files."""
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise storage.damaged(path, error) from error


def read_weights(folder: Path) -> Arrays:
    """Reads a model's floating-point weights."""
    import ml_dtypes  # noqa: F401 (it gives NumPy its bfloat16)
    import safetensors.numpy

    path = folder / "model.safetensors"
    try:
        weights = safetensors.numpy.load_file(path)
    except (OSError, TypeError, safetensors.SafetensorError) as error:
        raise storage.damaged(path, error) from error
    floats = {name: w for name, w in weights.items() if "float" in w.dtype.name}
    return {name: w.astype(np.float32, copy=False) for name, w in floats.items()}
