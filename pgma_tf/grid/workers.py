"""Runs jobs in local processes, under one progress display.

A process of its own means that even a crash, or a kill for memory, costs only one job.
"""

import collections
import contextlib
import multiprocessing
import multiprocessing.connection
import os
import signal
import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import NamedTuple

import psutil
import threadpoolctl

from pgma_tf import console, runtime

_JOBS_PER_PROCESS = 8  # TensorFlow takes seconds to start, and never hands all its memory back.
_BYTES_PER_PROCESS = 4 * 2**30  # Enough for each of the shipped experiments.
_THREAD_VARIABLES = ("TF_NUM_INTRAOP_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS")
_DIED = "Its process died, perhaps for lack of memory."


class Work(NamedTuple):
    """One job. A process takes only those of one `kind`."""

    name: str
    run: Callable[[], str | None]  # Returns why it failed, if it did. It is pickled.
    kind: Hashable = None


def default_count() -> int:
    """Returns how many processes the cores and the free memory allow."""
    by_memory = psutil.virtual_memory().available // _BYTES_PER_PROCESS
    return max(min(runtime.usable_cores(), by_memory), 1)


def run_all(jobs: Sequence[Work], processes: int) -> Iterator[tuple[str, str | None]]:
    """Yields each job's name as it ends, with the reason if it failed."""
    processes = min(processes, len(jobs))
    threads = max(runtime.usable_cores() // processes, 1) if processes > 1 else None
    waiting, workers = collections.deque(jobs), [_Worker(threads) for _ in range(processes)]
    with contextlib.ExitStack() as stack:
        bar = stack.enter_context(console.progress_bar("Runs", len(jobs)))
        for worker in workers:
            stack.callback(worker.stop)
        while waiting or any(worker.job for worker in workers):
            for worker in workers:
                if waiting and not worker.job:
                    worker.begin(waiting.popleft())
            busy = {worker.pipe: worker for worker in workers if worker.job}
            ready = multiprocessing.connection.wait(list(busy))
            for worker in (worker for pipe, worker in busy.items() if pipe in ready):
                if ended := worker.listen():
                    bar.update()
                    yield ended
            bar.set_postfix_str("; ".join(w.status for w in workers if w.job))


class _Worker:
    """The parent's side of one process, which starts when it is first needed."""

    def __init__(self, threads: int | None) -> None:
        self.job: Work | None = None
        self.status = ""
        self._threads = threads
        self._process: multiprocessing.process.BaseProcess | None = None
        self._kinds: list[Hashable] = []  # Of the jobs that the process has had.

    def begin(self, job: Work) -> None:
        if len(self._kinds) == _JOBS_PER_PROCESS or set(self._kinds) - {job.kind}:
            self.stop()
        if self._process is None:
            context = multiprocessing.get_context("spawn")
            self.pipe, theirs = context.Pipe()
            self._process = context.Process(target=_serve, args=(theirs, self._threads))
            self._process.start()
            theirs.close()
        self.job, self.status = job, job.name
        self._kinds.append(job.kind)
        with contextlib.suppress(OSError):  # If the process has died, `listen` finds that out.
            self.pipe.send(job.run)

    def listen(self) -> tuple[str, str | None] | None:
        """Takes one message, and returns the job's name and failure if that was its last."""
        assert self.job is not None
        name = self.job.name
        try:
            kind, text = self.pipe.recv()
        except (EOFError, OSError):
            kind, text = "end", _DIED
            self.stop()
        if kind == "end":
            self.job = None
            return name, text
        if kind == "progress":
            self.status = f"{name}: {text}"
        else:
            console.say(f"{name}: {text}")
        return None

    def stop(self) -> None:
        if self._process is not None:
            self._process.terminate()
            self._process.join()
            self.pipe.close()
        self._process, self._kinds = None, []


def _serve(pipe: multiprocessing.connection.Connection, threads: int | None) -> None:
    """The life of a process: it runs what the parent sends, until the parent stops it or ends."""
    runtime.start_child()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the parent too.
    if threads and _THREAD_VARIABLES[0] not in os.environ:
        os.environ.update(dict.fromkeys(_THREAD_VARIABLES, str(threads)))
        threadpoolctl.threadpool_limits(threads)  # For the libraries that are loaded already.
    lock = threading.Lock()

    def send(kind: str, text: str | None) -> None:
        with lock:
            pipe.send((kind, text))

    console.relay_to(send)
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            send("end", pipe.recv()())
