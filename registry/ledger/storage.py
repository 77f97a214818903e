"""The registry's only truth: objects that are written once and never change.

A key is a path such as `log/7`. Storage that can't be reached or written raises OSError.
"""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Protocol

from scellis.entities.blobs import Blob, Content, chunks_of
from scellis.entities.files import replacing, sync_folder


class NoBucketError(OSError):
    pass


class Storage(Protocol):
    def get(self, key: str) -> bytes | None:
        """The object's bytes; None if there is no such object."""

    def get_range(self, key: str, start: int, stop: int) -> bytes | None:
        """Like `get(key)[start:stop]`, for 0 <= start < stop and a start inside the object."""

    def size(self, key: str) -> int | None: ...

    def keys(self, folder: str = "") -> Iterator[str]:
        """The whole keys under a folder such as `log`, at any depth and in any order."""

    def create(self, key: str, data: Content) -> bool:
        """Store the object durably unless the key is taken. Of racing writers, one gets True.

        A `Blob` is streamed, and stored only if it verifies. Its key must follow from its digest,
        since in a bucket each of its racing writers may succeed.
        """

    def settle(self, folder: str) -> None:
        """Make durable all that can be read in the folder, whoever is writing it."""


class FolderStorage:
    """Each object is a file: written, synced, linked into place, and its folder synced."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def get(self, key: str) -> bytes | None:
        try:
            return (self._folder / key).read_bytes()
        except FileNotFoundError:
            return None

    def get_range(self, key: str, start: int, stop: int) -> bytes | None:
        try:
            with (self._folder / key).open("rb") as stream:
                stream.seek(start)
                return stream.read(stop - start)
        except FileNotFoundError:
            return None

    def size(self, key: str) -> int | None:
        try:
            return (self._folder / key).stat().st_size
        except FileNotFoundError:
            return None

    def keys(self, folder: str = "") -> Iterator[str]:
        return self._files(folder, "[!.]*")

    def drafts(self) -> Iterator[str]:
        """Files that are being written, or whose writer was killed."""
        return self._files("", ".*.tmp")

    def create(self, key: str, data: Content) -> bool:
        path = self._folder / key
        _make_folder(path.parent)
        if not (isinstance(data, Blob) and path.exists()):
            with suppress(FileExistsError):
                with replacing(path, overwrite=False) as stream:
                    stream.writelines(chunks_of(data))
                return True
        sync_folder(path.parent)  # The winner may have died before it did.
        return False

    def settle(self, folder: str) -> None:
        sync_folder(self._folder / folder)

    def _files(self, folder: str, pattern: str) -> Iterator[str]:
        paths = (self._folder / folder).rglob(pattern)
        return (path.relative_to(self._folder).as_posix() for path in paths if path.is_file())


def _make_folder(folder: Path) -> None:
    """Closed to other users, since the registry may be private."""
    if not folder.is_dir():
        _make_folder(folder.parent)
        folder.mkdir(0o700, exist_ok=True)
        sync_folder(folder.parent)
