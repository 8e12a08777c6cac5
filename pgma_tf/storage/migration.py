"""Brings what earlier releases stored to the present format, in memory. No file is rewritten.

Format 2 differs from format 1 in its configs, in the models whose extractor was `columns`, and in
what `plus` and `ridge` keep. Format 3 differs from format 2 in its configs, in the hash of outside
code, in the scaling of tables, in the origin from which `lda` measures, and in one more metric.
Format 4 differs from format 3 in its configs, and has no enciphered checkpoints.
"""

from typing import Any

import numpy as np

from pgma_tf import console
from pgma_tf.config.schema import SCHEMA
from pgma_tf.config.values import nested
from pgma_tf.storage import format2_code

FORMAT_VERSION = 4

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


def upgrade(content: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
    """Changes a JSON file's content, and the arrays that belong to it, in place."""
    if content["format_version"] < 2:
        _from_format_1(content, arrays)
    if content["format_version"] < 3:
        _from_format_2(content, arrays)
    if content["format_version"] < 4:
        _from_format_3(content, arrays)
    content["format_version"] = FORMAT_VERSION


def _from_format_3(content: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
    config = content.get("config", content)
    if "solver" in config:
        _keep_generated_rows(config["solver"])
    if "plus" in config:
        _config_from_format_3(config)
    if arrays.keys() & {"seal", "plus/calibration/weights"}:  # Enciphered, or with held-out rows.
        console.say("The unfinished task starts again, since `plus` now trains in another way.")
        del content["snapshot"]
        arrays.clear()


def _config_from_format_3(config: dict[str, Any]) -> None:
    """No run of that format read the section `mixture`, so it takes the present defaults."""
    config["mixture"] = nested({key: each.default for key, each in SCHEMA.items()})["mixture"]
    plus = config["plus"]
    held_out = plus.pop("held_out")
    plus["weights"] = None if held_out else [1.0, 0.0, 0.0]  # Those that it found are an array.
    if config["method"] == "plus" and held_out:
        config["retired"].append(f"plus.held_out={held_out}")
    if config["method"] == "plus" and plus["hide_rows"]:
        config["retired"].append("plus.hide_rows=blurred")


def _keep_generated_rows(solver: dict[str, Any]) -> None:
    """A config of any format may lack `spread`. Its generated rows then read the last inputs."""
    if "generated" in solver and "spread" not in solver:
        solver["spread"] = not any(solver["generated"][:1])  # It matters only in the first layer.


def _from_format_2(content: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
    config = content.get("config", content)  # A workdir's config.json is a config itself.
    if "method" in config:
        from_data = _config_from_format_2(config)
        if config is content:  # It was written before the first task, so it has no values for them.
            for key in from_data:
                section, name = key.split(".")
                config[section][name] = "auto"
        if from_data:
            content["from_data"] = from_data
    for split in content.keys() & {"test", "validation"}:
        _add_final_accuracy(content[split])
    sources = content.get("data", {}).get("sources", {})
    for key in sources.keys() & {"method", "features.kind"}:
        sources[key] = format2_code.MARK + sources[key]
    if "features/extractor/is_constant" in arrays:
        _keep_table_scaling(arrays)
    if "method/lda/means" in arrays:
        arrays["method/lda/origin"] = np.zeros(len(arrays["method/lda/means"]), np.float32)


def _add_final_accuracy(metrics: dict[str, Any]) -> None:
    """It follows from the confusion matrix, where a run has one."""
    counts = metrics.get("confusion_matrix")
    metrics["final_accuracy"] = float(np.trace(counts) / np.sum(counts)) if counts else None


def _keep_table_scaling(arrays: dict[str, np.ndarray]) -> None:
    """Gives a table's columns no logarithm."""
    mean = arrays["features/extractor/mean"]
    added = {
        "missing": mean,
        "gain": np.ones(len(mean)),
    }
    arrays.update({f"features/extractor/{name}": array for name, array in added.items()})


def _config_from_format_2(config: dict[str, Any]) -> list[str]:
    """Returns the keys that the first task decided, which the config itself used to list."""
    features = config["features"]
    features["normalise"] = True
    config["data"] |= {"validation": None, "task_column": "task"}
    config["plus"] |= {"hide_rows": False, "held_out": 0.0}
    if features["kind"] == "auto":
        features["kind"] = None
    if features["kind"] == "table":
        config["retired"].append("features.scaling=standard")
    if features["precision"] == "auto":
        features["precision"] = "fastest"

    built_in = {"train.warp": 0.0, "ridge.balanced": False, "lwf.own_classes": True}
    for key, value_now in built_in.items():
        section, name = key.split(".")
        value = config.get(section, {}).pop(name, value_now)
        if value != value_now:
            config["retired"].append(f"{key}={value}")

    from_data = config.pop("follow_data")
    if from_data and features["pixel_max"] == 255:
        from_data.append("features.pixel_max")
    return from_data


def _from_format_1(content: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
    config = content.get("config", content)
    if "method" in config:
        _config_from_format_1(config)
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


def _upgrade_method(arrays: dict[str, np.ndarray], prefix: str, has_learned: bool) -> None:
    if f"{prefix}plus/squared_error" in arrays:  # `methods/plus_format1.py` finishes this.
        names = ("means", "factors", "weights", "squared_error")
        old = {name: arrays.pop(f"{prefix}plus/{name}") for name in names}
        if has_learned and not len(old["weights"]):  # It replayed from N(0, I).
            unit = np.eye(old["means"].shape[1], dtype=np.float32)
            old |= {"means": 0 * unit[:1], "factors": unit[None], "weights": np.full(1, 20.0)}
        arrays |= {f"{prefix}unlabelled/{name}": array for name, array in old.items()}
    if f"{prefix}ridge/counts" in arrays:
        arrays[f"{prefix}ridge/hashes"] = np.zeros(0)
        arrays[f"{prefix}ridge/unhashed"] = arrays[f"{prefix}ridge/counts"].sum()


def _config_from_format_1(config: dict[str, Any]) -> None:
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
