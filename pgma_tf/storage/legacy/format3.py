"""Format 3 had other configs, and enciphered checkpoints."""

from typing import Any

from pgma_tf import console
from pgma_tf.config.schema import SCHEMA
from pgma_tf.config.values import nested
from pgma_tf.storage.arrays import Arrays


def upgrade(content: dict[str, Any], arrays: Arrays) -> None:
    """Brings a file to format 4."""
    config = content.get("config", content)
    if "solver" in config:
        _keep_generated_rows(config["solver"])
    if "plus" in config:
        _upgrade_config(config)
    if arrays.keys() & {"seal", "plus/calibration/weights"}:  # Enciphered, or with held-out rows.
        console.say("The unfinished task starts again, since `plus` now trains in another way.")
        del content["snapshot"]
        arrays.clear()


def add_keys(content: dict[str, Any]) -> None:
    """Gives a config of any format the last keys of format 4, if it lacks them.

    Its tasks were then as long as each other. Where that made no difference, it gets the default.
    """
    config = content.get("config", content)
    if not {"data", "train"} <= config.keys():
        return
    data, train = config["data"], config["train"]
    if "mixture" in config:  # Sharpening changes no accuracy, so a stored run stays valid.
        config["mixture"].setdefault("sharpen_steps", SCHEMA["mixture.sharpen_steps"].default)
    if "ridge" in config:
        config["ridge"].setdefault("units", "fourier")
    train.setdefault("keep_stages", False)
    data.setdefault("shots", None)
    data.setdefault("max_angle", SCHEMA["data.max_angle"].default)
    has_unequal_tasks = len(set(data["classes_per_task"])) > 1
    ignored_sizes = bool(train["steps_per_task"]) or config["method"] == "joint"
    train.setdefault("steps_by_size", not (has_unequal_tasks and ignored_sizes))


def _upgrade_config(config: dict[str, Any]) -> None:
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
