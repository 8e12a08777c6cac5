"""Runs one experiment, from a config to `results.json`."""

import contextlib
import os
import time
from pathlib import Path
from typing import Any

from pgma_tf import console, datasets, runtime, storage
from pgma_tf.config import Config, resolve
from pgma_tf.config.conflicts import run_checks
from pgma_tf.config.plugins import is_outside
from pgma_tf.config.resolving import given_values, with_defaults
from pgma_tf.data.catalog import CATALOG
from pgma_tf.data.dataset import Dataset
from pgma_tf.data.tasks import Task, make_tasks, task_classes, with_given_tasks
from pgma_tf.data.vectors import locate_vectors, reads_vectors
from pgma_tf.errors import out_of_room
from pgma_tf.runs.workdir import Workdir
from pgma_tf.storage.model_files import Manifest
from pgma_tf.training import cluster
from pgma_tf.training.threads import choose_threads


def check(config: Config) -> Config:
    """Returns the resolved config, after the checks that need no data."""
    config = resolve(config)
    run_checks(with_defaults(config))
    if config.data.name in CATALOG:
        task_classes(len(CATALOG[config.data.name][0].class_names), config.data)
    return config


def run(
    config: Config,
    workdir: str | os.PathLike[str],
    lean: bool = False,
    *,
    accept_changed_code: bool = False,
    is_rehearsed: bool = False,
) -> dict[str, Any]:
    """Runs an experiment, or continues the one in `workdir`, and returns its results.

    Args:
        config: From `pgma_tf.get_config`.
        workdir: The run's folder.
        lean: For runs by the hundred: report no accuracy on the way, write no TensorBoard events
            or figure, and keep only `results.json`.
        accept_changed_code: Continue although the outside method or extractor has changed.
        is_rehearsed: `rehearse` has tried this run's method already.
    """
    started = time.perf_counter()
    given, config = config, check(config)
    path = storage.for_tensorflow(storage.user_path(workdir))
    folder = Workdir(path, cluster.is_chief(config), accept_changed_code)
    datasets.users_checksums.cache_clear()
    config = folder.continued(config, given)
    folder.check(config)
    if folder.results.exists():
        if runtime.is_debugging():
            console.say(f"The run in {folder.path} has finished. To debug it, use a new workdir.")
        return storage.read_json(folder.results)
    choose_threads(config)
    from pgma_tf.training.distribution import check_workers_agree, strategy_for, watching_workers

    strategy_for(config)  # Workers must meet before any operation, such as preparing the data.
    config, dataset, tasks = _divided(config, given, folder)

    from tensorflow import errors

    from pgma_tf.runs import rehearsal
    from pgma_tf.runs.sequence import TaskSequence

    if not is_rehearsed and rehearsal.is_due(config):
        rehearsal.rehearse(config, dataset, tasks)
    claim = folder.claim(config) if folder.is_writer else contextlib.nullcontext()
    with claim, watching_workers(config):
        try:
            results = TaskSequence(config, dataset, tasks, folder, started, lean).run()
        except (errors.ResourceExhaustedError, MemoryError) as error:
            raise out_of_room(error) from error
        if folder.is_writer:
            results = _store(results, folder, lean)
        check_workers_agree(config)  # One that left early would look dead to the others.
    return results


def rehearse(config: Config, workdir: Path) -> None:
    """Tries the outside method of a resolved config on tiny tasks, as its run would first do."""
    if is_outside(config.method):  # Only then is TensorFlow needed.
        from pgma_tf.runs import rehearsal

        if rehearsal.is_due(config):
            rehearsal.rehearse(*_divided(config, config, Workdir(workdir)))


def _divided(config: Config, given: Config, folder: Workdir) -> tuple[Config, Dataset, list[Task]]:
    """Loads the data and makes its tasks. The config takes over any that the data gives."""
    dataset = datasets.load_dataset(folder.data_settings(config))
    has_own_count = bool(given.get("experiment")) and "data.num_tasks" in given_values(given)
    config = with_given_tasks(config, dataset, has_own_count)
    tasks = make_tasks(dataset, config.data, config.seed)
    if dataset.name_categories:
        known = Manifest.read(folder.model).columns if folder.has_model else None
        dataset = dataset.name_categories(dataset, [task.train for task in tasks], known)
        tasks = make_tasks(dataset, config.data, config.seed)
    if reads_vectors(config):
        locate_vectors(config)
    return config, dataset, tasks


def _store(results: dict[str, Any], folder: Workdir, lean: bool) -> dict[str, Any]:
    """Writes the results, and returns them as a rerun will."""
    if not lean:
        from pgma_tf.reporting import figures

        drawn = {folder.curves: figures.curves(results)}
        if results["test"]["confusion_matrix"]:
            drawn[folder.confusion] = figures.final_confusion(results)
        storage.write_outputs({path: figures.rendered(figure) for path, figure in drawn.items()})
    storage.write_json(folder.results, results)
    if lean:
        folder.keep_only_results()
    return storage.read_json(folder.results)
