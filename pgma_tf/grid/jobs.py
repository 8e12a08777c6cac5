"""Runs a list of experiments, skipping the finished ones and surviving those that fail."""

import dataclasses
import functools
import itertools
import re
import traceback
from collections.abc import Sequence
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path
from typing import Any, TypeVar

from pgma_tf import console, experiment, runtime
from pgma_tf.config import Config
from pgma_tf.errors import UserError
from pgma_tf.grid.estimate import estimate_seconds
from pgma_tf.reporting.terminal import duration
from pgma_tf.runs.workdir import Workdir
from pgma_tf.training import cluster
from pgma_tf.training.threads import prefers_one_thread

T = TypeVar("T")

_RUNS_PER_PROCESS = 8  # TensorFlow takes seconds to start, and never hands all its memory back.


@dataclasses.dataclass(frozen=True)
class Job:
    """One run."""

    name: str
    config: Config
    workdir: Path

    def __post_init__(self) -> None:
        """Refuses a config that would wait for other workers."""
        cluster.refuse_workers(self.config, "Share many runs among machines with --shard.")

    @property
    def is_finished(self) -> bool:
        """Whether the workdir holds this config's results, however dense their curves."""
        folder = Workdir(self.workdir)
        try:
            folder.check(self.config, ignoring=("train.eval_every",))
        except UserError:
            return False  # Running it then reports the difference.
        return folder.results.exists()


def shard(items: Sequence[T], which: str) -> list[T]:
    """Returns part i of n, for `which` = "i/n". Parts take every n-th item, to even out cost."""
    match = re.fullmatch(r"(\d+)/(\d+)", which)
    if not match or int(match[1]) >= int(match[2]):
        raise UserError(f"--shard={which} is not I/N with I from 0 to N - 1, such as 0/4.")
    return list(items[int(match[1]) :: int(match[2])])


def print_plan(jobs: Sequence[Job]) -> list[Job]:
    """Prints the runs that remain and a rough time, and returns them."""
    pending = [job for job in jobs if not job.is_finished]
    seconds = estimate_seconds([job.config for job in pending])
    for job, cost in zip(pending, seconds, strict=True):
        print(f"  {duration(cost):>9}  {job.name}")
    counts = f"{len(jobs)} runs, {len(jobs) - len(pending)} finished, {len(pending)} to go"
    print(f"Plan: {counts}, roughly {duration(sum(seconds))} on this machine.", flush=True)
    return pending


def run_jobs(jobs: Sequence[Job]) -> dict[str, str]:
    """Runs jobs in turn and returns, by name, why any failed.

    They run in a child process, so that even a crash or a kill for memory costs only one run.
    """
    failures = {}
    new_pool = functools.partial(runtime.child_process, _RUNS_PER_PROCESS)
    numbered = enumerate(jobs, 1)
    # A process chooses its threads once.
    for _, alike in itertools.groupby(numbered, lambda n: prefers_one_thread(n[1].config)):
        pool = new_pool()
        try:
            for number, job in alike:
                console.say(f"[{number}/{len(jobs)}] {job.name}")
                try:
                    failure = pool.submit(_run, job.config.to_dict(), job.workdir).result()
                except BrokenProcessPool:
                    failure, pool = "Its process died, perhaps for lack of memory.", new_pool()
                if failure:
                    failures[job.name] = failure
                    console.say(f"Failed: {failure}")
        finally:
            pool.shutdown(cancel_futures=True)
    return failures


def print_failures(failures: dict[str, str]) -> None:
    """Lists failed runs, each with the start of its reason."""
    if failures:
        print(f"\n{len(failures)} failed; the same command tries them again:")
    for name, reason in failures.items():
        print(f"  {name}: {reason.splitlines()[0]}")


def _run(config: dict[str, Any], workdir: Path) -> str | None:
    try:
        experiment.run(config, workdir, lean=True)
    except UserError as error:
        return str(error)
    except Exception as error:
        return f"{type(error).__name__}: {error}\n{traceback.format_exc()}"
    return None
