"""Format 2 had other configs, code hashes and scalings, no origin in `lda`, and one metric less."""

from typing import Any

import numpy as np

from pgma_tf.storage.arrays import Arrays


def upgrade(content: dict[str, Any], arrays: Arrays) -> None:
    """Brings a file to format 3."""
    config = content.get("config", content)  # A workdir's config.json is a config itself.
    if "method" in config:
        from_data = _upgrade_config(config)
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
        sources[f"{key} in format 2"] = sources.pop(key)  # No present hash compares with it.
    if "features/extractor/is_constant" in arrays:
        _keep_table_scaling(arrays)
    if "method/lda/means" in arrays:
        arrays["method/lda/origin"] = np.zeros(len(arrays["method/lda/means"]), np.float32)


def _add_final_accuracy(metrics: dict[str, Any]) -> None:
    """It follows from the confusion matrix, where a run has one."""
    counts = metrics.get("confusion_matrix")
    metrics["final_accuracy"] = float(np.trace(counts) / np.sum(counts)) if counts else None


def _keep_table_scaling(arrays: Arrays) -> None:
    """Gives a table's columns no logarithm."""
    mean = arrays["features/extractor/mean"]
    arrays["features/extractor/missing"] = mean
    arrays["features/extractor/gain"] = np.ones(len(mean))


def _upgrade_config(config: dict[str, Any]) -> list[str]:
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
