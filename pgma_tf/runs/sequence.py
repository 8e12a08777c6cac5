"""Takes a model through an experiment's tasks, measuring and checkpointing on the way."""

import contextlib
import functools
import time
from typing import Any

import numpy as np

from pgma_tf import console, storage
from pgma_tf.config import Config, flatten, plugins
from pgma_tf.config.resolving import undecided
from pgma_tf.core import Model
from pgma_tf.data.dataset import Dataset, Examples, composed
from pgma_tf.data.tasks import Task
from pgma_tf.features.pipeline import Features
from pgma_tf.reporting.hparams import settings_shown
from pgma_tf.reporting.metrics import confusion_matrix
from pgma_tf.reporting.results import SPLITS
from pgma_tf.reporting.tensorboard import Board
from pgma_tf.runs.assembly import assemble
from pgma_tf.runs.identity import FREE_KEYS, sources_of
from pgma_tf.runs.workdir import Workdir
from pgma_tf.storage.model_files import Trust, require_model_or_nothing
from pgma_tf.training import devices
from pgma_tf.training.distribution import check_workers_agree
from pgma_tf.training.driver import Driver, Snapshot
from pgma_tf.training.loop import Progress
from pgma_tf.training.method import measured


class TaskSequence:
    """One run. A stage is one `learn` call: a task, or for `joint` all tasks together."""

    def __init__(
        self,
        config: Config,
        dataset: Dataset,
        tasks: list[Task],
        workdir: Workdir,
        started: float,
        lean: bool,
    ) -> None:
        """Opens or creates the model, and finds where the run stands."""
        self._config, self._dataset, self._tasks = config, dataset, tasks
        self._workdir = workdir
        settings = {key: value for key, value in flatten(config).items() if key not in FREE_KEYS}
        check_workers_agree(config, settings, dataset.origin, workdir.has_model)
        if not lean:
            console.say(devices.notice())
        self._model = self._open_model()
        if workdir.is_writer and not workdir.has_model:
            workdir.save_config(self._model.config, undecided(config))

        data = self._describe_data()
        tasks_learned = self._model.tasks_learned
        self._history, self._snapshot = workdir.load_checkpoint(config, data, tasks_learned)
        step = self._snapshot.step if self._snapshot else 0
        check_workers_agree(config, data, tasks_learned, step)
        if tasks_learned and not step:
            console.say(f"Resuming at step 0 of task {tasks_learned + 1}.")
        self._first_step = self._steps_before() + step
        self._started = started - self._history.seconds
        self._extracted = functools.lru_cache(len(SPLITS))(functools.partial(_extract, tasks))
        self._board = None
        if workdir.is_writer and not lean:
            reads = self._model.fitted_features.extractor.reads
            # A method that takes no steps is logged by its tasks.
            self._board = Board(workdir.tensorboard, self._first_step or tasks_learned)
            self._board.begin(settings_shown(self._model.config, reads))

    def run(self) -> dict[str, Any]:
        """Learns the stages that remain, and returns the results."""
        model, count = self._model, len(self._tasks)
        model.add_classes()
        at_once = model.method.learns_all_tasks_at_once
        stages = [range(count)] if at_once else [range(i, i + 1) for i in range(count)]
        save = self._checkpoint if self._workdir.is_writer else None
        every = self._config.train.checkpoint_seconds

        steps = sum(map(self._steps_in, stages))
        with console.progress_bar("Training", steps, self._first_step) as bar:
            for stage in stages[model.tasks_learned :]:
                self._stage = stage
                bar.set_description_str(self._stage_name())
                train, validation = self._joined("train", stage), None
                if model.method.tunes_on_validation:
                    validation = self._joined("validation", range(stage.stop))
                driver = Driver(f"task {stage.start + 1}", self._snapshot, save, every, bar)
                with self._own_summaries(self._steps_before() if steps else stage.stop):
                    model.learn(train, validation, self._on_progress, driver)
                self._finish_stage(len(train.y), driver.seconds)
        return self._results()

    def _open_model(self) -> Model:
        """Returns the workdir's model, or a new one whose features are fitted to the first task."""
        config, dataset, cache = self._config, self._dataset, storage.cache_dir() / "features"
        if self._workdir.has_model:
            modules = plugins.modules_of(config[key] for key in plugins.CLASS_KEYS)
            trust = Trust(tuple(modules), accept_changed_code=True)  # The workdir compares that.
            return Model.load(self._workdir.model, trust, cache, config.train.distribute)
        labels = dataset.labels or range(len(dataset.class_names))
        model = Model(config, labels, cache, dataset.columns)
        later = [task.train for task in self._tasks[1:]]
        later += [getattr(task, split) for task in self._tasks for split in SPLITS]
        model.fit_features(self._joined("train", range(1)), [composed(part.x) for part in later])
        return model

    def _describe_data(self) -> dict[str, Any]:
        """Returns what identifies the data, the features and the outside code."""
        features = self._model.fitted_features
        data = self._dataset.origin | {
            "features": features.fingerprint,
            "sources": sources_of(self._config),
        }
        if features.extractor.is_stand_in:
            data["same_as_paper"] = False
        return data

    def _joined(self, split: str, tasks: range) -> Examples:
        examples = Examples.join([getattr(self._tasks[i], split) for i in tasks])
        return Examples(composed(examples.x), examples.y)

    def _finish_stage(self, examples: int, seconds: float) -> None:
        """Measures the model on every task, and saves it."""
        self._snapshot = None
        stage, steps = self._stage, self._steps_in(self._stage)
        logits = {split: self._logits(split, len(self._tasks)) for split in SPLITS}
        rows = {split: self._scored(split, logits[split]) for split in SPLITS}
        self._add_point(steps, {split: row[: stage.stop] for split, row in rows.items()})
        step = self._steps_before() + steps or stage.stop  # Some methods take no steps.
        seen = Examples.join(self._held_out("validation")[: stage.stop])
        with self._own_summaries(step):
            metrics = measured(self._model.method, seen)
        facts = {"steps": steps, "examples": examples, "seconds": seconds, "metrics": metrics}
        self._history.stages.append(facts | rows)
        if self._board:
            self._board.forgetting(step, self._history.stages)
            self._board.metrics(step, metrics)
            self._show(self._board, logits["validation"][: stage.stop])
            average = np.mean(rows["validation"][: stage.stop])
            console.say(
                f"{self._stage_name()}: {average:.2%}, the mean validation accuracy by task"
            )
        if self._workdir.is_writer:
            self._checkpoint(None)
            if self._config.train.keep_stages:
                folder = self._workdir.stages / str(stage.stop)
                require_model_or_nothing(folder)
                self._model.save(folder, overwrite=True)  # A run may have stopped just after this.
            self._model.save(self._workdir.model)

    def _own_summaries(self, step: int) -> contextlib.AbstractContextManager[Any]:
        """Sends the method's calls of `tf.summary` to the run's TensorBoard, if it has one."""
        return self._board.as_default(step) if self._board else contextlib.nullcontext()

    def _results(self) -> dict[str, Any]:
        start, count = time.perf_counter(), len(self._tasks)
        logits = {"test": self._logits("test", count)}
        seconds = {"test": time.perf_counter() - start, "total": start - self._started}
        logits["validation"] = self._logits("validation", count)
        results = assemble(self._model, self._dataset, self._tasks, self._history, seconds, logits)
        by_stage = [stage.get("metrics", {}) for stage in self._history.stages]
        names = dict.fromkeys(name for metrics in by_stage for name in metrics)
        results["method_metrics"] = {name: [each.get(name) for each in by_stage] for name in names}
        results["from_data"] = undecided(self._config)
        method, validation = self._model.method, self._held_out("validation")
        results["validation"] |= method.final_metrics(validation)
        if self._board:
            self._board.codes(method, validation, results)
            self._board.finish(results)
        return results

    def _show(self, board: Board, logits: list[np.ndarray]) -> None:
        """Logs a look inside the model, on the validation data of the tasks so far."""
        step = self._steps_before() or self._stage.stop
        method, names = self._model.method, self._dataset.class_names
        shown = self._held_out("validation")[: len(logits)]
        seen = Examples.join(shown)
        if counts := confusion_matrix(np.concatenate(logits).argmax(axis=1), seen.y, len(names)):
            board.confusion(step, np.array(counts), names, [task.classes for task in self._tasks])
        board.images(step, method, shown, names)
        board.inside(step, method, seen)

    def _on_progress(self, progress: Progress) -> None:
        if self._board:
            self._board.losses(self._steps_before() + progress.step, progress.losses)
        if progress.is_curve_point:
            rows = {s: self._scored(s, self._logits(s, self._stage.stop)) for s in SPLITS}
            self._add_point(progress.step, rows)

    def _add_point(self, step_in_stage: int, rows: dict[str, list[float]]) -> None:
        step = self._steps_before() + step_in_stage
        stage = len(self._history.stages)
        # A task that has started again replaces its points.
        earlier = [p for p in self._history.points if (p["stage"], p["step"]) < (stage, step)]
        self._history.points = [*earlier, {"stage": stage, "step": step} | rows]
        if self._board:
            self._board.accuracies(step or self._stage.stop, rows)  # Some methods take no steps.

    def _checkpoint(self, snapshot: Snapshot | None) -> None:
        if self._board:
            self._board.flush()
        self._history.seconds = time.perf_counter() - self._started
        self._workdir.save_checkpoint(self._history, snapshot)

    def _held_out(self, split: str) -> list[Examples]:
        """Returns each task's features. They change only if a task fills an empty column."""
        return self._extracted(self._model.fitted_features, split)

    def _logits(self, split: str, count: int) -> list[np.ndarray]:
        return [self._model.method.predict(part.x) for part in self._held_out(split)[:count]]

    def _scored(self, split: str, logits: list[np.ndarray]) -> list[float]:
        pairs = zip(logits, self._held_out(split), strict=False)
        return [float(np.mean(scores.argmax(axis=1) == part.y)) for scores, part in pairs]

    def _steps_before(self) -> int:
        return sum(stage["steps"] for stage in self._history.stages)

    def _steps_in(self, stage: range) -> int:
        examples = sum(len(self._tasks[i].train.y) for i in stage)
        return self._model.method.num_steps(stage.start, examples)

    def _stage_name(self) -> str:
        if len(self._stage) > 1:
            return "All tasks"
        return f"Task {self._stage.stop} of {len(self._tasks)}"


def _extract(tasks: list[Task], features: Features, split: str) -> list[Examples]:
    parts = [getattr(task, split) for task in tasks]
    return [Examples(features(composed(part.x)), part.y) for part in parts]
