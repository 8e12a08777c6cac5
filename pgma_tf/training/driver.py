"""The one way in which training stops and continues: a task of a run or of `learn`, or a CNN."""

import bisect
import contextlib
import dataclasses
import functools
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from tqdm import tqdm

from pgma_tf import console, storage
from pgma_tf.errors import UserError
from pgma_tf.storage import Arrays


@dataclasses.dataclass(frozen=True)
class Snapshot:
    """What is needed to continue from the middle of a task, beside the model at its start."""

    step: int
    seconds: float
    arrays: Arrays


def write_checkpoint(path: Path, notes: Mapping[str, Any], snapshot: Snapshot | None) -> None:
    """Stores its owner's notes and, in the middle of training, a snapshot."""
    content = dict(notes)
    if snapshot:
        content["snapshot"] = {"step": snapshot.step, "seconds": snapshot.seconds}
    storage.write_bundle(path, content, snapshot.arrays if snapshot else {})


def read_checkpoint(path: Path) -> tuple[dict[str, Any], Snapshot | None]:
    """Returns what was written last."""
    notes, arrays = storage.read_bundle(path)
    return notes, Snapshot(**notes["snapshot"], arrays=arrays) if "snapshot" in notes else None


@dataclasses.dataclass
class Driver:
    """Hands out the steps that remain, under a progress bar, and saves a snapshot now and then."""

    name: str  # Such as "task 2".
    resume: Snapshot | None = None
    save: Callable[[Snapshot], None] | None = None
    every_seconds: float = 0
    bar: tqdm | None = None  # One that covers more than this training. By default it has its own.
    seconds: float = 0  # Spent within `timed`, here and before the snapshot.

    @classmethod
    def at(cls, path: Path, name: str, every_seconds: float, **notes: str) -> "Driver":
        """Returns one that keeps a checkpoint at `path`, and continues any with the same notes."""
        resume = None
        with contextlib.suppress(UserError):  # There is none, or it is damaged.
            found, snapshot = read_checkpoint(path)
            resume = snapshot if notes.items() <= found.items() else None
        if path.exists() and not resume:
            console.say("Starting afresh: the unfinished task had other data or settings.")
        return cls(name, resume, functools.partial(write_checkpoint, path, notes), every_seconds)

    def spans(
        self, stops: Sequence[int], state: Callable[[], Arrays], restore: Callable[[Arrays], None]
    ) -> Iterator[range]:
        """Yields the steps up to each of the `stops`. The caller takes them before it asks again.

        `state` returns all that the steps change, and `restore` takes that back.
        """
        if not stops:
            return
        done, saved_at = 0, time.perf_counter()
        if self.resume:
            console.say(f"Resuming at step {self.resume.step} of {self.name}.")
            restore(self.resume.arrays)
            done, self.seconds = self.resume.step, self.resume.seconds
        with self._progress_bar(stops[-1], done) as bar:
            for stop in stops[bisect.bisect(stops, done) :]:
                yield range(done, stop)
                bar.update(stop - done)
                done = stop
                if self.save and time.perf_counter() - saved_at >= self.every_seconds:
                    self.save(Snapshot(done, self.seconds, state()))
                    saved_at = time.perf_counter()

    @contextlib.contextmanager
    def timed(self) -> Iterator[None]:
        """Counts some work as training. Measuring and saving are not."""
        started = time.perf_counter()
        yield
        self.seconds += time.perf_counter() - started

    def _progress_bar(self, steps: int, done: int) -> contextlib.AbstractContextManager[tqdm]:
        if self.bar is not None:
            return contextlib.nullcontext(self.bar)
        return console.progress_bar(self.name[0].upper() + self.name[1:], steps, done)
