"""Brings one file from the web. A transfer that breaks off continues where it stopped."""

import contextlib
import re
import ssl
import threading
import time
from http import HTTPStatus
from pathlib import Path
from typing import IO

import requests
import urllib3

from pgma_tf import console
from pgma_tf.errors import root_cause

_CONNECT_SECONDS = 6
_SILENCE_SECONDS = 60.0  # Between two packets. A transfer may be as slow as it likes.
_PAUSES = (0.5, 2.0, 5.0, 15.0)  # Before each retry. An attempt that gets further starts them anew.
_LONGEST_PAUSE = 900
_BLOCK = 2**14
_PASSING = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)


class TransferError(Exception):
    """A source did not give the file. The message is a sentence that names the address."""


def why_unreachable(url: str) -> str | None:
    """Returns a sentence, or None if the server is there, however long it then takes to answer."""
    reasons: list[str | None] = [f"Cannot reach {url}."]

    def probe() -> None:
        try:
            requests.head(url, timeout=(_CONNECT_SECONDS, 0.5))
        except requests.ReadTimeout:
            reasons.append(None)
        except requests.exceptions.SSLError as error:
            reasons.append(_insecure(url, error))
        except requests.RequestException:
            pass
        else:
            reasons.append(None)

    thread = threading.Thread(target=probe, daemon=True)  # A name look-up has no time-out.
    thread.start()
    thread.join(_CONNECT_SECONDS + 1)
    return reasons[-1]


def _insecure(url: str, error: Exception) -> str:
    return (
        f"There is no secure connection to {url} ({root_cause(error)}). If your network has a "
        "certificate of its own, name its file in REQUESTS_CA_BUNDLE."
    )


def complete(url: str, partial: Path, token: str | None = None) -> None:
    """Appends to `partial` whatever it lacks of the file at `url`. Only that host gets `token`."""
    if reason := why_unreachable(url):
        raise TransferError(reason)
    with partial.open("ab") as file:
        furthest, failures = file.tell(), 0
        while True:
            try:
                return _append(url, file, token)
            except requests.RequestException as error:
                if isinstance(root_cause(error), ssl.SSLCertVerificationError):
                    raise TransferError(_insecure(url, error)) from error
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


def _append(url: str, file: IO[bytes], token: str | None) -> None:
    headers = {"Accept-Encoding": "identity"}
    if token:  # `requests` drops this header on a redirect to another host.
        headers["Authorization"] = f"Bearer {token}"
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
    """Returns the seconds in a response's `Retry-After`, or in Hugging Face's `RateLimit`."""
    response = error.response
    if response is None:
        return 0.0
    with contextlib.suppress(urllib3.exceptions.InvalidHeader):
        if seconds := urllib3.Retry().get_retry_after(response.raw):
            return seconds
    reset = re.search(r";\s*t=(\d+)", response.headers.get("RateLimit", ""))
    is_limited = response.status_code == HTTPStatus.TOO_MANY_REQUESTS
    return float(reset[1]) if reset and is_limited else 0.0


def _megabytes(size: int) -> str:
    return f"{size / 1e6:,.1f} MB"
