"""A file of any size, by its digest: read a piece at a time, and verified as it is read.

The bytes that are hashed are the very bytes that are handed on, so a file can't change between
its check and its use. Hence no path is ever given out.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from hashlib import sha256
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple

from scellis.entities.entity import ReadBlob
from scellis.entities.errors import ScellisError
from scellis.entities.limits import MIB

CHUNK = MIB
LARGE_BLOB = MIB  # From this size on a blob is stored, sent and served by itself.

Refuse = Callable[[str], ScellisError]
"""Makes the refusal for a blob, given the digest that its content turned out to have."""


class Blob(NamedTuple):
    """It holds nothing open, and can be read any number of times."""

    digest: str
    size: int  # as its place says; reading refuses content of another size
    unverified: Callable[[], Iterable[bytes]]
    refuse: Refuse
    read_at: Callable[[int, int], bytes] | None = None  # where its place allows a jump

    def peek(self, offset: int, size: int) -> bytes:
        """Unverified bytes from anywhere in it; fewer at its end."""
        if (size := min(size, self.size - offset)) <= 0:
            return b""
        if self.read_at:
            return self.read_at(offset, size)
        found, at = [], 0
        for chunk in self.unverified():
            found.append(chunk[max(offset - at, 0) : offset + size - at])
            if (at := at + len(chunk)) >= offset + size:
                break
        return b"".join(found)

    def chunks(self) -> Iterator[bytes]:
        """The last chunk is held back until the digest is known to hold.

        So nobody gets all of a wrong file. What came before counts only once this has ended.
        """
        found, held, size = sha256(), b"", 0
        for chunk in self.unverified():
            found.update(chunk)
            if (size := size + len(chunk)) > self.size:
                break
            if held and chunk:
                yield held
            held = chunk or held
        if (actual := f"sha256:{found.hexdigest()}") != self.digest or size != self.size:
            raise self.refuse(actual)
        yield held

    def verify(self) -> None:
        for _ in self.chunks():
            pass

    def is_sound(self) -> bool:
        try:
            self.verify()
        except ScellisError:
            return False
        return True

    def read(self) -> bytes:
        return b"".join(self.chunks())


Content = bytes | Blob
"""Bytes that are verified already, or a blob that will be as it is read."""


class Blobs:
    """A `ReadBlob` that can also give a file without reading it. `held` is verified already."""

    def __init__(
        self, open_other: Callable[[str], Blob], held: Mapping[str, bytes] = MappingProxyType({})
    ) -> None:
        self._open_other, self._held = open_other, held

    def __call__(self, digest: str) -> bytes:
        data = self._held.get(digest)
        return self._open_other(digest).read() if data is None else data

    def open(self, digest: str) -> Blob:
        data = self._held.get(digest)
        return self._open_other(digest) if data is None else in_memory(data, digest)


def chunks_of(content: Content) -> Iterable[bytes]:
    return content.chunks() if isinstance(content, Blob) else (content,)


def size_of(content: Content) -> int:
    return content.size if isinstance(content, Blob) else len(content)


def bytes_of(content: Content) -> bytes:
    return content.read() if isinstance(content, Blob) else content


def open_blob(read: ReadBlob, digest: str) -> Blob:
    """A file of a closure or a Pack. A plain `ReadBlob` has its files in memory anyway."""
    return read.open(digest) if isinstance(read, Blobs) else in_memory(read(digest), digest)


def mismatch(digest: str, what: str, hint: str | None = None) -> Refuse:
    def refuse(found: str) -> ScellisError:
        return ScellisError.of("integrity", f"{what} should be {digest}, but is {found}", hint)

    return refuse


def in_memory(data: bytes, digest: str, refuse: Refuse | None = None) -> Blob:
    def pieces() -> Iterator[bytes]:
        return (data[start : start + CHUNK] for start in range(0, len(data), CHUNK))

    def read_at(offset: int, size: int) -> bytes:
        return data[offset : offset + size]

    return Blob(digest, len(data), pieces, refuse or mismatch(digest, "a file"), read_at)


def in_file(path: Path, digest: str, refuse: Refuse, header: bytes = b"") -> Blob:
    """What follows `header`. A file that is gone, or lacks that header, reads as empty."""

    def pieces() -> Iterator[bytes]:
        if path.is_file():
            with path.open("rb") as stream:
                if stream.read(len(header)) == header:
                    yield from iter(partial(stream.read, CHUNK), b"")

    def read_at(offset: int, size: int) -> bytes:
        if not path.is_file():
            return b""
        with path.open("rb") as stream:
            stream.seek(len(header) + offset)
            return stream.read(size)

    size = path.stat().st_size - len(header) if path.is_file() else 0
    return Blob(digest, max(size, 0), pieces, refuse, read_at)
