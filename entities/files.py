"""Writing a file whole or not at all, whatever crashes; and reading one without holding it."""

import errno
import io
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

_AT_ONCE = 64  # open files; macOS allows a process 256
_SYNCERS = 8


@contextmanager
def replacing(path: Path, *, mode: int = 0o666, overwrite: bool = True) -> Iterator[BinaryIO]:
    """Yield a stream whose content becomes `path`, durably, when the block ends.

    Without `overwrite`, exactly one of several writers wins; the rest get FileExistsError.
    """
    with _draft_of(path, mode) as stream:
        yield stream
        _settle(stream)
        (os.replace if overwrite else os.link)(stream.name, path)
    sync_folder(path.parent)


def replace_many(
    files: Mapping[Path, Iterable[bytes]], confirm: Callable[[], None] = lambda: None
) -> None:
    """`replacing` for each, with the mode that it has. All are durable when this returns.

    Syncs that wait together share a commit of the file system's journal. `confirm` is called at
    the last moment before files are replaced, and may raise.
    """
    if not files:
        return
    from concurrent.futures import ThreadPoolExecutor

    paths = iter(files)
    while group := list(islice(paths, _AT_ONCE)):
        with ExitStack() as stack:
            streams = []
            for path in group:
                plain = path.is_file() and not path.is_symlink()
                mode = path.stat().st_mode if plain else 0o666
                streams.append(stack.enter_context(_draft_of(path, mode)))
                streams[-1].writelines(files[path])
            with ThreadPoolExecutor(_SYNCERS) as pool:
                list(pool.map(_settle, streams))
            confirm()
            for path, stream in zip(group, streams, strict=True):
                Path(stream.name).replace(path)
    for folder in {path.parent for path in files}:
        sync_folder(folder)


@contextmanager
def _draft_of(path: Path, mode: int) -> Iterator[BinaryIO]:
    draft = path.with_name(f".{path.name}.{os.urandom(6).hex()}.tmp")
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as stream:
            yield stream
    finally:
        draft.unlink(missing_ok=True)


def _settle(stream: BinaryIO) -> None:
    with stream:
        stream.flush()
        os.fsync(stream.fileno())


class Reopening(io.RawIOBase):
    """Opens its file for each read, so it needs no closing and shares no position with a fork."""

    def __init__(self, path: Path) -> None:
        self._path, self._at = path.absolute(), 0
        self.read(0)  # which refuses a file that can't be read

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        origin = self._path.stat().st_size if whence == io.SEEK_END else self._at * whence
        if origin + offset < 0:
            raise OSError(errno.EINVAL, os.strerror(errno.EINVAL))
        self._at = origin + offset
        return self._at

    def readinto(self, buffer: Any) -> int:
        with self._path.open("rb") as stream:
            stream.seek(self._at)
            self._at += (size := stream.readinto(buffer))
        return size


def sync_folder(folder: Path) -> None:
    if os.name == "posix":  # Windows can't open a folder.
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
