"""TensorBoard: losses, accuracies, pictures of replay, the codes, and the hyperparameters."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorboard.plugins import projector
from tensorboard.plugins.hparams import api as hp

from pgma_tf.config import flatten
from pgma_tf.data.dataset import Examples
from pgma_tf.methods.replay import ReplayMethod
from pgma_tf.reporting.results import SPLITS, Results
from pgma_tf.storage import write_text
from pgma_tf.training.chunks import in_chunks
from pgma_tf.training.method import InputSpec, Method
from pgma_tf.training.randomness import stream

_GRID = (6, 12)  # Rows and columns of pictures.
_PROJECTED = 2000
_FIRST_COLUMNS = ("name", "data.num_tasks", "method", "preset", "seed")  # HParams shows five.


class Board:
    """Writes one run's events. Nothing here changes the model or its random streams."""

    def __init__(self, folder: Path) -> None:
        """Opens a new event file in `folder`."""
        self._folder = folder
        self._writer = tf.summary.create_file_writer(str(folder), flush_millis=5000)

    def losses(self, step: int, losses: Mapping[str, float]) -> None:
        """Logs each loss term."""
        self._scalars(step, {f"loss/{name}": value for name, value in losses.items()})

    def accuracies(self, step: int, rows: Mapping[str, Sequence[float]]) -> None:
        """Logs, for each split, the accuracy on every task so far and their mean."""
        for split, row in rows.items():
            values = {f"task_{j + 1}": a for j, a in enumerate(row)} | {"average": np.mean(row)}
            self._scalars(step, {f"{split}_accuracy/{k}": float(v) for k, v in values.items()})

    def images(self, step: int, method: Method, tasks: Sequence[Examples]) -> None:
        """Logs what the WAE would replay now, and rows of examples above their reconstructions."""
        if not isinstance(method, ReplayMethod):
            return
        rows, columns = _GRID
        rng = stream(method.config.seed, "pictures")
        replayed = in_chunks(method.wae.decode, method.draw_codes(rows * columns, rng))
        x = Examples.join(list(tasks)).x
        x = x[np.linspace(0, len(x) - 1, rows * columns // 2).astype(int)]
        pairs = [part.reshape(rows // 2, columns, -1) for part in (x, in_chunks(method.wae, x))]
        grids = {"replayed": replayed, "reconstructed": np.stack(pairs, axis=1)}
        with self._writer.as_default(step):
            for name, grid in grids.items():
                tf.summary.image(name, _picture(grid, method.inputs)[None])

    def codes(self, method: Method, tasks: Sequence[Examples], results: Results) -> None:
        """Puts the codes of some examples in the projector, with their classes and tasks."""
        if not isinstance(method, ReplayMethod):
            return
        examples = Examples.join(list(tasks))
        task_of = np.repeat(np.arange(len(tasks)) + 1, [len(task.y) for task in tasks])
        rows = np.random.default_rng(0).permutation(len(task_of))[:_PROJECTED]
        codes = in_chunks(method.wae.encode, examples.x[rows])
        names = [" ".join(name.split()) for name in results["class_names"]]
        labels = [f"{names[examples.y[row]]}\t{task_of[row]}" for row in rows]
        vectors = ["\t".join(f"{value:.4g}" for value in code) for code in codes]
        write_text(self._folder / "codes.tsv", "\n".join(vectors) + "\n")
        write_text(self._folder / "labels.tsv", "\n".join(["class\ttask", *labels]) + "\n")
        config = projector.ProjectorConfig()
        config.embeddings.add(
            tensor_name="codes", tensor_path="codes.tsv", metadata_path="labels.tsv"
        )
        projector.visualize_embeddings(str(self._folder), config)

    def finish(self, results: Results) -> None:
        """Logs the config and the final metrics for the HParams tab, and closes the file."""
        settings = {
            key: value if isinstance(value, int | float) else str(value)
            for key, value in flatten(results["config"]).items()
        }
        final = {f"final/{s}_accuracy": results[s]["average_accuracy"] for s in SPLITS}
        with self._writer.as_default():
            # Without a list of metrics, the tab would give every loss and task a column.
            columns = [hp.HParam(key) for key in dict.fromkeys([*_FIRST_COLUMNS, *settings])]
            hp.hparams_config(columns, [hp.Metric(name) for name in final])
            hp.hparams(settings, trial_id=self._folder.parent.name)
        self._scalars(results["curves"]["steps"][-1], final)
        self._writer.close()

    def _scalars(self, step: int, values: Mapping[str, float]) -> None:
        with self._writer.as_default(step):
            for name, value in values.items():
                tf.summary.scalar(name, value)


def _picture(values: np.ndarray, inputs: InputSpec) -> np.ndarray:
    """Tiles inputs into one image. Features are drawn as squares of grey, with zero at half."""
    rows, columns = _GRID
    tiles = values.reshape(rows * columns, inputs.width)
    shape = (*inputs.shape, 1)[:3]
    if not (inputs.is_pixels and len(inputs.shape) in (2, 3) and shape[2] in (1, 3, 4)):
        side = int(np.ceil(np.sqrt(inputs.width)))
        tiles = np.pad(tiles, ((0, 0), (0, side * side - inputs.width)))
        tiles, shape = (tiles if inputs.is_pixels else tiles / 6 + 0.5), (side, side, 1)
    grid = np.clip(tiles, 0, 1).reshape(rows, columns, *shape)
    grid = np.pad(grid, ((0, 0), (0, 0), (1, 0), (1, 0), (0, 0)), constant_values=0.3)
    return grid.swapaxes(1, 2).reshape(rows * (shape[0] + 1), columns * (shape[1] + 1), -1)
