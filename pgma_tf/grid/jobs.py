"""Runs a list of experiments, skipping the finished ones and surviving those that fail."""

import contextlib
import dataclasses
import functools
import itertools
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TypeVar

from pgma_tf import console, datasets, experiment, runtime
from pgma_tf.config import Config, replaced, resolve
from pgma_tf.errors import DivergedError, UserError
from pgma_tf.grid import workers
from pgma_tf.runs.workdir import Workdir
from pgma_tf.training import cluster, devices
from pgma_tf.training.threads import prefers_one_thread

T = TypeVar("T")


@dataclasses.dataclass(frozen=True)
class Job:
    """One run."""

    name: str
    config: Config
    workdir: Path
    accept_changed_code: bool = False

    def __post_init__(self) -> None:
        """Refuses a config that would wait for other workers."""
        cluster.refuse_workers(self.config, "Share many runs among machines with --shard.")
        datasets.users_checksums.cache_clear()  # The data may have changed since earlier jobs.

    @property
    def is_finished(self) -> bool:
        """Whether the workdir holds this config's results, however dense their curves."""
        folder = Workdir(self.workdir, accept_changed_code=self.accept_changed_code)
        try:
            folder.check(self.config, ignoring=("train.eval_every",))
        except UserError:
            return False  # Running it then reports the difference.
        return folder.results.exists()


def for_seeds(
    configs: Mapping[str, Config], count: int, workdir: Path, accept_changed_code: bool = False
) -> list[Job]:
    """Returns each subfolder's config, seed by seed. A begun run keeps its preset's old values."""
    jobs = []
    for offset, (name, given) in itertools.product(range(count), configs.items()):
        if (parent := Workdir(workdir / name)).results.exists() or parent.has_model:
            raise UserError(f"{parent.path} holds a single run. Choose another --workdir.")
        config = resolve(given)
        config = replaced(config, {"seed": config.seed + offset})
        folder = Path(name, f"seed{config.seed}")
        config = Workdir(workdir / folder).continued(config, given)
        jobs.append(Job(folder.as_posix(), config, workdir / folder, accept_changed_code))
    return jobs


def shard(items: Sequence[T], which: str) -> list[T]:
    """Returns part i of n, for `which` = "i/n". Parts take every n-th item, to even out cost."""
    match = re.fullmatch(r"(\d+)/(\d+)", which)
    if not match or int(match[1]) >= int(match[2]):
        raise UserError(f"--shard={which} is not I/N with I from 0 to N - 1, such as 0/4.")
    return list(items[int(match[1]) :: int(match[2])])


def print_plan(jobs: Sequence[Job]) -> list[Job]:
    """Prints the runs that remain, and returns them."""
    pending = [job for job in jobs if not job.is_finished]
    for job in pending:
        print(f"  {job.name}")
    finished = len(jobs) - len(pending)
    print(f"Plan: {len(jobs)} runs, {finished} finished, {len(pending)} to go.", flush=True)
    return pending


def run_jobs(jobs: Sequence[Job], processes: int | None = 1, lean: bool = True) -> dict[str, str]:
    """Runs jobs in other processes and returns, by name, why any failed.

    Each outside method is first rehearsed once. Under `--debug` the jobs run in this process, and
    the first error ends them all.

    Args:
        jobs: In the order in which they start.
        processes: How many run at a time; None for as many as the machine allows.
        lean: As for `experiment.run`.
    """
    for job in {job.config.method: job for job in jobs}.values():
        with contextlib.suppress(DivergedError):  # That may be down to this one job's settings.
            experiment.rehearse(job.config, job.workdir)
    if runtime.is_debugging():
        for job in jobs:
            console.say(f"{job.name}:")
            _call(job, lean)()
        return {}
    if processes is None:
        shares_devices = any(job.config.train.distribute != "none" for job in jobs)
        processes = 1 if shares_devices else workers.default_count()
    if jobs and lean:  # A run that keeps its whole workdir says so itself.
        console.say(devices.notice(min(processes, len(jobs))))
    work = [
        workers.Work(
            job.name,
            _call(job, lean),
            # A process chooses its threads once, and only if it has the machine to itself.
            kind=processes == 1 and prefers_one_thread(job.config),
        )
        for job in jobs
    ]
    failures = {}
    for number, (name, failure) in enumerate(workers.run_all(work, processes), 1):
        console.say(f"[{number}/{len(jobs)}] {name}: {f'Failed: {failure}' if failure else 'done'}")
        if failure:
            failures[name] = failure
    return {job.name: failures[job.name] for job in jobs if job.name in failures}


def _call(job: Job, lean: bool) -> Callable[[], object]:
    options = {"accept_changed_code": job.accept_changed_code, "is_rehearsed": True}
    return functools.partial(experiment.run, job.config.to_dict(), job.workdir, lean, **options)


def print_failures(failures: dict[str, str]) -> None:
    """Lists failed runs, each with the start of its reason."""
    if failures:
        print(f"\n{len(failures)} failed; the same command tries them again:")
    for name, reason in failures.items():
        print(f"  {name}: {reason.splitlines()[0]}")
