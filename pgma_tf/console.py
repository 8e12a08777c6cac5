"""Messages and progress bars. Both go to standard error; results go to standard output."""

import sys

from tqdm import tqdm

_BAR = "{desc} {percentage:3.0f}%|{bar}| {n_fmt}/{total_fmt} [{elapsed}, {remaining} left{postfix}]"


def say(message: str) -> None:
    """Prints a line without breaking an open progress bar."""
    tqdm.write(message, file=sys.stderr)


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


def is_terminal() -> bool:
    """Tells whether a person is watching, rather than a log file."""
    return sys.stderr.isatty()
