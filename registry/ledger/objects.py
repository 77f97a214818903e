"""What the registry keeps in its storage.

`log/<n>` is the n-th batch of events, counted from 0, signed together with all before them.
Creating it is the commit. `blobs/<hex>` is content by digest: a large file alone, or a bundle of
small ones, since syncing a thousand files one by one takes seconds. A batch names its bundles.
The relay keeps its numbered entries and the blobs of candidates under `relay/`.
"""

import re
from collections.abc import Iterable, Iterator
from typing import Literal, TypeVar

import msgspec
from msgspec import Struct

from scellis.entities.blobs import LARGE_BLOB, Blob, Content, Refuse, bytes_of, mismatch, size_of
from scellis.entities.digests import digest_of
from scellis.entities.limits import MIB
from scellis.registry.ledger.refusals import DamagedDataError
from scellis.registry.ledger.storage import Storage

PIECE_BYTES = 4 * MIB  # In a bucket each is a request.
BUNDLE_BYTES = 16 * MIB
RESTORE = "restore the registry's data from a backup"
RELAY = "relay/"
RELAY_JOURNAL, RELAY_SEGMENTS, RELAY_BLOBS = f"{RELAY}journal", f"{RELAY}segments", f"{RELAY}blobs"


class Seal(Struct):
    size: int  # of the log with the batch
    signature: bytes


class Batch(Struct, omit_defaults=True):
    format: Literal[1]
    events: list[bytes]
    bundles: list[str]
    seal: Seal | None = None
    checkpoint: bytes = b""  # in a mirror, instead of a seal


class _Bundle(Struct):
    format: Literal[1]
    blobs: list[bytes]


T = TypeVar("T", Batch, _Bundle)


class Objects:
    def __init__(self, storage: Storage) -> None:
        self.storage = storage

    def batch(self, number: int) -> Batch | None:
        data = self.storage.get(key := f"log/{number}")
        return None if data is None else _decode(data, Batch, key)

    def commit(self, number: int, batch: Batch) -> bool:
        """False if another writer has taken this place in the log."""
        return self.storage.create(f"log/{number}", msgspec.msgpack.encode(batch))

    def blob(self, digest: str) -> bytes:
        data = self.storage.get(blob_key(digest))
        return intact(data or b"", digest)

    def open(self, digest: str, refuse: Refuse | None = None, prefix: str = "") -> Blob | None:
        """The blob that is an object by itself, if there is one."""
        if (size := self.storage.size(key := prefix + blob_key(digest))) is None:
            return None

        def read_at(start: int, most: int) -> bytes:
            return self.storage.get_range(key, start, min(start + most, size)) or b""

        def pieces() -> Iterator[bytes]:
            return (read_at(start, PIECE_BYTES) for start in range(0, size, PIECE_BYTES))

        return Blob(digest, size, pieces, refuse or damaged(digest), read_at)

    def bundled(self, digest: str) -> list[bytes]:
        return unbundle(self.blob(digest), digest)

    def put_blobs(self, blobs: Iterable[Content]) -> list[str]:
        """Store them durably, and return the digests of the bundles that this made."""
        bundles = (msgspec.msgpack.encode(_Bundle(1, each)) for each in self._put_large(blobs))
        return [self._put(bundle) for bundle in bundles]

    def _put_large(self, blobs: Iterable[Content]) -> Iterator[list[bytes]]:
        """Store each large blob, and yield the others in groups."""
        group: list[bytes] = []
        size = 0
        for content in blobs:
            if size_of(content) >= LARGE_BLOB:
                self._put(content)
                continue
            group.append(data := bytes_of(content))
            size += len(data)
            if size >= BUNDLE_BYTES:
                yield group
                group, size = [], 0
        if group:
            yield group

    def _put(self, content: Content) -> str:
        digest = content.digest if isinstance(content, Blob) else digest_of(content)
        self.storage.create(blob_key(digest), content)
        return digest


def intact(data: bytes, digest: str) -> bytes:
    if (found := digest_of(data)) != digest:
        raise damaged(digest)(found)
    return data


def damaged(digest: str) -> Refuse:
    refuse = mismatch(digest, "a blob in the registry's data", RESTORE)
    return lambda found: DamagedDataError(*refuse(found).problems)


def unbundle(data: bytes, digest: str) -> list[bytes]:
    return _decode(data, _Bundle, blob_key(digest)).blobs


def numbers_in(storage: Storage, folder: str) -> list[int]:
    """The n of each `<folder>/<n>`, in order."""
    names = (key.removeprefix(f"{folder}/") for key in storage.keys(folder))
    return sorted(int(name) for name in names if re.fullmatch("0|[1-9][0-9]*", name))


def blob_key(digest: str) -> str:
    return "blobs/" + digest.removeprefix("sha256:")


def digest_in(key: str) -> str:
    return "sha256:" + key.rpartition("/")[2]


def _decode(data: bytes, kind: type[T], key: str) -> T:
    try:
        return msgspec.msgpack.decode(data, type=kind)
    except (ValueError, RecursionError) as error:
        message = f"the registry's {key} is damaged, or a newer Scellis wrote it: {error}"
        raise DamagedDataError.of("integrity", message, RESTORE) from None
