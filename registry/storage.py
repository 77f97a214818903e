"""The registry's only truth: objects that are written once and never change."""

from pathlib import Path
from typing import Protocol

from scellis.entities.files import replacing, sync_folder


class Storage(Protocol):
    def get(self, key: str) -> bytes | None:
        """The object's bytes; None if there is no such object."""

    def create(self, key: str, data: bytes) -> bool:
        """Store the object durably unless the key is taken. Of racing writers, one gets True."""


class FolderStorage:
    """Each object is a file: written, synced, linked into place, and its folder synced."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def get(self, key: str) -> bytes | None:
        try:
            return (self._folder / key).read_bytes()
        except FileNotFoundError:
            return None

    def create(self, key: str, data: bytes) -> bool:
        path = self._folder / key
        _make_folder(path.parent)
        try:
            with replacing(path, overwrite=False) as stream:
                stream.write(data)
        except FileExistsError:
            sync_folder(path.parent)  # The winner may have died before it did.
            return False
        return True


def _make_folder(folder: Path) -> None:
    if not folder.is_dir():
        _make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        sync_folder(folder.parent)
