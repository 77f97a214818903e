"""The files of an answer, each bounded by what the verified documents allow."""

from collections import Counter
from collections.abc import Container, Iterator, Mapping
from pathlib import Path
from typing import IO, NamedTuple

from scellis.entities import limits, progress
from scellis.entities.blobs import CHUNK, LARGE_BLOB, Blob, Content, chunks_of, in_file, mismatch
from scellis.entities.digests import verified
from scellis.entities.entity import Entity, source_name
from scellis.entities.errors import ScellisError
from scellis.registry.protocol import wire


class Expected(NamedTuple):
    name: str  # for messages
    most: int
    pack: str  # Files with the same one share a Pack's limit.


def files_of(entity: Entity, pack: str) -> dict[str, Expected]:
    source = source_name(entity.record)
    return {
        digest: Expected(
            f"{name!r} of {entity.pin}",
            limits.SOURCE_BYTES if name == source else limits.FILE_BYTES,
            pack,
        )
        for name, digest in entity.files.items()
    }


def read_files(
    stream: IO[bytes],
    digests: list[str],
    expected: Mapping[str, Expected],
    deferrable: Container[str] = (),
) -> Iterator[tuple[str, Content | None]]:
    """None for a deferred file. A large one is still on the wire: read it before the next."""
    used = Counter[str]()

    def read(digest: str) -> Content | None:
        name, most, pack = expected.get(digest) or Expected("a file", limits.FILE_BYTES, digest)
        prefix = wire.read_exactly(stream, wire.LENGTH_BYTES)
        if prefix == wire.DEFERRED and digest in deferrable:
            return None
        used[pack] += (size := wire.size_in(prefix, most))
        if used[pack] > limits.PACK_BYTES:
            message = f"{name} takes its Pack past {limits.PACK_BYTES // limits.MIB:,} MiB"
            raise ScellisError.of("limit", message, "to allow that, raise SCELLIS_PACK_MIB")
        if size >= LARGE_BLOB:
            return Blob(digest, size, lambda: _pieces(stream, size, name), mismatch(digest, name))
        data = wire.read_exactly(stream, size)
        return verified(data, digest, name if data else f"{name}, which it lacks,")

    if digests:
        with progress.task("Downloading", len(digests)) as advance:
            for digest in digests:
                yield digest, read(digest)
                advance(1)
    if stream.read(1):
        raise ScellisError.of("integrity", "the answer goes on after its last part")


def _pieces(stream: IO[bytes], size: int, name: str) -> Iterator[bytes]:
    with progress.task(f"Downloading {name}", size) as advance:
        for start in range(0, size, CHUNK):
            yield (piece := wire.read_exactly(stream, min(CHUNK, size - start)))
            advance(len(piece))


def discard(_: str, content: Content) -> None:
    """A large file has to be taken off the wire all the same."""
    if isinstance(content, Blob):
        content.verify()


class Spool:
    """Downloads that wait in a temporary folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.digests: set[str] = set()

    def keep(self, digest: str, content: Content) -> None:
        self.digests.discard(digest)
        with self._path(digest).open("wb") as stream:
            stream.writelines(chunks_of(content))
        self.digests.add(digest)

    def open(self, digest: str) -> Blob:
        return in_file(self._path(digest), digest, mismatch(digest, f"a file in {self.folder}"))

    def _path(self, digest: str) -> Path:
        return self.folder / digest.removeprefix("sha256:")
