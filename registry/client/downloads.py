"""The files of an answer, each bounded by what the verified documents allow."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from hashlib import sha256
from typing import IO, NamedTuple

from scellis.entities import limits, progress
from scellis.entities.digests import verified
from scellis.entities.entity import Entity, source_name
from scellis.entities.errors import ScellisError
from scellis.registry.protocol import wire

_UNVERIFIED_BYTES = 4 * limits.MIB  # in memory


class Expected(NamedTuple):
    name: str  # for messages
    most: int
    pack: str  # Files with the same one share a Pack's limit.


def files_of(entity: Entity, pack: str) -> dict[str, Expected]:
    source = source_name(entity.record)
    return {
        digest: Expected(
            f"{name!r} of {entity.pin}",
            limits.SOURCE_BYTES if name == source else limits.PACK_BYTES,
            pack,
        )
        for name, digest in entity.files.items()
    }


def read_files(
    stream: IO[bytes], digests: list[str], expected: Mapping[str, Expected]
) -> Iterator[tuple[str, bytes]]:
    if digests:
        with progress.task("Downloading", len(digests)) as advance:
            for each in _parts(stream, digests, expected):
                yield each
                advance(1)
    if stream.read(1):
        raise ScellisError.of("integrity", "the answer goes on after its last part")


def _parts(
    stream: IO[bytes], digests: Iterable[str], expected: Mapping[str, Expected]
) -> Iterator[tuple[str, bytes]]:
    used = Counter[str]()
    for digest in digests:
        name, most, pack = expected.get(digest) or Expected("a file", limits.PACK_BYTES, digest)
        size = wire.read_length(stream, min(most, limits.PACK_BYTES - used[pack]))
        used[pack] += size
        if size > _UNVERIFIED_BYTES:
            yield digest, _read_large(stream, size, digest, name)
        else:
            data = wire.read_exactly(stream, size)
            yield digest, verified(data, digest, name if data else f"{name}, which it lacks,")


def _read_large(stream: IO[bytes], size: int, digest: str, name: str) -> bytes:
    """It enters memory only once it is known to be the file."""
    import tempfile

    found = sha256()
    with tempfile.TemporaryFile() as spool:
        for start in range(0, size, limits.MIB):
            spool.write(chunk := wire.read_exactly(stream, min(limits.MIB, size - start)))
            found.update(chunk)
        if (actual := f"sha256:{found.hexdigest()}") != digest:
            raise ScellisError.of("integrity", f"{name} should be {digest}, but is {actual}")
        spool.seek(0)
        return spool.read()
