"""Messages and progress bars. Both go to standard error; results go to standard output."""

import functools
import re
import sys
import threading
from collections.abc import Callable
from typing import Any

from tqdm import tqdm

_BAR = "{desc} {percentage:3.0f}%|{bar}| {n_fmt}/{total_fmt} [{elapsed}, {remaining} left{postfix}]"
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_LOG_SECONDS = 10

_relay: Callable[[str, str], None] | None = None


def relay_to(send: Callable[[str, str], None]) -> None:
    """From now on, hands each "message" and each line of "progress" to `send`, and prints none."""
    global _relay
    _relay = send
    tqdm.set_lock(threading.RLock())  # Its own is a semaphore, which a stopped process would leak.


def say(message: str) -> None:
    """Prints a line without breaking an open progress bar. Control characters are spelt out."""
    if _relay:
        _relay("message", message)
    else:
        tqdm.write(_CONTROL.sub(lambda match: ascii(match[0])[1:-1], message), file=sys.stderr)


def duration(seconds: float) -> str:
    """Returns a time in the unit that suits it."""
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.1f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def progress_bar(description: str, total: int, initial: int = 0, delay: float = 0) -> tqdm:
    """Returns a bar with the time left. It shows in a terminal or notebook, and goes when done."""
    place: dict[str, Any] = {"desc": description, "total": total, "initial": initial}
    if _relay:
        lines = _Lines(functools.partial(_relay, "progress"))
        return tqdm(**place, bar_format="{desc} {percentage:.0f}%", file=lines, mininterval=1)
    return tqdm(
        **place,
        delay=delay,
        bar_format=_BAR,
        dynamic_ncols=True,
        smoothing=0.05,
        leave=False,
        disable=not (is_terminal() or type(sys.stderr).__module__.startswith("ipykernel")),
    )


def transfer_bar(size: int | None, initial: int) -> tqdm:
    """Returns a bar of bytes. Off a terminal it writes a line every few seconds instead."""
    in_bytes = {"total": size, "initial": initial, "unit": "B", "unit_scale": True, "miniters": 1}
    if is_terminal() and not _relay:
        return tqdm(**in_bytes, dynamic_ncols=True, leave=False)
    lines = _Lines(say if _relay else functools.partial(print, file=sys.stderr, flush=True))
    return tqdm(**in_bytes, file=lines, mininterval=_LOG_SECONDS, ncols=0)


class _Lines:
    """Takes what a bar would draw over itself, and passes it on as lines."""

    def __init__(self, show: Callable[[str], None]) -> None:
        self._show = show

    def write(self, text: str) -> None:
        if text.strip():
            self._show(text.strip())


def is_terminal() -> bool:
    """Tells whether a person is watching, rather than a log file."""
    return sys.stderr.isatty()
