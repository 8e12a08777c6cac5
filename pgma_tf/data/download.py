"""Downloads through tensorflow-datasets, after a quick check that the server answers."""

import dataclasses
import shutil
import tarfile
import tempfile
import threading
import zipfile
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import IO

from pgma_tf import console, runtime
from pgma_tf.data import files
from pgma_tf.errors import UserError
from pgma_tf.storage import atomic_file

_PROBE_SECONDS = 4


@dataclasses.dataclass(frozen=True)
class Download:
    """A file on the web."""

    url: str
    sha256: str | None
    members: tuple[str, ...] = ()  # The files to take from it, if it is not kept whole.

    @property
    def name(self) -> str:
        """The file's own name."""
        return self.url.rpartition("/")[2]


def fetch(downloads: Sequence[Download], folder: Path, advice: str) -> None:
    """Puts files into `folder`. `advice` tells a user with no network what to put where."""
    if not answers(downloads[0].url):
        raise UserError(f"Cannot reach {downloads[0].url}.\n{advice}")
    runtime.start_tensorflow()
    import tensorflow_datasets as tfds

    if not console.is_terminal():
        tfds.disable_progress_bar()
    for download in downloads:
        console.say(f"Downloading {download.url}")
        with tempfile.TemporaryDirectory() as scratch:
            try:
                manager = tfds.download.DownloadManager(download_dir=scratch)
                path = Path(manager.download(download.url))
            except Exception as error:  # TFDS passes on whatever its HTTP client raises.
                raise UserError(f"Downloading {download.url} failed: {error}\n{advice}") from error
            if download.sha256 and files.sha256(path) != download.sha256:
                raise UserError(f"{download.url} arrived with a wrong checksum.\n{advice}")
            try:
                _keep(path, download, folder)
            except (KeyError, tarfile.TarError, zipfile.BadZipFile) as error:
                raise UserError(f"{download.url} is not the archive expected.\n{advice}") from error


def answers(url: str) -> bool:
    """Probes a server. TFDS alone would retry for minutes, and a name look-up has no time-out."""
    import requests

    answered = threading.Event()

    def probe() -> None:
        try:
            requests.head(url, timeout=_PROBE_SECONDS)
        except requests.RequestException:
            return
        answered.set()

    thread = threading.Thread(target=probe, daemon=True)
    thread.start()
    thread.join(_PROBE_SECONDS)
    return answered.is_set()


def _keep(path: Path, download: Download, folder: Path) -> None:
    """Copies the file or its named members. No path inside an archive decides where one goes."""

    def save(source: IO[bytes] | None, name: str) -> None:
        if source is None:
            raise KeyError(name)
        with source, atomic_file(folder / PurePosixPath(name).name) as target:
            shutil.copyfileobj(source, target)

    if not download.members:
        save(path.open("rb"), download.name)
    elif download.name.endswith(".zip"):
        with zipfile.ZipFile(path) as zipped:
            for member in download.members:
                save(zipped.open(member), member)
    else:
        with tarfile.open(path) as tar:
            for member in download.members:
                save(tar.extractfile(member), member)
