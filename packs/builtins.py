"""Core: an ordinary Pack that ships in the wheel, with every version that was ever released.

`core/sealed.jsonl` is made from `core/entities` by `scripts/seal-core`, and only ever grows. Each
line is one entity: its first Pack, its digest, its canonical document and the text of its files.
"""

from collections.abc import Collection, Iterator, Mapping
from functools import cache
from pathlib import Path

import msgspec
from msgspec import Raw, Struct

from scellis.entities.digests import digest_of, verified
from scellis.entities.entity import open_entity
from scellis.entities.trust import Tier
from scellis.resolver.graph import reachable
from scellis.resolver.source import Found, Release

CORE_FOLDER = Path(__file__).with_name("core")
CORE_LICENCE = "Apache-2.0"
SEALED = CORE_FOLDER / "sealed.jsonl"


class SealedLine(Struct):
    pack: str
    digest: str
    document: Raw
    texts: list[str]


class _Name(Struct):
    name: str
    version: int


class _Named(Struct):
    record: _Name


class _Releases(Mapping[str, Release]):
    """Each is parsed when it is first asked for: most commands use a few, of few taxonomies."""

    def __init__(self, lines: Mapping[str, SealedLine]) -> None:
        self._lines = lines
        self._opened: dict[str, Release] = {}

    def __getitem__(self, pin: str) -> Release:
        if pin not in self._opened:
            line = self._lines[pin]
            entity = open_entity(bytes(line.document), line.digest)
            release = Release(entity, "core", line.pack, ("official",), license=CORE_LICENCE)
            self._opened.setdefault(pin, release)
        return self._opened[pin]

    def __contains__(self, pin: object) -> bool:
        return pin in self._lines

    def __iter__(self) -> Iterator[str]:
        return iter(self._lines)

    def __len__(self) -> int:
        return len(self._lines)


class Core(Struct, frozen=True):
    releases: Mapping[str, Release]  # by pin
    newest: dict[str, str]  # the pin for each id
    blobs: dict[str, bytes]  # documents and files, by digest

    def closures(self, locked: Mapping[str, Tier], new: Collection[str]) -> Found:
        """Core alone, as a `Source`."""
        newest = {name: self.newest[name] for name in new if name in self.newest}
        roots = [pin for pin in (*locked, *new, *newest.values()) if pin in self.releases]
        pins = reachable(roots, lambda pin: self.releases[pin].entity.needs)
        return Found({pin: self.releases[pin] for pin in pins}, newest)


@cache
def core() -> Core:
    lines, newest, blobs = {}, {}, {}
    for line in msgspec.json.Decoder(SealedLine).decode_lines(SEALED.read_bytes()):
        document = verified(bytes(line.document), line.digest, "a core entity", "reinstall Scellis")
        record = msgspec.json.decode(document, type=_Named).record
        newest[record.name] = pin = f"{record.name}@{record.version}"
        lines[pin], blobs[line.digest] = line, document
        for data in map(str.encode, line.texts):
            blobs[digest_of(data)] = data
    return Core(_Releases(lines), newest, blobs)
