"""python results/which_method.py [DATA ...]

Measures accuracy, calibration, time and size with the defaults for users' data, and updates
which_method.json. It needs `tables/letter.csv` and `tables/banking77-{train,test}.csv` under
PGMA_DATA_DIR, beside the experiments' data. Run it with one thread. It skips what is measured.
"""

import os
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

import pgma_tf
from pgma_tf import runtime, storage
from pgma_tf.config import Config, Settings, apply_overrides
from pgma_tf.data.tasks import make_tasks
from pgma_tf.datasets import load_dataset
from pgma_tf.own import readers

FILE = Path(__file__).with_suffix(".json")
TABLES = Path(os.environ.get("PGMA_DATA_DIR", ""), "tables")
SEEDS = 3


def letter() -> pgma_tf.Dataset:
    """Returns Letter, split as `custom` splits a file."""
    settings = {"data.path": str(TABLES / "letter.csv"), "data.label_column": "Letter"}
    return load_dataset(apply_overrides(pgma_tf.get_config("custom"), settings).data)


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


def overlapping() -> pgma_tf.Dataset:
    """Returns two Gaussian classes one deviation apart. No classifier can expect over 69.1%."""
    y = np.arange(12000) % 2
    x = np.random.default_rng(2026).normal(size=(len(y), 5)) + np.outer(y, [1, 0, 0, 0, 0])
    train, test = pgma_tf.Examples(x[:2000], y[:2000]), pgma_tf.Examples(x[2000:], y[2000:])
    return pgma_tf.Dataset(train, test, test, ("a", "b"))


def mnist() -> pgma_tf.Dataset:
    """Returns MNIST, for which the defaults choose `patches`."""
    return load_dataset(pgma_tf.resolve(pgma_tf.get_config("mnist")).data)


CASES: dict[str, tuple[Callable[[], pgma_tf.Dataset], int]] = {  # With the number of tasks.
    "Letter": (letter, 5),
    "Banking77, MiniLM": (banking77, 7),
    "MNIST, `patches`": (mnist, 5),
    "Two overlapping classes": (overlapping, 2),
}


def calibration_error(probabilities: np.ndarray, labels: np.ndarray) -> float:
    """Returns the expected calibration error, in 15 equal bins of confidence."""
    confidence = probabilities.max(axis=1)
    gaps = confidence - (probabilities.argmax(axis=1) == labels)
    bins = np.minimum(15 * confidence, 14).astype(int)
    return float(np.abs(np.bincount(bins, gaps)).sum() / len(labels))


def measure(config: Config, dataset: pgma_tf.Dataset) -> dict[str, float]:
    """Learns the tasks, and returns the figures. The time leaves out cached features."""
    tasks = make_tasks(dataset, pgma_tf.resolve(config).data)
    classes, cache = range(len(dataset.class_names)), storage.cache_dir() / "features"
    learner = pgma_tf.Learner(config, classes, cache)
    if dataset.train.x.dtype == object:
        learner.fit_features(tasks[0].train.x, tasks[0].train.y)
        learner.extract(dataset.train.x)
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
    """Measures the data sets whose names begin with one of `names`, or all, seed by seed."""
    chosen = {name: case for name, case in CASES.items() if name.startswith(tuple(names or [""]))}
    for seed in range(SEEDS):
        for name, (load, tasks) in chosen.items():
            for method in ("mixture", "plus", "ridge"):
                stored = storage.read_json(FILE)["data"] if FILE.exists() else {}
                entry = stored.setdefault(name, {"tasks": tasks, "methods": {}})
                if len(found := entry["methods"].setdefault(f"`{method}`", [])) == seed:
                    changes: Settings = {"method": method, "data.num_tasks": tasks, "seed": seed}
                    config = apply_overrides(pgma_tf.get_config("custom"), changes)
                    found.append(measure(config, load()))
                    print(name, method, found[-1], flush=True)
                    entry |= runtime.describe()
                    storage.write_json(FILE, {"data": stored})


if __name__ == "__main__":
    main(sys.argv[1:])
