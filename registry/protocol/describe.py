"""What is told of published entities, in answers and in messages."""

from collections.abc import Iterable, Mapping
from typing import Any

from msgspec import Struct

from scellis.entities.entity import Entity
from scellis.entities.names import split_pin
from scellis.entities.trust import Effect, Tier
from scellis.resolver.closure import Member, Node, add_up
from scellis.resolver.source import Origin, Release


class Description(Struct):
    id: str
    version: int
    digest: str
    summary: str
    taxonomy: str
    source: Origin
    pack: str
    signer: str | None
    published: int | None
    yanked: str | None
    held: str | None  # the checks that keep it from new locks for now
    trust: Tier
    min_trust: Tier | None
    effects: tuple[Effect, ...]
    uses: dict[str, str]
    files: dict[str, str]
    record: Any


class Published(Struct, frozen=True):
    pack: str
    digest: str
    registry: str  # its URL
    created: bool  # False if the registry had this very Pack
    tiers: dict[str, Tier]  # by pin, as the log proves them
    notes: dict[str, str]  # by pin: why an entity with proofs is not `verified`
    held: dict[str, str]  # by pin: the subscribers' checks that keep it out of new locks for now


def nodes_of(releases: Mapping[str, Release]) -> dict[str, Node]:
    return add_up({pin: Member.of(release) for pin, release in releases.items()})


def describe(release: Release, min_trust: Tier, held: str | None) -> Description:
    """The gates have seen to it that the declared effects are those of the whole closure."""
    entity = release.entity
    return Description(
        *split_pin(entity.pin),
        digest=entity.digest,
        summary=entity.record.summary,
        taxonomy=entity.record.taxonomy,
        source=release.origin,
        pack=release.pack,
        signer=release.signer,
        published=release.published,
        yanked=release.yanked,
        held=held,
        trust=release.tiers[-1],
        min_trust=min_trust,
        effects=tuple(sorted(entity.effects)),
        uses={written: use.pin for written, use in entity.uses.items()},
        files=entity.files,
        record=entity.record,
    )


def file_names(entities: Iterable[Entity]) -> dict[str, str]:
    """What to call each of these entities' files in a message, by digest, in their order."""
    return {
        digest: f"{name!r} of {entity.pin}"
        for entity in entities
        for name, digest in entity.files.items()
    }
