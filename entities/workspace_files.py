"""The files of a workspace's entities: found, read once, and served by digest."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from scellis.entities import limits
from scellis.entities.blobs import Blob, Blobs, in_file, mismatch
from scellis.entities.digest_cache import DigestCache
from scellis.entities.digests import digest_of
from scellis.entities.errors import Place, ScellisError
from scellis.entities.text import decode_text, read_bytes

FOLDER = "entities"
_RECORD_SUFFIXES = (".yaml", ".yml")


class WorkspaceFiles:
    """Names are relative to the root, with `/`. No symbolic link is followed: it could make a
    cloned workspace publish any file of yours. `edits` stand in for what is on disk, or add
    to it."""

    def __init__(
        self, root: Path, folder: str, edits: Mapping[str, bytes], home: Path | None = None
    ) -> None:
        self._root, self._folder, self._edits = os.fspath(root), folder, edits
        on_disk = dict(self._walk()) if os.path.lexists(root / folder) else {}
        self._entries = {name: True for name in edits if name.startswith(f"{folder}/")} | on_disk
        self._texts: dict[str, bytes] = {}
        self._others: dict[str, str] = {}
        self._digests = DigestCache(home)
        self.read = Blobs(self._open_other, self._texts)

    def __contains__(self, name: str) -> bool:
        return name in self._entries

    def record_files(self) -> list[str]:
        names = (name for name in self._entries if name.lower().endswith(_RECORD_SUFFIXES))
        return sorted(name for name in names if not self._is_hidden(name))

    def text(self, name: str, limit: int) -> str:
        data = self._edits.get(name)
        return decode_text(
            read_bytes(self._path(name), name, limit) if data is None else data, name
        )

    def add_source(self, name: str) -> tuple[str, str]:
        """The text of a reference, kernel or body, and its digest."""
        text = self.text(name, limits.SOURCE_BYTES)
        data = text.encode()
        self._texts[digest := digest_of(data)] = data
        return text, digest

    def add_other(self, name: str) -> str:
        """The digest of a file that counts byte for byte. It may be large, so it isn't kept."""
        self._others[digest := self._digests.digest(Path(self._path(name)))] = name
        return digest

    def size(self, name: str) -> int:
        return Path(self._root, name).lstat().st_size

    def has(self, digest: str) -> bool:
        return digest in self._texts or digest in self._others

    def open(self, digest: str) -> Blob:
        return self.read.open(digest)

    def _open_other(self, digest: str) -> Blob:
        path = Path(self._path(name := self._others[digest]))

        def refuse(found: str) -> ScellisError:
            self._digests.forget(path)
            hint = "it changed after Scellis had read it; run the command or load the entity again"
            return mismatch(digest, name, hint)(found)

        return in_file(path, digest, refuse)

    def _path(self, name: str) -> str:
        if not self._entries[name]:
            raise not_plain(name)
        return os.path.join(self._root, name)  # noqa: PTH118 (a Path costs more than the read)

    def _is_hidden(self, name: str) -> bool:
        return "/." in name.removeprefix(self._folder)

    def _walk(self) -> Iterator[tuple[str, bool]]:
        """Each name, and whether it is a plain file."""
        if Path(self._root, self._folder).is_symlink():
            raise not_plain(self._folder)
        folders = [self._folder]
        for folder in folders:
            for entry in os.scandir(Path(self._root, folder)):
                name = f"{folder}/{entry.name}"
                if entry.is_dir(follow_symlinks=False):
                    folders.append(name)
                elif entry.is_symlink() and entry.is_dir() and not self._is_hidden(name):
                    raise not_plain(name)
                else:
                    yield name, entry.is_file(follow_symlinks=False)


def not_plain(name: str) -> ScellisError:
    message = "it is a symbolic link or a special file, which a workspace can't hold"
    return ScellisError.of("record", message, "put a copy in its place", Place(name))
