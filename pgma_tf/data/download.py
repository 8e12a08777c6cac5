"""Downloads files from the first source that gives the right bytes, and unpacks them."""

import dataclasses
import os
import shutil
import tarfile
import zipfile
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Any

import filelock

from pgma_tf import console, storage
from pgma_tf.data import files
from pgma_tf.errors import UserError

_HUB = "https://huggingface.co/"


@dataclasses.dataclass(frozen=True)
class Download:
    """A file on the web."""

    url: str
    sha256: str
    members: tuple[str, ...] = ()  # The files to take from it, if it is not kept whole.

    @property
    def address(self) -> str:
        """Where to ask for it: the mirror in `HF_ENDPOINT`, if it is on Hugging Face."""
        mirror = os.environ.get("HF_ENDPOINT")
        return self.url.replace(_HUB, f"{mirror.rstrip('/')}/") if mirror else self.url

    @property
    def token(self) -> str | None:
        """The user's `HF_TOKEN`, if the file is on Hugging Face. It raises their rate limit."""
        return os.environ.get("HF_TOKEN", "").strip() if self.url.startswith(_HUB) else None

    @property
    def name(self) -> str:
        """The file's own name."""
        return self.url.rpartition("/")[2]

    @property
    def kept(self) -> list[str]:
        """The names of the files that it leaves on disk."""
        return [PurePosixPath(member).name for member in self.members] or [self.name]


Source = tuple[Sequence[Download], Path]  # Files, and the folder to put them in.


def fetch_first(sources: Sequence[Source], advice: str) -> None:
    """Fetches the files of the first source that works."""
    from pgma_tf.data.transfer import TransferError  # Its client is slow to import.

    failures: list[str] = []
    for downloads, folder in sources:
        if failures:
            console.say(f"{failures[-1]} Trying the next source.")
        try:
            for download in downloads:
                _fetch_one(download, folder)
            return
        except TransferError as error:
            failures.append(str(error))
        except OSError as error:
            raise UserError(
                f"Cannot write to {folder}: {error.strerror or error}. Free some space, or set "
                "PGMA_CACHE_DIR to another folder."
            ) from error
    raise UserError("\n".join([*failures, advice]))


def _fetch_one(download: Download, folder: Path) -> None:
    from pgma_tf.data.transfer import TransferError, complete

    folder.mkdir(parents=True, exist_ok=True)
    partial = folder / f".{storage.digest(download.url)[:16]}.partial"
    with filelock.FileLock(partial.with_suffix(".lock")):  # Runs that start together share it.
        if all((folder / name).is_file() for name in download.kept):
            return
        try:
            complete(download.address, partial, download.token)
        except TransferError:
            if partial.exists() and not partial.stat().st_size:
                partial.unlink()
            raise
        if files.sha256(partial) != download.sha256:
            partial.unlink()
            raise TransferError(f"{download.address} arrived with a wrong checksum.")
        if download.members:
            _unpack(partial, download, folder)
            partial.unlink()
        else:
            partial.replace(folder / download.name)


def _unpack(path: Path, download: Download, folder: Path) -> None:
    """Copies the members out. No path inside an archive decides where a file goes."""
    archive: Any = zipfile.ZipFile(path) if download.name.endswith(".zip") else tarfile.open(path)  # noqa: SIM115
    with archive:
        opened = archive.open if isinstance(archive, zipfile.ZipFile) else archive.extractfile
        for member, name in zip(download.members, download.kept, strict=True):
            with opened(member) as source, storage.atomic_file(folder / name) as target:
                shutil.copyfileobj(source, target)
