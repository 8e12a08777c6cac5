"""The names that reports give to a run and its tasks, from its `results.json`."""

from pathlib import Path
from typing import Any

from pgma_tf import storage

Results = dict[str, Any]

SPLITS = ("validation", "test")
METHOD_NAMES = {
    **{"pgma": "PGMA", "plus": "PGMA plus", "adam": "Adam", "ewc": "EWC", "gr": "GR", "imm": "IMM"},
    **{"lwf": "LwF", "er": "ER", "ncm": "NCM", "lda": "LDA", "ridge": "Ridge", "joint": "Joint"},
    "mixture": "Mixture",
}
DATA_NAMES = {
    **{"mnist": "MNIST", "shuffled_mnist": "Shuffled MNIST", "cifar10": "CIFAR-10"},
    **{"cifar100": "CIFAR-100", "dbpedia": "DBPedia", "thucnews": "THUCNews"},
}


def read_results(path: Path) -> Results:
    """Reads a `results.json`, and refuses one that lacks what reports need."""
    results = storage.read_json(path)
    for name in ("config", "data", "curves", "seconds", *SPLITS):
        if not isinstance(results.get(name), dict):
            raise storage.damaged(path, ValueError(f"it has no '{name}'"))
    return results


def task_name(results: Results, index: int) -> str:
    """Returns a short name such as "Task 2 (5, 6)", or "Task 2 (10 classes)"."""
    if results["config"]["data"]["scenario"] == "shuffled":
        return f"Task {index + 1}"
    names = [results["class_names"][label] for label in results["tasks"][index]]
    listed = ", ".join(names)
    return f"Task {index + 1} ({listed if len(listed) <= 40 else f'{len(names)} classes'})"


def method_name(results: Results) -> str:
    """Returns the method's name in print, with what it keeps of the examples."""
    method, kept = results["config"]["method"], results.get("keeps")
    name = METHOD_NAMES.get(method) or method.rpartition(":")[2]
    return f"{name} keeping {kept}" if kept else name


def title(results: Results) -> str:
    """Returns a line such as "MNIST, 5 tasks: PGMA (compact), seed 0"."""
    config = results["config"]
    count = config["data"]["num_tasks"]
    name = DATA_NAMES.get(config["name"], config["name"])
    # A preset that is named after a method would suggest that method.
    preset = f" ({config['preset']})" * (config["preset"] not in METHOD_NAMES)
    method = f"{method_name(results)}{preset}, seed {config['seed']}"
    return f"{name}, {count} task{'s' * (count > 1)}: {method}"
