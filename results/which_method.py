"""python results/which_method.py [DATA ...]

Measures accuracy, calibration, time and size for the table in docs/ridge.md, and updates
which_method.json. It needs `tables/letter.csv` and `tables/banking77-{train,test}.csv` under
PGMA_DATA_DIR, beside the experiments' data. Run it with one thread.
"""

import os
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

import pgma_tf
from pgma_tf import runtime, storage
from pgma_tf.config import Config, apply_overrides
from pgma_tf.data.tasks import make_tasks
from pgma_tf.datasets import load_dataset
from pgma_tf.own import readers

FILE = Path(__file__).with_suffix(".json")
TABLES = Path(os.environ.get("PGMA_DATA_DIR", ""), "tables")
LETTER = {"data.path": str(TABLES / "letter.csv"), "data.label_column": "Letter"}
RIDGE = {"method": "ridge"}

# For each data set: its tasks, its seeds, and each method's experiment and settings.
CASES: dict[str, tuple[int, int, dict[str, tuple[str, dict[str, Any]]]]] = {
    "Letter": (5, 3, {"`ridge`": ("custom", LETTER | RIDGE), "`plus`": ("custom", LETTER)}),
    "Banking77, MiniLM": (7, 1, {"`ridge`": ("custom", RIDGE), "`plus`": ("custom", {})}),
    "DBPedia, word vectors": (
        5,
        1,
        {"`ridge`": ("dbpedia", RIDGE), "`plus`": ("dbpedia:plus", {}), "PGMA": ("dbpedia", {})},
    ),
    "MNIST": (
        5,
        1,
        {
            "`ridge`, `patches`": ("mnist:patches", RIDGE),
            "`ridge`, pixels": ("mnist", RIDGE),
            "`plus`": ("mnist:plus", {}),
            "PGMA": ("mnist", {}),
        },
    ),
}


def banking77() -> pgma_tf.Dataset:
    """Returns the official split. No setting is chosen here, so it has no validation part."""
    request = readers.Request(True, "category")
    train, test = (readers.read(TABLES / f"banking77-{p}.csv", request) for p in ("train", "test"))
    names, y = np.unique(np.concatenate([train.y, test.y]), return_inverse=True)
    parts = (
        pgma_tf.Examples(train.x, y[: len(train.x)]),
        pgma_tf.Examples(test.x, y[len(train.x) :]),
    )
    return pgma_tf.Dataset(parts[0], parts[1], parts[1], tuple(names), {})


def calibration_error(probabilities: np.ndarray, labels: np.ndarray) -> float:
    """Returns the expected calibration error, in 15 equal bins of confidence."""
    confidence = probabilities.max(axis=1)
    gaps = confidence - (probabilities.argmax(axis=1) == labels)
    bins = np.minimum(15 * confidence, 14).astype(int)
    return float(np.abs(np.bincount(bins, gaps)).sum() / len(labels))


def measure(config: Config, dataset: pgma_tf.Dataset) -> dict[str, float]:
    """Learns the tasks, and returns the figures. The time includes the features."""
    tasks = make_tasks(dataset, config.data)
    learner = pgma_tf.Learner(config, range(len(dataset.class_names)), columns=dataset.columns)
    started = time.process_time()
    for task in tasks:
        learner.learn(task.train.x, task.train.y)
    seconds = time.process_time() - started
    probabilities, labels = learner.predict_proba(dataset.test.x), dataset.test.y
    right = probabilities.argmax(axis=1) == labels
    return {
        "accuracy": float(np.mean([right[np.isin(labels, task.classes)].mean() for task in tasks])),
        "calibration_error": calibration_error(probabilities, labels),
        "core_seconds": seconds,
        "bytes": sum(array.nbytes for array in learner.method.state().values()),
    }


def main(names: list[str]) -> None:
    """Measures the data sets whose names begin with one of `names`, or all."""
    for name, (tasks, seeds, methods) in CASES.items():
        if names and not name.startswith(tuple(names)):
            continue
        found: dict[str, list[dict[str, float]]] = {method: [] for method in methods}
        for method, (experiment, settings) in methods.items():
            for seed in range(seeds):
                changes = settings | {"data.num_tasks": tasks, "seed": seed}
                config = apply_overrides(pgma_tf.get_config(experiment), changes)
                dataset = banking77() if "Banking" in name else load_dataset(config.data)
                found[method].append(measure(config, dataset))
                print(name, method, found[method][-1], flush=True)
        stored = storage.read_json(FILE)["data"] if FILE.exists() else {}
        entry = {"tasks": tasks, "methods": found, **runtime.describe()}
        storage.write_json(FILE, {"data": stored | {name: entry}})


if __name__ == "__main__":
    main(sys.argv[1:])
