"""The names that reports give to a run and its tasks, from its `results.json`."""

from pathlib import Path
from typing import Any

from pgma_tf import storage

Results = dict[str, Any]

SPLITS = ("validation", "test")


def read_results(path: Path) -> Results:
    """Reads a `results.json`, and refuses one that lacks what reports need."""
    results = storage.read_json(path)
    for name in ("config", "data", "curves", "seconds", *SPLITS):
        if not isinstance(results.get(name), dict):
            raise storage.damaged(path, ValueError(f"it has no '{name}'"))
    return results


def task_name(results: Results, index: int) -> str:
    """Returns a short name such as "Task 2 (5, 6)"."""
    if results["config"]["data"]["scenario"] == "shuffled":
        return f"Task {index + 1}"
    names = [results["class_names"][label] for label in results["tasks"][index]]
    listed = ", ".join(names)
    return f"Task {index + 1} ({listed if len(listed) <= 24 else f'{names[0]} to {names[-1]}'})"


def method_name(results: Results) -> str:
    """Returns the method's name, with what it keeps of the examples."""
    name, kept = results["config"]["method"], results.get("keeps")
    return f"{name} keeping {kept}" if kept else name


def title(results: Results) -> str:
    """Returns a line such as "mnist, 5 tasks: pgma (compact), seed 0"."""
    config = results["config"]
    count = config["data"]["num_tasks"]
    return (
        f"{config['name']}, {count} task{'s' * (count > 1)}: "
        f"{method_name(results)} ({config['preset']}), seed {config['seed']}"
    )
