"""TensorBoard: losses, accuracies, pictures, a look inside the method, and the hyperparameters."""

import contextlib
import io
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from PIL import Image
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.plugins import projector
from tensorboard.plugins.custom_scalar import layout_pb2
from tensorboard.plugins.custom_scalar import summary as custom_scalars

from pgma_tf.data.dataset import Examples
from pgma_tf.reporting import figures, pictures
from pgma_tf.reporting.hparams import log_run
from pgma_tf.reporting.metrics import replay_shares, summarize
from pgma_tf.reporting.results import SPLITS, Results
from pgma_tf.reporting.terminal import summary
from pgma_tf.storage import Arrays, write_outputs
from pgma_tf.training.chunks import in_chunks
from pgma_tf.training.method import Method
from pgma_tf.training.randomness import stream

_GRID = (6, 12)  # Rows and columns of pictures.
_PROJECTED = 2000  # Codes.
_INSPECTED = 512  # Replayed samples, and examples whose generated weights are in the projector.
_COORDINATES = 256  # The most generated weights of an example in the projector.
_IN_HISTOGRAM = 64


class Board:
    """Writes one run's events. Nothing here changes the model or its random streams."""

    def __init__(self, folder: Path, step: int = 0) -> None:
        """Opens a new event file, which voids what an earlier process logged after `step`."""
        self._folder = folder
        self._writer = tf.summary.create_file_writer(str(folder), flush_millis=5000)
        start = Event(step=step + 1, session_log=SessionLog(status=SessionLog.START))
        for _ in range(2):  # TensorBoard passes over the first start that it meets.
            tf.raw_ops.ImportEvent(writer=self._writer._resource, event=start.SerializeToString())

    def begin(self, settings: Mapping[str, Any]) -> None:
        """Logs the config, and asks for charts that overlay all tasks under Custom Scalars."""
        self._settings = settings
        self._text(0, "config", "\n".join(f"{key} = {value!r}" for key, value in settings.items()))
        charts = [
            layout_pb2.Chart(
                title=f"{split.capitalize()} accuracy of each task",
                multiline=layout_pb2.MultilineChartContent(tag=[f"^by_task/{split}_"]),
            )
            for split in SPLITS
        ]
        layout = layout_pb2.Layout(category=[layout_pb2.Category(title="All tasks", chart=charts)])
        with self._writer.as_default(0):
            tf.summary.experimental.write_raw_pb(custom_scalars.pb(layout).SerializeToString())

    def as_default(self, step: int) -> contextlib.AbstractContextManager[Any]:
        """Returns a context in which `tf.summary` writes here."""
        return self._writer.as_default(step)

    def flush(self) -> None:
        """Writes what is logged so far, so that a checkpoint is never ahead of it."""
        self._writer.flush()

    def losses(self, step: int, losses: Mapping[str, float]) -> None:
        """Logs each loss term."""
        self._scalars(step, {f"loss/{name}": value for name, value in losses.items()})

    def accuracies(self, step: int, rows: Mapping[str, Sequence[float]]) -> None:
        """Logs each split's accuracy on every task so far. TensorBoard opens on the first tags."""
        for split, row in rows.items():
            each = {f"by_task/{split}_{j}": value for j, value in enumerate(row, 1)}
            self._scalars(step, {f"accuracy/{split}": float(np.mean(row))} | each)

    def forgetting(self, step: int, stages: Sequence[Mapping[str, Any]]) -> None:
        """Logs the forgetting on each split, from the second task on."""
        for split in SPLITS if len(stages) > 1 else ():
            matrix = [stage[split][: len(stages)] for stage in stages]
            self._scalars(step, {f"forgetting/{split}": summarize(matrix)["forgetting"]})

    def metrics(self, step: int, metrics: Mapping[str, float | None]) -> None:
        """Logs the method's own metrics."""
        self._scalars(step, {name: value for name, value in metrics.items() if value is not None})

    def confusion(
        self, step: int, counts: np.ndarray, names: Sequence[str], tasks: Sequence[Sequence[int]]
    ) -> None:
        """Logs a confusion matrix as a picture, with no more text than a thumbnail can show."""
        figure = figures.confusion(counts, names, tasks, most_named=20)
        picture = Image.open(io.BytesIO(figures.rendered(figure, dpi=100)))
        self._image(step, "confusion", picture, "Validation data of the tasks so far")

    def images(
        self, step: int, method: Any, tasks: Sequence[Examples], names: Sequence[str]
    ) -> None:
        """Logs what the WAE would replay now, and rows of examples above their reconstructions."""
        if (wae := method.replay_generator()) is None:
            return
        rows, columns = _GRID
        rng = stream(method.config.seed, "pictures")
        replayed = method.draw_samples(_INSPECTED, rng)["x"].numpy()
        predicted = method.predict(replayed).argmax(axis=1)
        by_class = method.config.data.scenario == "disjoint"
        shares = replay_shares(replayed, predicted, tasks, by_class)
        self._scalars(step, {f"replay_share/task_{j}": s for j, s in enumerate(shares, 1)})

        shown = np.argsort(predicted[: rows * columns], kind="stable")
        short = pictures.short_names(names)
        tiles = pictures.tiles(replayed[shown], method.inputs)
        captions = [short[k] for k in predicted[shown]]
        kind = "images" if method.inputs.is_image else "features"
        title = f"Generated {kind} for replay, with their predicted classes"
        self._image(step, "replayed", pictures.grid(tiles, columns, captions), title)

        x = Examples.join(tasks).some(rows * columns // 2).x
        x = np.resize(x, (rows * columns // 2, x.shape[1]))  # Repeats them, if there are few.
        decoded = in_chunks(lambda rows: wae.decode(wae.encode(rows)), x)
        pairs = [part.reshape(-1, columns, x.shape[1]) for part in (x, decoded)]
        tiles = pictures.tiles(np.stack(pairs, axis=1), method.inputs)
        title = f"Validation {kind}, each above its reconstruction"
        self._image(step, "reconstructed", pictures.grid(tiles, columns), title)

    def inside(self, step: int, method: Method, examples: Examples) -> None:
        """Logs the values of any weights that the method generates."""
        if layers := method.generated_weights(examples.some(_IN_HISTOGRAM).x):
            with self._writer.as_default(step):
                tf.summary.histogram("generated_weights/values", _as_rows(layers))

    def codes(self, method: Method, tasks: Sequence[Examples], results: Results) -> None:
        """Puts examples' codes and generated weights in the projector, with class and task."""
        if (wae := method.replay_generator()) is None:
            return
        joined = Examples.join(tasks)
        task_of = np.repeat(np.arange(len(tasks)) + 1, [len(task.y) for task in tasks])
        examples = Examples(joined.x, np.c_[joined.y, task_of]).some(_PROJECTED)
        vectors = {"codes": in_chunks(wae.encode, examples.x)}
        if layers := method.generated_weights(examples.x[:_INSPECTED]):
            weights = _as_rows(layers)
            vectors["generated_weights"] = weights[:, :: weights.shape[1] // _COORDINATES + 1]
        names = [" ".join(name.split()) for name in results["class_names"]]
        labels = [f"{names[y]}\t{task}" for y, task in examples.y]
        config, files = projector.ProjectorConfig(), {}
        for name, rows in vectors.items():
            rows_file = f"{name}.tsv"
            labels_file = "labels.tsv" if name == "codes" else f"{name}_labels.tsv"
            line = "\t".join(["%.4g"] * rows.shape[1]) + "\n"
            files[rows_file] = "".join(line % tuple(row) for row in rows.tolist())
            files[labels_file] = "\n".join(["class\ttask", *labels[: len(rows)]]) + "\n"
            config.embeddings.add(
                tensor_name=name, tensor_path=rows_file, metadata_path=labels_file
            )
        files["projector_config.pbtxt"] = str(config)
        write_outputs({self._folder / name: text for name, text in files.items()})

    def finish(self, results: Results) -> None:
        """Logs the final table and a row of the HParams tab, and closes the file."""
        step = results["curves"]["steps"][-1]
        self._text(step, "results", summary(results))
        self._writer.close()
        log_run(self._folder / "final", results, self._settings)

    def _text(self, step: int, name: str, text: str) -> None:
        with self._writer.as_default(step):
            tf.summary.text(name, textwrap.indent(text.strip(), "    "))  # As code, in Markdown.

    def _image(self, step: int, name: str, picture: Image.Image, title: str) -> None:
        with self._writer.as_default(step):
            pixels = np.asarray(pictures.titled(picture, title))
            tf.summary.image(name, pixels[None], description=title)

    def _scalars(self, step: int, values: Mapping[str, float]) -> None:
        with self._writer.as_default(step):
            for name, value in values.items():
                tf.summary.scalar(name, value)


def _as_rows(layers: Arrays) -> np.ndarray:
    """Returns all layers' generated weights as one row for each example."""
    return np.concatenate([layer.reshape(len(layer), -1) for layer in layers.values()], axis=1)
