"""The summary that ends a run."""

import shutil

import numpy as np

from pgma_tf.console import duration
from pgma_tf.data.catalog import CATALOG
from pgma_tf.reporting import published
from pgma_tf.reporting.formats import aligned
from pgma_tf.reporting.results import Results, is_bound, title

_MOST_STAGES = 10  # The rows of a summary that stands in for the matrix.
_LOG_SIZE = (100, 24)  # Where there is no terminal, the matrix of ten tasks still fits.


def summary(results: Results) -> str:
    """Returns the accuracy matrix or, if the terminal is too narrow, its gist; and the metrics."""
    accuracies = _matrix(results)
    if max(map(len, accuracies.splitlines())) > shutil.get_terminal_size(_LOG_SIZE).columns:
        accuracies = _some_stages(results)
    facts = "\n".join(f"{name:<18}{value}" for name, value in _facts(results).items())
    return f"\n{title(results)}\n\n{accuracies}\n\n{facts}"


def _matrix(results: Results) -> str:
    matrix = results["test"]["accuracy_matrix"]
    rows = [["Test accuracy (%)", *(f"task {j + 1}" for j in range(len(matrix[0])))]]
    for stage, row in enumerate(matrix):
        rows.append([_stage_name(results, stage), *map(_in_percent, row)])
    return aligned(rows)


def _some_stages(results: Results) -> str:
    """Returns the first stage, the last, and some that are evenly spaced between them."""
    matrix = results["test"]["accuracy_matrix"]
    rows = [["Test accuracy (%)", "first task", "newest task", "worst task", "average"]]
    for stage in np.unique(np.linspace(0, len(matrix) - 1, _MOST_STAGES).round().astype(int)):
        learned = matrix[stage] if is_bound(results) else matrix[stage][: stage + 1]
        figures = learned[0], learned[-1], min(learned), float(np.mean(learned))
        rows.append([_stage_name(results, stage), *map(_in_percent, figures)])
    return f"{aligned(rows)}\nEvery task's accuracy after every stage is in results.json."


def _stage_name(results: Results, stage: int) -> str:
    return "after all tasks" if is_bound(results) else f"after task {stage + 1}"


def _in_percent(accuracy: float) -> str:
    return f"{100 * accuracy:.2f}"


def _facts(results: Results) -> dict[str, str]:
    test, data, seconds = results["test"], results["data"], results["seconds"]
    facts = {"Average accuracy": f"{test['average_accuracy']:.2%}"}
    if test["final_accuracy"] is not None:
        facts["Final accuracy"] = f"{test['final_accuracy']:.2%} of all test examples"
    if figure := _published(results):
        caveat = "" if data["same_as_paper"] else ", on other data than this copy"
        facts["Published"] = f"{figure:.2f}% (Hu et al., 2019{caveat})"
    if test.get("task_prediction_accuracy") is not None and len(results["tasks"]) > 1:
        facts["Given the task"] = f"{test['task_incremental_accuracy']:.2%} on average"
        facts["Task prediction"] = f"{test['task_prediction_accuracy']:.2%} of all test examples"
    if test["forgetting"] is not None:
        facts["Forgetting"] = f"{100 * test['forgetting']:.2f} points"
    source = data["copy"] if data["name"] == "custom" else f"{data['name']}, {data['copy']} copy"
    facts["Data"] = f"{source}, {data['examples']['train']:,} examples"
    facts["Time"] = f"{duration(seconds['total'])}, of which {duration(seconds['train'])} training"
    return facts


def _published(results: Results) -> float | None:
    """Returns the paper's figure, if it has the same scenario, task count and classes."""
    name, config = results["data"]["name"], results["config"]
    scenario, classes = config["data"]["scenario"], set().union(*results["tasks"])
    has_all_classes = name in CATALOG and len(classes) == len(CATALOG[name][0].class_names)
    if not has_all_classes or config["data"].get("classes_per_task") or config["data"].get("shots"):
        return None
    experiment = name if scenario == "disjoint" else f"{scenario}_{name}"
    return published.average_accuracy((experiment, config["data"]["num_tasks"]), config["method"])
