"""Takes a learner through an experiment's tasks, measuring and checkpointing on the way."""

import time
from pathlib import Path
from typing import Any

import numpy as np

from pgma_tf import console, fingerprints, runtime, storage
from pgma_tf.config import Config, flatten, plugins
from pgma_tf.config.resolving import undecided
from pgma_tf.config.stored import FREE_KEYS
from pgma_tf.data.dataset import Dataset, Examples
from pgma_tf.data.tasks import Task
from pgma_tf.features.pipeline import Features
from pgma_tf.learner import Learner
from pgma_tf.methods.pgma import PGMA
from pgma_tf.own import checks
from pgma_tf.reporting.diagnostics import cost_of_zeroing
from pgma_tf.reporting.metrics import confusion_matrix
from pgma_tf.reporting.results import SPLITS
from pgma_tf.reporting.tensorboard import Board
from pgma_tf.runs.results import assemble
from pgma_tf.runs.workdir import Workdir
from pgma_tf.training.checkpoint import Snapshot
from pgma_tf.training.distribution import check_workers_agree
from pgma_tf.training.loop import Progress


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
        """Opens or creates the learner."""
        self._config, self._dataset, self._tasks = config, dataset, tasks
        self._workdir = workdir
        self._labels = np.array(dataset.labels or range(len(dataset.class_names)), dtype=object)
        cache = storage.cache_dir() / "features"
        settings = {key: value for key, value in flatten(config).items() if key not in FREE_KEYS}
        check_workers_agree(config, settings, dataset.origin, workdir.has_model)
        if not lean:
            console.say(runtime.device_notice())
        self._learner = self._open_learner(cache)
        self._from_data = undecided(config)
        if workdir.is_writer and not workdir.has_model:
            workdir.save_config(self._learner.config, self._from_data)

        data = self._describe_data()
        tasks_learned = self._learner.tasks_learned
        self._history, self._snapshot = workdir.load_checkpoint(config, data, tasks_learned)
        step = self._snapshot.step if self._snapshot else None
        check_workers_agree(config, data, len(self._history.stages), step)
        self._started = started - self._history.seconds
        self._extracted: dict[str, list[Examples]] = {}
        self._extracted_by: Features | None = None
        self._board = None
        if workdir.is_writer and not lean:
            steps_done = self._steps_before() + (step or 0)
            # A method that takes no steps is logged by its tasks.
            self._board = Board(workdir.tensorboard, steps_done or len(self._history.stages))
        self._method_class = plugins.class_for("method", config.method)

    def _open_learner(self, cache: Path) -> Learner:
        """Returns the workdir's model, or a new one whose features are fitted to the first task."""
        config = self._config
        if self._workdir.has_model:
            return Learner.load(
                self._workdir.model,
                cache,
                config.train.distribute,
                allow=plugins.modules_of(config[key] for key in plugins.CLASS_KEYS),
                accept_changed_code=True,  # The workdir compares it, with advice of its own.
            )
        learner = Learner(config, self._labels.tolist(), cache, columns=self._dataset.columns)
        first, *others = (task.train for task in self._tasks)
        others += [getattr(task, split) for task in self._tasks for split in SPLITS]
        learner.fit_features(first.x, first.y, later=[checks.as_inputs(part.x) for part in others])
        return learner

    def _describe_data(self) -> dict[str, Any]:
        """Returns what identifies the data, the features and the outside code."""
        features = self._learner.features
        assert features is not None
        data = self._dataset.origin | {
            "features": features.fingerprint,
            "sources": fingerprints.of_sources(self._config),
        }
        if features.extractor.is_stand_in:
            data["same_as_paper"] = False
        return data

    def run(self) -> dict[str, Any]:
        """Learns the stages that remain, and returns the results."""
        count = len(self._tasks)
        at_once = self._method_class.learns_all_tasks_at_once
        stages = [range(count)] if at_once else [range(i, i + 1) for i in range(count)]
        if self._history.stages or self._snapshot:
            step = self._snapshot.step if self._snapshot else 0
            console.say(f"Resuming at step {step} of task {len(self._history.stages) + 1}.")
        # The bar gets its length in `_on_progress`, once the method is built.
        with console.progress_bar("Training", 0) as self._bar:
            for stage in stages[len(self._history.stages) :]:
                self._learn(stage)

        start = time.perf_counter()
        logits = {"test": self._logits("test", count)}
        seconds = {"test": time.perf_counter() - start, "total": start - self._started}
        logits["validation"] = self._logits("validation", count)
        results = assemble(
            self._learner, self._dataset, self._tasks, self._history, seconds, logits
        )
        results["from_data"] = self._from_data
        method, validation = self._learner.method, self._held_out["validation"]
        if isinstance(method, PGMA) and method.solver.generated_shapes:
            results["validation"]["cost_of_zeroing"] = cost_of_zeroing(method, validation)
        if self._board:
            self._board.codes(method, validation, results)
            self._board.finish(results)
        return results

    def _learn(self, stage: range) -> None:
        self._stage = stage
        train = Examples.join([self._tasks[i].train for i in stage])
        validation = None
        if self._method_class.tunes_on_validation:
            seen = Examples.join([task.validation for task in self._tasks[: stage.stop]])
            validation = seen.x, self._labels[seen.y]
        self._bar.set_description_str(self._stage_name())
        self._learner.learn(
            train.x,
            self._labels[train.y],
            validation=validation,
            on_progress=self._on_progress,
            resume=self._snapshot,
            columns=self._dataset.columns,
        )
        self._snapshot = None

        method = self._learner.method
        steps = method.num_steps(stage.start, len(train.y))
        logits = {split: self._logits(split, len(self._tasks)) for split in SPLITS}
        rows = {split: self._scored(split, logits[split]) for split in SPLITS}
        self._add_point(steps, {split: row[: stage.stop] for split, row in rows.items()})
        measured = {"steps": steps, "examples": len(train.y)}
        self._history.stages.append(measured | {"seconds": self._learner.training_seconds} | rows)
        if self._board:
            self._board.forgetting(self._steps_before() or stage.stop, self._history.stages)
            self._show(self._board, logits["validation"][: stage.stop])
            average = np.mean(rows["validation"][: stage.stop])
            console.say(f"{self._stage_name()}: {average:.2%} on the validation data so far")
        if self._workdir.is_writer:
            self._checkpoint(None)
            self._learner.save(self._workdir.model)

    def _show(self, board: Board, logits: list[np.ndarray]) -> None:
        """Logs a look inside the model, on the validation data of the tasks so far."""
        step = self._steps_before() or self._stage.stop
        method, names = self._learner.method, self._dataset.class_names
        shown = self._held_out["validation"][: len(logits)]
        labels = np.concatenate([part.y for part in shown])
        if counts := confusion_matrix(np.concatenate(logits).argmax(axis=1), labels, len(names)):
            board.confusion(step, np.array(counts), names, [task.classes for task in self._tasks])
        board.images(step, method, shown, names)
        board.inside(step, method, shown)

    def _on_progress(self, progress: Progress) -> None:
        step = self._steps_before() + progress.step
        if not self._bar.total:
            self._bar.reset(self._total_steps(progress))
            self._bar.n = self._bar.last_print_n = step
        self._bar.update(step - self._bar.n)
        if self._board:
            self._board.losses(step, progress.losses)
        if progress.is_curve_point:
            rows = {s: self._scored(s, self._logits(s, self._stage.stop)) for s in SPLITS}
            self._add_point(progress.step, rows)
        if self._workdir.is_writer and self._workdir.checkpoint.is_due:
            state = self._learner.method.state(mid_task=True)
            self._checkpoint(Snapshot(progress.step, progress.seconds, state))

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

    @property
    def _held_out(self) -> dict[str, list[Examples]]:
        """Each task's held-out features. They change only if a task fills an empty column."""
        features = self._learner.features
        if features and features is not self._extracted_by:
            for split in SPLITS:
                parts = [getattr(task, split) for task in self._tasks]
                self._extracted[split] = [
                    Examples(features(checks.as_inputs(part.x)), part.y) for part in parts
                ]
            self._extracted_by = features
        return self._extracted

    def _logits(self, split: str, count: int) -> list[np.ndarray]:
        return [self._learner.method.predict(part.x) for part in self._held_out[split][:count]]

    def _scored(self, split: str, logits: list[np.ndarray]) -> list[float]:
        pairs = zip(logits, self._held_out[split], strict=False)
        return [float(np.mean(scores.argmax(axis=1) == part.y)) for scores, part in pairs]

    def _steps_before(self) -> int:
        return sum(stage["steps"] for stage in self._history.stages)

    def _total_steps(self, progress: Progress) -> int:
        later = list(enumerate(self._tasks))[self._stage.stop :]
        steps = [self._learner.method.num_steps(i, len(task.train.y)) for i, task in later]
        return self._steps_before() + progress.steps + sum(steps)

    def _stage_name(self) -> str:
        if len(self._stage) > 1:
            return "All tasks"
        return f"Task {self._stage.stop} of {len(self._tasks)}"
