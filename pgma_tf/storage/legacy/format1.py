"""Format 1 had other configs, the extractor `columns`, and other arrays in `plus` and `ridge`."""

from typing import Any

import numpy as np

from pgma_tf.storage.arrays import Arrays

# Format 1 gained keys over time. A config that lacks one ran with this value.
_IMPLIED: dict[str, dict[str, Any]] = {
    "data": {
        **dict.fromkeys(("path", "tfds", "label_column", "sheet", "encoding", "decimal")),
        **dict.fromkeys(("columns", "ignore", "categories", "classes_per_task"), ()),
        "order_seed": None,
        "sort_rows": False,
    },
    "features": {
        **{"model": None, "max_side": None, "image_size": 224, "categorical": ()},
        **{"recipe": "plain", "precision": "float32"},
    },
    "solver": {"init_scale": None, "fresh_codes": False},
    "hypernetwork": {"scale": 1.0, "first_scale": None, "init_scale": None, "output_dropout": True},
    "wae": {"batch_norm": False, "shared_prior": False, "pretrain_target": "exact"},
    "replay": {"with_replacement": True},
    "plus": {
        **dict.fromkeys(("code_noise", "reconstructed", "feature_noise", "smoothing"), 0.0),
        **{"gaussians": 0, "temperature": 1.0, "same_dropout": False},
    },
    "train": {
        **{"min_steps": 1, "max_steps": None, "batches": "epochs", "warp": 0.0, "xla": False},
        **{"shared_adam_count": False, "precision": "float32", "distribute": "none"},
    },
}


def upgrade(content: dict[str, Any], arrays: Arrays) -> None:
    """Brings a file to format 2."""
    config = content.get("config", content)
    if "method" in config:
        _upgrade_config(config)
    if "examples_kept" in content and (kept := content["examples_kept"]):
        content["keeps"] = f"{kept:,} examples"
    prefix = "method/" if "classes" in content else ""  # Else it is a checkpoint.
    _upgrade_method(arrays, prefix, has_learned=bool(prefix or content.get("stages")))
    if "classes" in content and content["features"]["kind"] == "columns":
        content["features"]["kind"] = "table"
        if (scale := arrays.pop("features/extractor/scale", None)) is not None:
            arrays["features/extractor/unit"] = 3 * scale
            arrays["features/extractor/numeric"] = np.arange(len(scale))
            arrays["features/extractor/is_constant"] = np.zeros(len(scale), bool)


def _upgrade_method(arrays: Arrays, prefix: str, has_learned: bool) -> None:
    if f"{prefix}plus/squared_error" in arrays:  # `methods/plus/format1.py` finishes this.
        names = ("means", "factors", "weights", "squared_error")
        old = {name: arrays.pop(f"{prefix}plus/{name}") for name in names}
        if has_learned and not len(old["weights"]):  # It replayed from N(0, I).
            unit = np.eye(old["means"].shape[1], dtype=np.float32)
            old |= {"means": 0 * unit[:1], "factors": unit[None], "weights": np.full(1, 20.0)}
        arrays |= {f"{prefix}unlabelled/{name}": array for name, array in old.items()}
    if f"{prefix}ridge/counts" in arrays:
        arrays[f"{prefix}ridge/hashes"] = np.zeros(0)
        arrays[f"{prefix}ridge/unhashed"] = arrays[f"{prefix}ridge/counts"].sum()


def _upgrade_config(config: dict[str, Any]) -> None:
    for section, values in _IMPLIED.items():
        config[section] = values | config.get(section, {})
    features, hypernetwork, wae, plus = (
        config[section] for section in ("features", "hypernetwork", "wae", "plus")
    )
    if config["method"] == "pgma" and any(v for k, v in plus.items() if k != "temperature"):
        config["method"] = "plus"
    is_plus, plus["gaussians"] = config["method"] == "plus", max(plus["gaussians"], 1)
    del config["data"]["copy"]  # Results name their copy, with its checksums.
    wae.pop("winograd", None)  # It changed only the rounding.
    plus["labels"] = 1.0
    config["replay"]["dropout"] = plus.pop("same_dropout")

    # A key that has gone is noted if it had an effect, so that such a run is never taken for a
    # present one. Each entry is the value that is now built in, and whether the key counted.
    gone = {
        "features.recipe": (None, features["kind"] == "cnn" and not features["model"]),
        "hypernetwork.output_dropout": (False, hypernetwork["keep"] < 1),
        "wae.pretrain_target": ("sample", wae["pretrain_steps"] > 0),
        **{
            f"plus.{name}": (None, is_plus)
            for name in ("code_noise", "reconstructed", "feature_noise")
        },
    }
    config["retired"] = []
    for key, (built_in, counted) in gone.items():
        section, name = key.split(".")
        if (value := config[section].pop(name)) != built_in and counted:
            config["retired"].append(f"{key}={value}")
    if config["method"] == "imm" and config["imm"]["drop_transfer"]:
        config["retired"].append("imm.drop_transfer=inputs")
    if features["kind"] == "columns":
        features["kind"] = "table"
        config["retired"].append("features.kind=columns")
    config["follow_data"] = [key for key in config.get("follow_data", ()) if key not in gone]
