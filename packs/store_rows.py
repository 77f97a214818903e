"""A published entity as a row of the store: its verified facts, their checksum, its document."""

from hashlib import sha256
from typing import NamedTuple

import msgspec

from scellis.entities.digests import digest_of
from scellis.entities.entity import open_entity
from scellis.entities.trust import Tier
from scellis.resolver.source import Release

Row = tuple[str, str, bytes, bytes, bytes]  # registry, pin, facts, checksum, document


class Stored(NamedTuple):
    release: Release
    evidence: str  # the digest of the blob from which the facts can be verified again


class _Facts(msgspec.Struct, array_like=True, gc=False):
    digest: str
    pack: str
    tiers: tuple[Tier, ...]
    signer: str | None
    published: int | None
    yanked: str | None
    evidence: str
    license: str | None = None


_decode_facts = msgspec.msgpack.Decoder(_Facts).decode


def row_of(registry: str, release: Release, evidence: str) -> Row:
    entity = release.entity
    facts = msgspec.msgpack.encode(
        _Facts(
            entity.digest,
            release.pack,
            release.tiers,
            release.signer,
            release.published,
            release.yanked,
            evidence,
            release.license,
        )
    )
    return registry, entity.pin, facts, _checksum(registry, entity.pin, facts), entity.document


def is_yanked(registry: str, pin: str, facts: bytes, checksum: bytes) -> bool:
    return checksum == _checksum(registry, pin, facts) and bool(_decode_facts(facts).yanked)


def open_row(registry: str, pin: str, facts: bytes, checksum: bytes, data: bytes) -> Stored | None:
    if checksum != _checksum(registry, pin, facts):
        return None
    known = _decode_facts(facts)
    if digest_of(data) != known.digest:
        return None
    entity = open_entity(data, known.digest)
    release = Release(
        entity,
        "registry",
        known.pack,
        known.tiers,
        known.signer,
        known.published,
        known.yanked,
        known.license,
    )
    return Stored(release, known.evidence)


def _checksum(registry: str, pin: str, facts: bytes) -> bytes:
    return sha256(f"{registry}\n{pin}\n".encode() + facts).digest()
