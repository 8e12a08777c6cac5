"""Assembles `results.json`. docs/runs.md describes its fields."""

from typing import TYPE_CHECKING, Any

from pgma_tf import runtime
from pgma_tf.config import portable
from pgma_tf.data.dataset import Dataset
from pgma_tf.data.tasks import Task
from pgma_tf.methods import is_plus
from pgma_tf.reporting.metrics import summarize
from pgma_tf.workdir import History

if TYPE_CHECKING:
    from pgma_tf.learner import Learner

Results = dict[str, Any]

SPLITS = ("validation", "test")


def assemble(
    learner: "Learner",
    dataset: Dataset,
    tasks: list[Task],
    history: History,
    seconds: dict[str, float],
) -> Results:
    """Returns the results of a finished run; `seconds` holds its "test" and "total" times."""
    config, stages, points = learner.config, history.stages, history.points
    train = sum(stage["seconds"] for stage in stages)
    # `lda` takes no steps, and passes over each task once.
    epochs = sum(s["steps"] * config.train.batch_size / s["examples"] or 1 for s in stages)
    seconds = {"train": train, "per_epoch": train / epochs, **seconds}
    curves = {
        split: [
            [round(p[split][j], 5) if j < len(p[split]) else None for p in points]
            for j in range(len(tasks))
        ]
        for split in SPLITS
    }
    parameters = learner.method.parameter_counts()
    sizes = {split: len(getattr(dataset, split).y) for split in ("train", *SPLITS)}
    return {
        **{split: summarize([stage[split] for stage in stages]) for split in SPLITS[::-1]},
        "curves": {
            "layout": "one list for each task, at these steps; null before the task begins",
            "steps": [point["step"] for point in points],
            "steps_per_task": [stage["steps"] for stage in stages],
            **curves,
        },
        "seconds": {name: round(value, 3) for name, value in seconds.items()},
        "parameters": parameters | {"total": sum(parameters.values())},
        "bytes_kept_between_tasks": sum(a.nbytes for a in learner.method.state().values()),
        "tasks": [list(task.classes) for task in tasks],
        "class_names": list(dataset.class_names),
        "data": history.data | {"examples": sizes, "train_bytes": _train_bytes(tasks)},
        "config": portable(config),
        **runtime.describe(learner.method.strategy.num_replicas_in_sync),
    }


def _train_bytes(tasks: list[Task]) -> int:
    """Returns the room that keeping every task's raw training inputs would take."""
    inputs = [task.train.x for task in tasks]
    return sum(sum(len(t.encode()) for t in x) if x.dtype == object else x.nbytes for x in inputs)


def task_name(results: Results, index: int) -> str:
    """Returns a short name such as "Task 2 (5, 6)"."""
    if results["config"]["data"]["scenario"] == "shuffled":
        return f"Task {index + 1}"
    names = [results["class_names"][label] for label in results["tasks"][index]]
    listed = ", ".join(names)
    return f"Task {index + 1} ({listed if len(listed) <= 24 else f'{names[0]} to {names[-1]}'})"


def method_name(results: Results) -> str:
    """Returns the method's name. With any of our changes it is not the paper's "pgma"."""
    return "pgma-plus" if is_plus(results["config"]) else results["config"]["method"]


def title(results: Results) -> str:
    """Returns a line such as "mnist, 5 tasks: pgma (compact), seed 0"."""
    config = results["config"]
    count = config["data"]["num_tasks"]
    return (
        f"{config['name']}, {count} task{'s' * (count > 1)}: "
        f"{method_name(results)} ({config['preset']}), seed {config['seed']}"
    )
