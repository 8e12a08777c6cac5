"""Brings one file from the web. A transfer that breaks off continues where it stopped."""

import contextlib
import threading
import time
from http import HTTPStatus
from pathlib import Path
from typing import IO

import requests
import urllib3

from pgma_tf import console

_CONNECT_SECONDS = 6
_SILENCE_SECONDS = 60.0  # Between two packets. A transfer may be as slow as it likes.
_PAUSES = (0.5, 2.0, 5.0, 15.0)  # Before each retry. An attempt that gets further starts them anew.
_LONGEST_PAUSE = 900
_BLOCK = 2**14
_PASSING = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)


class TransferError(Exception):
    """A source did not give the file. The message is a sentence that names the address."""


def accepts_connections(url: str) -> bool:
    """Tells whether a server is there, however long it then takes to answer."""
    connected = threading.Event()

    def probe() -> None:
        try:
            requests.head(url, timeout=(_CONNECT_SECONDS, 0.5))
        except requests.ReadTimeout:
            pass
        except requests.RequestException:
            return
        connected.set()

    thread = threading.Thread(target=probe, daemon=True)  # A name look-up has no time-out.
    thread.start()
    thread.join(_CONNECT_SECONDS + 1)
    return connected.is_set()


def complete(url: str, partial: Path) -> None:
    """Appends to `partial` whatever it lacks of the file at `url`."""
    if not accepts_connections(url):
        raise TransferError(f"Cannot reach {url}.")
    with partial.open("ab") as file:
        furthest, failures = file.tell(), 0
        while True:
            try:
                return _append(url, file)
            except requests.RequestException as error:
                if file.tell() > furthest:
                    furthest, failures = file.tell(), 0
                if failures == len(_PAUSES) or _is_refusal(error):
                    raise TransferError(f"Downloading {url} failed: {error}.") from error
                if (pause := max(_PAUSES[failures], _asked_pause(error))) > _LONGEST_PAUSE:
                    raise TransferError(f"{url} asks to wait {pause / 60:.0f} minutes.") from error
                stopped = f"The download stopped at {_megabytes(file.tell())}."
                console.say(f"{stopped} Trying again in {pause:.0f} s.")
                time.sleep(pause)
                failures += 1


def _append(url: str, file: IO[bytes]) -> None:
    headers = {"Accept-Encoding": "identity"}
    if file.tell():
        headers["Range"] = f"bytes={file.tell()}-"
    timeout = (_CONNECT_SECONDS, _SILENCE_SECONDS)
    with requests.get(url, headers=headers, stream=True, timeout=timeout) as response:
        if response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            return  # Nothing is missing. The caller's checksum decides whether it is right.
        response.raise_for_status()
        if response.status_code != HTTPStatus.PARTIAL_CONTENT:  # The server starts afresh.
            file.seek(0)
            file.truncate()
        start, rest = file.tell(), response.headers.get("Content-Length", "")
        size = start + int(rest) if rest.isdecimal() else None
        resumed = f", resuming at {_megabytes(start)}" if start else ""
        console.say(f"Downloading {url} ({_megabytes(size) if size else 'size unknown'}{resumed})")
        with console.transfer_bar(size, start) as bar:
            for block in response.iter_content(_BLOCK):
                file.write(block)
                bar.update(len(block))


def _is_refusal(error: requests.RequestException) -> bool:
    """Tells whether the server has said no, so that asking again is pointless."""
    status = error.response.status_code if error.response is not None else 0
    return 400 <= status < 500 and status not in _PASSING


def _asked_pause(error: requests.RequestException) -> float:
    """Returns the seconds of a response's `Retry-After`."""
    with contextlib.suppress(urllib3.exceptions.InvalidHeader):
        if error.response is not None:
            return urllib3.Retry().get_retry_after(error.response.raw) or 0.0
    return 0.0


def _megabytes(size: int) -> str:
    return f"{size / 1e6:,.1f} MB"
