"""Writing a file whole or not at all, whatever crashes; and reading one without holding it."""

import errno
import io
import os
import stat
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO

_AT_ONCE = 64  # open files; macOS allows a process 256
_SYNCERS = 8
_OPEN_FILES = "/proc/self/fd"


@contextmanager
def replacing(path: Path, *, mode: int | None = None, overwrite: bool = True) -> Iterator[BinaryIO]:
    """Yield a stream whose content becomes `path`, durably, when the block ends.

    Without `overwrite`, exactly one of several writers wins; the rest get FileExistsError.
    """
    with _Draft(path, _mode_for(path) if mode is None else mode) as draft:
        yield draft.stream
        draft.settle()
        draft.put_in_place(overwrite=overwrite)
    sync_folder(path.parent)


def replace_many(
    files: Mapping[Path, Iterable[bytes]], confirm: Callable[[], None] = lambda: None
) -> None:
    """`replacing` for each. All are durable when this returns.

    Syncs that wait together share a commit of the file system's journal. `confirm` is called at
    the last moment before files are replaced, and may raise.
    """
    if not files:
        return
    from concurrent.futures import ThreadPoolExecutor

    paths = iter(files)
    while group := list(islice(paths, _AT_ONCE)):
        with ExitStack() as stack:
            drafts = []
            for path in group:
                drafts.append(stack.enter_context(_Draft(path, _mode_for(path))))
                drafts[-1].stream.writelines(files[path])
            with ThreadPoolExecutor(_SYNCERS) as pool:
                list(pool.map(_Draft.settle, drafts))
            confirm()
            for draft in drafts:
                draft.put_in_place()
    for folder in {path.parent for path in files}:
        sync_folder(folder)


def _mode_for(path: Path) -> int:
    """A file that was private stays so."""
    with suppress(OSError):
        if stat.S_ISREG(mode := path.lstat().st_mode):
            return mode & 0o777
    return 0o666


class _Draft:
    """A file on its way to `path`. Where the system allows, it has no name while it is written,
    so that a killed process leaves nothing."""

    def __init__(self, path: Path, mode: int) -> None:
        self._path, self._mode = path, mode
        self._own_name = path.with_name(f".{path.name}.{os.urandom(6).hex()}.tmp")

    def __enter__(self) -> "_Draft":
        nameless = _open_nameless(self._path.parent, self._mode)
        self._named = nameless is None
        with self._blaming_path():
            self.stream: BinaryIO = (
                open(self._own_name, "xb", opener=partial(os.open, mode=self._mode))
                if nameless is None
                else os.fdopen(nameless, "wb")
            )
        return self

    def __exit__(self, failure: object, *_: object) -> None:
        try:
            self.stream.close()
        finally:
            if self._named or failure:
                self._own_name.unlink(missing_ok=True)
                remove_abandoned_draft(self._path)

    def settle(self) -> None:
        self.stream.flush()
        _sync(self.stream.fileno())

    def put_in_place(self, *, overwrite: bool = True) -> None:
        with self._blaming_path():
            if self._named:
                self.stream.close()  # Windows renames no open file.
                (os.replace if overwrite else os.link)(self._own_name, self._path)
            elif overwrite:
                self._name().replace(self._path)
            else:
                self._link(self._path)

    @contextmanager
    def _blaming_path(self) -> Iterator[None]:
        """A draft's name means nothing to a user. The errno keeps the error's class."""
        try:
            yield
        except OSError as error:
            raise OSError(error.errno, error.strerror or str(error), str(self._path)) from None

    def _name(self) -> Path:
        """Only a named file can replace another. The next writer knows where to look for it."""
        claim(self.stream.fileno())
        with suppress(FileExistsError):
            return self._link(_usual_draft(self._path))
        remove_abandoned_draft(self._path)
        return self._link(self._own_name)

    def _link(self, name: Path) -> Path:
        descriptor = self.stream.fileno()
        # Given any folder's descriptor, which an absolute path ignores, Python calls linkat.
        os.link(f"{_OPEN_FILES}/{descriptor}", name, src_dir_fd=descriptor, follow_symlinks=True)
        return name


def _open_nameless(folder: Path, mode: int) -> int | None:
    if sys.platform == "linux" and os.access(_OPEN_FILES, os.F_OK):
        with suppress(OSError):  # Not every file system has them.
            return os.open(folder, os.O_TMPFILE | os.O_WRONLY, mode)
    return None


def _usual_draft(path: Path) -> Path:
    return path.with_name(f".{path.name}.scellis.tmp")


def remove_abandoned_draft(path: Path) -> None:
    """That of a writer of `path` that ended between naming its draft and renaming it."""
    with abandoned(draft := _usual_draft(path)) as is_abandoned:
        if is_abandoned:
            draft.unlink()


def claim(descriptor: int) -> bool:
    """Mark an open file or folder as in use until it is closed, however its process ends.

    False if it is in use, or there are no such marks.
    """
    if sys.platform != "win32":
        import fcntl

        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
    return False


@contextmanager
def abandoned(path: Path) -> Iterator[bool]:
    """Whether it exists and nobody claims it. If so, it is claimed for the block."""
    with ExitStack() as stack:
        found = False
        if sys.platform != "win32":
            with suppress(OSError):
                descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
                stack.callback(os.close, descriptor)
                found = claim(descriptor) and os.path.samestat(os.fstat(descriptor), path.lstat())
        yield found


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
            _sync(descriptor)
        finally:
            os.close(descriptor)


def _sync(descriptor: int) -> None:
    if sys.platform == "darwin":  # Its `fsync` leaves the data in the drive's cache.
        import fcntl

        with suppress(OSError):  # Not every file system can.
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
    os.fsync(descriptor)
