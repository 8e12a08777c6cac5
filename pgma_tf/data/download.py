"""Downloads files from the first source that gives the right bytes, and unpacks them."""

import dataclasses
import hashlib
import shutil
import tarfile
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import IO

import filelock

from pgma_tf import console, storage
from pgma_tf.data import files
from pgma_tf.errors import UserError


@dataclasses.dataclass(frozen=True)
class Download:
    """A file on the web."""

    url: str
    sha256: str | None
    members: tuple[str, ...] = ()  # The files to take from it, if it is not kept whole.
    member_sha1: tuple[str, ...] = ()  # Their checksums, where the archive's is not known.

    @property
    def name(self) -> str:
        """The file's own name."""
        return self.url.rpartition("/")[2]

    @property
    def kept(self) -> list[str]:
        """The names of the files that it leaves on disk."""
        return [PurePosixPath(member).name for member in self.members] or [self.name]


Source = tuple[Sequence[Download], Path]  # Files, and the folder to put them in.


def fetch(downloads: Sequence[Download], folder: Path, advice: str) -> None:
    """Puts files into `folder`. `advice` tells a user with no network what to put where."""
    fetch_first([(downloads, folder)], advice)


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


def answers(url: str) -> bool:
    """Tells within seconds whether a server can be reached. TFDS would retry for minutes."""
    from pgma_tf.data.transfer import accepts_connections

    return accepts_connections(url)


def _fetch_one(download: Download, folder: Path) -> None:
    from pgma_tf.data.transfer import TransferError, complete

    folder.mkdir(parents=True, exist_ok=True)
    partial = folder / f".{storage.digest(download.url)[:16]}.partial"
    with filelock.FileLock(partial.with_suffix(".lock")):  # Runs that start together share it.
        if all((folder / name).is_file() for name in download.kept):
            return
        try:
            complete(download.url, partial)
        except TransferError:
            if partial.exists() and not partial.stat().st_size:
                partial.unlink()
            raise
        if fault := _fault(partial, download):
            partial.unlink()
            raise TransferError(f"{download.url} {fault}.")
        if not download.members:
            partial.replace(folder / download.name)
            return
        # No path inside an archive decides where a file goes.
        for member, name in zip(_members(partial, download), download.kept, strict=True):
            with storage.atomic_file(folder / name) as target:
                shutil.copyfileobj(member, target)
        partial.unlink()


def _fault(path: Path, download: Download) -> str | None:
    """Says what is wrong with a file that has arrived."""
    if download.sha256 and files.sha256(path) != download.sha256:
        return "arrived with a wrong checksum"
    try:
        sha1 = tuple(_sha1(member) for member in _members(path, download))
    except (KeyError, zipfile.BadZipFile, *files.DAMAGE):
        return "is not the archive expected"
    return "arrived with a wrong checksum" if download.member_sha1 not in ((), sha1) else None


def _sha1(file: IO[bytes]) -> str:
    return hashlib.file_digest(file, "sha1").hexdigest()  # type: ignore[call-overload]


def _members(path: Path, download: Download) -> Iterator[IO[bytes]]:
    if download.name.endswith(".zip"):
        with zipfile.ZipFile(path) as zipped:
            yield from map(zipped.open, download.members)
    elif download.members:
        with tarfile.open(path) as tar:
            for name in download.members:
                if (member := tar.extractfile(name)) is None:
                    raise KeyError(name)
                yield member
