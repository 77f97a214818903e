"""Checks that passed, by the hash of what was checked, so that only edits cost a parse.

It lives under SCELLIS_HOME, since a cloned folder must bring no verdict with it. The file is the
SHA-256 of its body and of the checker's own files, then the body. Any mismatch empties it.
"""

import hashlib
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from scellis.entities.draft import CallSite
from scellis.entities.files import replacing

_SEAL_BYTES = 32


class Verdicts(Struct):
    records: dict[str, list[bytes | None]] = {}  # by the record file's digest
    calls: dict[str, list[CallSite]] = {}  # by the record's and source's digests
    archive: str | None = None  # the digest of the Pack file that passed


class CheckCache:
    """Look in `known`, and put into `used` all that should be there next time."""

    def __init__(self, home: Path | None, subject: Path | str) -> None:
        name = hashlib.sha256(os.fsencode(subject)).hexdigest()[:32]
        self._path = home and home / "cache" / "checks" / name
        self.known, self.used = Verdicts(), Verdicts()
        with suppress(OSError):
            data = self._path.read_bytes() if self._path else b""
            if data[:_SEAL_BYTES] == _seal(data[_SEAL_BYTES:]):
                self.known = msgspec.msgpack.decode(data[_SEAL_BYTES:], type=Verdicts)

    def save(self) -> None:
        if self._path and self.used != self.known:
            body = msgspec.msgpack.encode(self.used)
            with suppress(OSError):  # A read-only home only costs time.
                self._path.parent.mkdir(parents=True, exist_ok=True)
                with replacing(self._path) as stream:
                    stream.write(_seal(body) + body)


def _seal(body: bytes) -> bytes:
    return hashlib.sha256(
        repr(sorted(_sources(Path(__file__).parents[1]))).encode() + body
    ).digest()


def _sources(folder: str | Path) -> Iterator[tuple[str, int, int]]:
    """The checker's own files, so that a verdict doesn't outlive the code that gave it."""
    for entry in os.scandir(folder):
        if entry.is_file():
            yield entry.name, entry.stat().st_mtime_ns, entry.stat().st_size
        elif entry.name != "__pycache__":
            yield from _sources(entry.path)
