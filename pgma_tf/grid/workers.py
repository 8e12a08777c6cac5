"""Runs jobs in local processes, under one progress display.

A process of its own means that even a crash, or a kill for memory, costs only one job.
"""

import collections
import contextlib
import functools
import itertools
import multiprocessing
import multiprocessing.connection
import os
import signal
import threading
import traceback
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import psutil
import threadpoolctl

from pgma_tf import console, runtime
from pgma_tf.errors import UserError
from pgma_tf.training import devices

_JOBS_PER_PROCESS = 8  # TensorFlow takes seconds to start, and never hands all its memory back.
_BYTES_PER_PROCESS = 4 * 2**30  # Enough for each of the shipped experiments.
_THREAD_VARIABLES = ("TF_NUM_INTRAOP_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS")
_DIED = "Its process died, perhaps for lack of memory."


class Work(NamedTuple):
    """One job. A process takes only those of one `kind`."""

    name: str
    run: Callable[[], Any]  # It is pickled, and so is what it returns.
    kind: Hashable = None


def default_count() -> int:
    """Returns how many processes the cores and the free memory allow, that of the GPUs too.

    A step is some hundreds of small operations, so one run cannot fill a GPU and several share it.
    """
    limits = [runtime.usable_cores(), psutil.virtual_memory().available // _BYTES_PER_PROCESS]
    if gpus := devices.gpus():
        on_each = min(map(devices.free_bytes, gpus)) // _BYTES_PER_PROCESS
        limits.append(len(gpus) * max(on_each, 1))
    return max(min(limits), 1)


def run_all(jobs: Sequence[Work], processes: int) -> Iterator[tuple[str, str | None]]:
    """Yields each job's name as it ends, with the reason if it failed."""
    processes = min(processes, len(jobs))
    threads = max(runtime.usable_cores() // processes, 1) if processes > 1 else None
    gpus = itertools.cycle((devices.gpus() if processes > 1 else []) or [None])
    waiting = collections.deque(jobs)
    workers = [Worker(threads, next(gpus)) for _ in range(processes)]
    with contextlib.ExitStack() as stack:
        bar = stack.enter_context(console.progress_bar("Runs", len(jobs)))
        for worker in workers:
            stack.callback(worker.close)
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


class Worker:
    """The parent's side of one process, which starts when it is first needed."""

    def __init__(self, threads: int | None = None, gpu: str | None = None) -> None:
        """Takes the process's share of the cores and the GPUs, if it has only some."""
        self.job: Work | None = None
        self.status = ""
        self._result = None
        self._share = threads, gpu
        self._process: multiprocessing.process.BaseProcess | None = None
        self._kinds: list[Hashable] = []  # Of the jobs that the process has had.

    def call(self, name: str, function: Callable[..., Any], *arguments: Any) -> Any:
        """Runs one function in the process, waits, and returns its result."""
        self.begin(Work(name, functools.partial(function, *arguments)))
        while not (ended := self.listen()):
            pass
        if ended[1]:
            raise UserError(f"{name}: {ended[1]}")
        return self._result

    def begin(self, job: Work) -> None:
        """Hands a job to the process."""
        if len(self._kinds) == _JOBS_PER_PROCESS or set(self._kinds) - {job.kind}:
            self.close()
        if self._process is None:
            context = multiprocessing.get_context("spawn")
            self.pipe, theirs = context.Pipe()
            self._process = context.Process(target=_serve, args=(theirs, *self._share))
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
            kind, text = "failure", _DIED
            self.close()
        if kind in ("result", "failure"):
            self.job, self._result = None, text
            return name, text if kind == "failure" else None
        if kind == "progress":
            self.status = f"{name}: {text}"
        else:
            console.say(f"{name}: {text}")
        return None

    def close(self) -> None:
        """Ends the process. The next job starts a new one."""
        if self._process is not None:
            self._process.terminate()
            self._process.join()
            self.pipe.close()
        self._process, self._kinds = None, []


def _serve(
    pipe: multiprocessing.connection.Connection, threads: int | None, gpu: str | None
) -> None:
    """The life of a process: it runs what the parent sends, until the parent stops it or ends."""
    runtime.own_process()
    threading.Thread(target=_end_with_parent, daemon=True).start()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the parent too.
    if gpu:
        os.environ["CUDA_VISIBLE_DEVICES"] = gpu
    if threads and _THREAD_VARIABLES[0] not in os.environ:
        os.environ.update(dict.fromkeys(_THREAD_VARIABLES, str(threads)))
        threadpoolctl.threadpool_limits(threads)  # For the libraries that are loaded already.
    lock = threading.Lock()

    def send(kind: str, text: Any) -> None:
        with lock:
            pipe.send((kind, text))

    console.relay_to(send)
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            send(*_outcome(pipe.recv()))


def _outcome(job: Callable[[], Any]) -> tuple[str, Any]:
    try:
        return "result", job()
    except UserError as error:
        return "failure", str(error)
    except Exception as error:
        return "failure", f"{type(error).__name__}: {error}\n{traceback.format_exc()}"


def _end_with_parent() -> None:
    """Waits for the parent, which may be killed before it can stop this process."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)
