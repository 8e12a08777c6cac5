"""Refuses settings that do not go together, before any data is read."""

from pgma_tf.config import plugins
from pgma_tf.config.schema import SCHEMA
from pgma_tf.config.values import Config
from pgma_tf.errors import UserError


def run_checks(config: Config) -> None:
    """Runs our checks, and those of the method and the extractor. No value may be "auto"."""
    train, replay = config.train, config.replay
    _check_tasks(config.data)
    if train.batch_size < 2:
        raise UserError("config.train.batch_size must be at least 2: the MMD compares examples.")
    if not replay.with_replacement and replay.batch_size > replay.bank_size:
        raise UserError(
            "Without replacement, config.replay.batch_size cannot exceed config.replay.bank_size."
        )
    if train.distribute != "none" and train.xla:
        raise UserError("config.train.distribute does not go with config.train.xla. Leave one out.")

    plugins.class_for("method", config.method).check(config)
    if config.features.kind and not config.features.model:
        plugins.class_for("features.kind", config.features.kind).check(config)


def _check_tasks(data: Config) -> None:
    if data.class_order and data.order_seed is not None:
        raise UserError(
            "Give config.data.class_order or config.data.order_seed, not both. If the experiment "
            "has a seed, add --config.data.order_seed=None."
        )
    divides_classes = data.classes_per_task or data.order_seed is not None or data.shots
    if data.scenario in ("shuffled", "rotated") and divides_classes:
        raise UserError(
            f"Each {data.scenario} task has all classes. Leave out config.data.classes_per_task "
            "and config.data.shots, and let config.data.order_seed be None."
        )
    if data.scenario != "rotated" and data.max_angle != SCHEMA["data.max_angle"].default:
        raise UserError("config.data.max_angle goes with config.data.scenario=rotated.")
    if data.shots and data.num_tasks == 1:
        raise UserError("config.data.shots is for the tasks after the first, and there are none.")
    if data.classes_per_task and len(data.classes_per_task) != data.num_tasks:
        raise UserError(
            f"config.data.classes_per_task makes {len(data.classes_per_task)} tasks, but "
            f"config.data.num_tasks is {data.num_tasks}. Make them agree."
        )
