"""Times what users wait for with their own data, on a made-up table of any length."""

import dataclasses
import functools
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import tensorflow as tf
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier

from pgma_tf.benchmark.timing import Figures, median_time
from pgma_tf.config import Settings, apply_overrides, get_config
from pgma_tf.errors import UserError
from pgma_tf.learner import Learner

_SHAPE = {"n_features": 32, "n_informative": 16, "n_classes": 10, "n_clusters_per_class": 3}
_PGMA = (sys.executable, "-c", "from pgma_tf import cli; cli.run()")

Paths = dict[str, Callable[[], object]]  # In order: each may need the result of the one before.


@dataclasses.dataclass(frozen=True)
class _Table:
    """Rows to learn, and as many others to predict."""

    x: np.ndarray
    y: np.ndarray
    new_x: np.ndarray
    new_y: np.ndarray

    @classmethod
    def of(cls, rows: int) -> "_Table":
        x, y = make_classification(2 * rows, **_SHAPE, random_state=0)
        return cls(x[:rows], y[:rows], x[rows:], y[rows:])


def forest(rows: int, seconds: float) -> Figures:
    """Times scikit-learn's random forest, on all cores. It has no command and no export."""
    table, model = _Table.of(rows), RandomForestClassifier(n_jobs=-1, random_state=0)
    paths: Paths = {
        "learn": lambda: model.fit(table.x, table.y),
        "predict": lambda: model.predict(table.new_x),
    }
    return _timed(paths, seconds) | {"accuracy": model.score(table.new_x, table.new_y)}


def ours(settings: Settings, rows: int, seconds: float) -> Figures:
    """Times a new model of `custom` with some settings: in Python, exported, and by commands."""
    table, config = _Table.of(rows), apply_overrides(get_config("custom"), settings)
    learner = Learner(config)

    def learn() -> None:
        nonlocal learner
        learner = Learner(config).learn(table.x, table.y)

    with tempfile.TemporaryDirectory() as folder:
        export = Path(folder, "export")
        exported = functools.cache(lambda: tf.saved_model.load(str(export)))
        paths: Paths = {
            "learn": learn,
            "predict": lambda: learner.predict(table.new_x),
            "export": lambda: learner.export(export),
            "exported_predict": lambda: exported()(table.new_x),
        }
        figures = _timed(paths | _commands(settings, table, Path(folder)), seconds)
    return figures | {"accuracy": float(np.mean(learner.predict(table.new_x) == table.new_y))}


def _commands(settings: Settings, table: _Table, folder: Path) -> Paths:
    """Writes the table as CSV files. Each command starts its own Python, as a user's does."""
    header = ",".join([*(f"x{k}" for k in range(table.x.shape[1])), "label"])
    for name, columns in (("old", (table.x, table.y)), ("new", (table.new_x, table.new_y))):
        cells = np.column_stack(columns)
        np.savetxt(folder / f"{name}.csv", cells, "%.6g", ",", header=header, comments="")
    models: list[str] = []

    def learn() -> None:
        models.append(tempfile.mkdtemp(dir=folder))
        flags = [f"--config.{key}={value}" for key, value in settings.items()]
        _pgma("learn", f"--model={models[-1]}", f"--data={folder}/old.csv", *flags)

    def predict() -> None:
        files = f"--data={folder}/new.csv", f"--output={folder}/predicted.csv"
        _pgma("predict", f"--model={models[-1]}", *files)

    return {"learn_command": learn, "predict_command": predict}


def _pgma(*arguments: str) -> None:
    done = subprocess.run([*_PGMA, *arguments], capture_output=True, text=True, check=False)
    if done.returncode:
        raise UserError(f"pgma {arguments[0]} failed: {done.stderr}")


def _timed(paths: Paths, seconds: float) -> Figures:
    """A user waits for a first call too, so none is left out."""
    return {f"{name}_seconds": median_time(path, seconds) for name, path in paths.items()}
