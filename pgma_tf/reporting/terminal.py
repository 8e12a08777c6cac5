"""The summary that ends a run."""

from pgma_tf.console import duration
from pgma_tf.reporting import published
from pgma_tf.reporting.formats import aligned
from pgma_tf.reporting.results import Results, title


def summary(results: Results) -> str:
    """Returns the accuracy matrix, the metrics, and the published figure if there is one."""
    test, config, data = results["test"], results["config"], results["data"]
    matrix = test["accuracy_matrix"]
    rows = [["Test accuracy (%)", *(f"task {j + 1}" for j in range(len(matrix[0])))]]
    for i, row in enumerate(matrix):
        name = f"after task {i + 1}" if len(matrix) == len(row) else "after all tasks"
        rows.append([name, *(f"{100 * accuracy:.2f}" for accuracy in row)])

    facts = {"Average accuracy": f"{test['average_accuracy']:.2%}"}
    if test["final_accuracy"] is not None:
        facts["Final accuracy"] = f"{test['final_accuracy']:.2%} of all test examples"
    prefix = "shuffled_" if config["data"]["scenario"] == "shuffled" else ""
    setting = (prefix + data["name"], config["data"]["num_tasks"])
    figure = published.average_accuracy(setting, config["method"])
    if figure and not config["data"].get("classes_per_task"):
        caveat = "" if data["same_as_paper"] else ", on other data than this copy"
        facts["Published"] = f"{figure:.2f}% (Hu et al., 2019{caveat})"
    if test["forgetting"] is not None:
        facts["Forgetting"] = f"{100 * test['forgetting']:.2f} points"
    source = data["copy"] if data["name"] == "custom" else f"{data['name']}, {data['copy']} copy"
    facts["Data"] = f"{source}, {data['examples']['train']:,} examples"
    seconds = results["seconds"]
    facts["Time"] = f"{duration(seconds['total'])}, of which {duration(seconds['train'])} training"
    lines = "\n".join(f"{name:<18}{value}" for name, value in facts.items())
    return f"\n{title(results)}\n\n{aligned(rows)}\n\n{lines}"
