"""Reads a `results.json`, and gives the names that reports use for its run and tasks."""

import itertools
from pathlib import Path, PurePath
from typing import Any

import numpy as np

from pgma_tf import storage
from pgma_tf.reporting import metrics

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
    try:
        for split in SPLITS:
            if "accuracy_so_far" not in results[split]:
                results[split] |= _derived(results, split)
    except (LookupError, TypeError, ValueError) as error:
        raise storage.damaged(path, error) from error
    return results


def _derived(results: Results, split: str) -> dict[str, Any]:
    """Returns the metrics that an older run did not store, as far as its other figures tell."""
    tasks, measured = results["tasks"], results[split]
    matrix, confusions = measured["accuracy_matrix"], measured.get("confusion_matrix")
    found: dict[str, Any] = {"average_incremental_accuracy": None} if is_bound(results) else {}
    is_disjoint = sum(map(len, tasks)) == len(set().union(*tasks))
    if results["config"]["data"]["scenario"] == "shuffled":  # Each task has every example.
        found |= metrics.weighted_by_examples(matrix, [1] * len(tasks))
    elif confusions and is_disjoint:
        counts = [np.sum([confusions[label] for label in task], axis=0) for task in tasks]
        found |= metrics.weighted_by_examples(matrix, [row.sum() for row in counts])
        found["task_prediction_accuracy"] = metrics.task_prediction_accuracy(counts, tasks)
    return found


def is_bound(results: Results) -> bool:
    """Tells whether a run learned its tasks all at once, as the upper bound `joint` does."""
    return len(results["test"]["accuracy_matrix"]) < len(results["tasks"])


def task_name(results: Results, index: int) -> str:
    """Returns a short name such as "Task 2 (5, 6)", or "Task 2 (10 classes)"."""
    if metrics.have_same_classes(results["tasks"]):
        return f"Task {index + 1}"
    names = [results["class_names"][label] for label in results["tasks"][index]]
    listed = ", ".join(names)
    return f"Task {index + 1} ({listed if len(listed) <= 40 else f'{len(names)} classes'})"


def method_name(results: Results) -> str:
    """Returns the method's name in print, with what it keeps of the examples."""
    method, kept = results["config"]["method"], results.get("keeps")
    name = METHOD_NAMES.get(method) or method.rpartition(":")[2]
    if method not in METHOD_NAMES and name in METHOD_NAMES.values():
        name = method  # A user's class that is called PGMA is not ours.
    return f"{name} keeping {kept}" if kept else name


def data_name(results: Results) -> str:
    """Returns a name such as "MNIST" or "Rotated MNIST"."""
    config = results["config"]
    name = DATA_NAMES.get(config["data"]["name"], config["name"])
    scenario = config["data"]["scenario"]
    return name if scenario in ("disjoint", "given") else f"{scenario.capitalize()} {name}"


def task_count(results: Results) -> str:
    """Returns "1 task" or "5 tasks"."""
    count = results["config"]["data"]["num_tasks"]
    return f"{count} task{'s' * (count > 1)}"


def problem_name(results: Results) -> str:
    """Returns a caption's words, such as "MNIST, 2 tasks of 6 + 4 classes"."""
    data = results["config"]["data"]
    source = data["tfds"] or data["path"]
    name = data_name(results)
    if source:
        name = name.replace("custom", PurePath(source).name)
    sizes = [len(task) for task in results["tasks"]]
    repeats = [(len(list(alike)), size) for size, alike in itertools.groupby(sizes)]
    if len(repeats) == 1:
        classes = str(sizes[0])
    elif len(repeats) <= 4:
        classes = " + ".join(f"{n} × {size}" if n > 1 else str(size) for n, size in repeats)
    else:
        classes = f"{min(sizes)} to {max(sizes)}"
    classes += " classes" if max(sizes) > 1 else " class"
    shots = f", {data['shots']}-shot after the first" if data.get("shots") else ""
    return f"{name}, {task_count(results)} of {classes}{shots}"


def title(results: Results) -> str:
    """Returns a line such as "MNIST, 5 tasks: PGMA (compact), seed 0"."""
    config = results["config"]
    # A preset that is named after a method would suggest that method.
    preset = f" ({config['preset']})" * (config["preset"] not in METHOD_NAMES)
    method = f"{method_name(results)}{preset}, seed {config['seed']}"
    return f"{data_name(results)}, {task_count(results)}: {method}"
