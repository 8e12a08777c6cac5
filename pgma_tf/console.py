"""Messages and progress bars. Both go to standard error; results go to standard output."""

import re
import sys

from tqdm import tqdm

_BAR = "{desc} {percentage:3.0f}%|{bar}| {n_fmt}/{total_fmt} [{elapsed}, {remaining} left{postfix}]"
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
_LOG_SECONDS = 10


def say(message: str) -> None:
    """Prints a line without breaking an open progress bar. Control characters are spelt out."""
    tqdm.write(_CONTROL.sub(lambda match: ascii(match[0])[1:-1], message), file=sys.stderr)


def progress_bar(description: str, total: int, initial: int = 0, delay: float = 0) -> tqdm:
    """Returns a bar with the time left. It is drawn only on a terminal, and removed when done."""
    return tqdm(
        desc=description,
        total=total,
        initial=initial,
        delay=delay,
        bar_format=_BAR,
        dynamic_ncols=True,
        smoothing=0.05,
        leave=False,
        disable=None,
    )


def transfer_bar(size: int | None, initial: int) -> tqdm:
    """Returns a bar of bytes. Off a terminal it writes a line every few seconds instead."""
    in_bytes = {"total": size, "initial": initial, "unit": "B", "unit_scale": True, "miniters": 1}
    if is_terminal():
        return tqdm(**in_bytes, dynamic_ncols=True, leave=False)
    return tqdm(**in_bytes, file=_Lines(), mininterval=_LOG_SECONDS, ncols=0)


class _Lines:
    """Takes what a bar would draw over itself, and writes it as lines of a log."""

    def write(self, text: str) -> None:
        if text.strip():
            print(text.strip(), file=sys.stderr, flush=True)


def is_terminal() -> bool:
    """Tells whether a person is watching, rather than a log file."""
    return sys.stderr.isatty()
