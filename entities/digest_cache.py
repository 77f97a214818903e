"""The digests of a workspace's large files, so that an unchanged one is hashed only when used.

A file counts as unchanged while its inode, size and both times are. The time of its last change
(ctime) can't be set by a program, which Windows lacks, so nothing is remembered there. A wrong
entry can only cause a refusal, since every use verifies the content, and that drops the entry.
"""

import hashlib
import os
import re
import sys
import time
from contextlib import suppress
from pathlib import Path

from scellis.entities.blobs import LARGE_BLOB
from scellis.entities.files import replacing

SETTLED_SECONDS = 2  # Within one tick of a file system's clock, a second change leaves no mark.
_GET_SEALS = 1034  # F_GET_SEALS, whose name a Python built with an old libc lacks


class DigestCache:
    def __init__(self, home: Path | None) -> None:
        self._folder = home / "cache" / "digests" / "v1" if home and os.name == "posix" else None

    def digest(self, path: Path) -> str:
        with path.open("rb") as stream:
            status, started = os.fstat(stream.fileno()), time.time()
            is_kept = status.st_size >= LARGE_BLOB and not _is_in_memory(stream.fileno())
            entry = self._entry(path) if is_kept else None
            if entry and (known := _recalled(entry, _stamp(status))):
                return known
            if entry:
                flush(path)
            digest = "sha256:" + hashlib.file_digest(stream, "sha256").hexdigest()
        # A change during the hashing gives the file another stamp than this one.
        if entry and started - status.st_ctime > SETTLED_SECONDS:
            with suppress(OSError):  # A read-only home only costs time.
                entry.parent.mkdir(parents=True, exist_ok=True)
                with replacing(entry) as written:
                    written.write(f"{_stamp(status)} {digest}".encode())
        return digest

    def forget(self, path: Path) -> None:
        if entry := self._entry(path):
            with suppress(OSError):
                entry.unlink()

    def _entry(self, path: Path) -> Path | None:
        return self._folder and self._folder / hashlib.sha256(os.fsencode(path)).hexdigest()[:32]


def flush(path: str | Path) -> bool:
    """Whether the next write through a memory map will leave a mark; to a dirty page, none does."""
    with suppress(OSError):
        descriptor = os.open(path, os.O_RDONLY | getattr(os, "O_NONBLOCK", 0))
        try:
            os.fsync(descriptor)
            return not _is_in_memory(descriptor)
        finally:
            os.close(descriptor)
    return True  # Nobody writes where a sync fails, as on a read-only image.


def _is_in_memory(descriptor: int) -> bool:
    """A tmpfs sets no time for a write through a memory map. Only such files can have seals."""
    if sys.platform == "linux":
        import fcntl

        with suppress(OSError):
            fcntl.fcntl(descriptor, _GET_SEALS)
            return True
    return False


def _stamp(status: os.stat_result) -> str:
    parts = status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
    return " ".join(map(str, parts))


def _recalled(entry: Path, stamp: str) -> str | None:
    with suppress(OSError):
        if found := re.fullmatch(f"{stamp} (sha256:[0-9a-f]{{64}})", entry.read_text("latin-1")):
            return found[1]
    return None
