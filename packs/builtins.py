"""Core: an ordinary Pack that ships in the wheel, with every version that was ever released.

`core/sealed.jsonl` is made from `core/entities` by `scripts/seal-core`, and only ever grows. Each
line is one entity: its first Pack, its digest, its canonical document and the text of its files.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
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


@dataclass(frozen=True)
class Core:
    releases: dict[str, Release]  # by pin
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
    found = Core({}, {}, {})
    for line in msgspec.json.Decoder(SealedLine).decode_lines(SEALED.read_bytes()):
        document = verified(bytes(line.document), line.digest, "a core entity", "reinstall Scellis")
        entity = open_entity(document, line.digest)
        found.releases[entity.pin] = Release(
            entity, "core", line.pack, ("official",), license=CORE_LICENCE
        )
        found.newest[entity.record.name] = entity.pin
        found.blobs[line.digest] = document
        for data in map(str.encode, line.texts):
            found.blobs[digest_of(data)] = data
    return found
