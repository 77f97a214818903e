"""The entities that a registry has copied from its upstreams: their rows, and questions to them.

They have a table of their own, so nothing that reviews, grants or yanks can reach one. A copy needs
only other copies and core.
"""

from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any, NamedTuple

import msgspec

from scellis.entities.blobs import open_blob
from scellis.entities.entity import ReadBlob, open_entity
from scellis.entities.errors import ScellisError
from scellis.entities.names import fold_owner, owner_of, split_pin
from scellis.entities.trust import Tier
from scellis.packs.builtins import core
from scellis.registry.ledger.objects import intact
from scellis.registry.protocol.events import EntitiesCopied
from scellis.registry.protocol.verifier import verify_copy
from scellis.resolver.source import Release

COLUMNS: dict[str, type] = {
    "pin": str,
    "id": str,
    "version": int,
    "owner": str,  # folded
    "position": int,
    "registry": str,  # the key of the one that it was published in
    "evidence": str,
    "digest": str,
    "needs": str,  # pins, and below digests, with spaces between
    "files": str,
    "document": bytes,
    "yanked": str,
    "published": int,
    "facts": bytes,
}
_EACH = "IN (SELECT value FROM json_each(?))"


class Copied(NamedTuple):
    """A copied entity, unparsed."""

    pin: str
    position: int
    evidence: str
    digest: str
    needs: str
    files: str
    document: bytes
    yanked: str | None
    published: int
    facts: bytes


class _Facts(NamedTuple):
    pack: str
    tiers: tuple[Tier, ...]
    signer: str | None
    license: str | None


def copy_rows(position: int, event: EntitiesCopied, read: ReadBlob) -> Iterator[tuple[object, ...]]:
    for pin, release in _proven(event, read).items():
        entity, owner = release.entity, fold_owner(owner_of(pin))
        facts = _Facts(release.pack, release.tiers, release.signer, release.license)
        yield (
            *(pin, *split_pin(pin), owner, position, event.registry, event.evidence),
            *(entity.digest, " ".join(entity.needs), " ".join(entity.files.values())),
            *(entity.document, release.yanked, release.published, msgspec.msgpack.encode(facts)),
        )


def check_copy(event: EntitiesCopied, read: ReadBlob) -> set[str]:
    """Verify all that the event names, and return the digests of that."""
    releases = _proven(event, read).values()
    files = {digest for each in releases for digest in each.entity.files.values()}
    for digest in files:
        open_blob(read, digest).verify()
    return {event.evidence, *event.entities.values(), *files}


def _proven(event: EntitiesCopied, read: ReadBlob) -> dict[str, Release]:
    return verify_copy(event, read(event.evidence), list(map(read, event.entities.values())))


class Copies:
    """The copies of the log as it was at `size`. `rows` asks the index."""

    def __init__(self, rows: Callable[..., list[Any]], size: int) -> None:
        self._rows, self._size = rows, size

    def exist(self) -> bool:
        return bool(self._rows("SELECT 1 FROM copies LIMIT 1"))

    def origin(self, owner: str) -> str | None:
        """The key of the registry that a folded owner is copied from."""
        query = "SELECT registry FROM copies WHERE owner = ? AND position < ? LIMIT 1"
        return next((key for (key,) in self._rows(query, owner, self._size)), None)

    def last_evidence(self, registry: str) -> str | None:
        query = "SELECT evidence, max(position) FROM copies WHERE registry = ? AND position < ?"
        [(evidence, _)] = self._rows(query, registry, self._size)
        return str(evidence) if evidence else None

    def check_free(self, owner: str) -> None:
        if self.origin(owner):
            message = f"the owner {owner} belongs to an upstream of this registry"
            raise ScellisError.of("forbidden", message, "publish there, or use another owner")

    def entries(self, pins: Collection[str]) -> list[Copied]:
        return self._select(f"pin {_EACH}", pins)

    def pins(self, refs: Collection[str], before: int | None = None) -> list[str]:
        """The copied pins among these, and for each id its newest live one, as `View.pins`."""
        live = [each for each in self._select(f"id {_EACH}", refs) if each.yanked is None]
        aged = [each for each in live if before is not None and each.published <= before]
        newest = {split_pin(each.pin)[0]: each.pin for each in live + aged}
        return [*(each.pin for each in self.entries(refs)), *newest.values()]

    def closure(self, pins: Iterable[str]) -> list[Copied]:
        found: list[Copied] = []
        seen, layer = set(), set(pins)
        while layer:
            seen |= layer
            found += (entries := self.entries(layer))
            layer = {pin for entry in entries for pin in entry.needs.split()} - seen
        return found

    def releases(self, pins: Iterable[str]) -> dict[str, Release]:
        """The closure of the copies among these pins, core's part included."""
        entries = self.closure(pins)
        needs = {pin for entry in entries for pin in entry.needs.split()}
        copied = {entry.pin: _release(entry) for entry in entries}
        return {**core().closures({}, needs).releases, **copied}

    def release(self, pin: str) -> Release | None:
        return next(map(_release, self.entries([pin])), None)

    def _select(self, condition: str, values: Collection[str]) -> list[Copied]:
        query = f"SELECT {', '.join(Copied._fields)} FROM copies WHERE {condition} AND position < ?"
        return list(map(Copied._make, self._rows(f"{query} ORDER BY version", values, self._size)))


def _release(entry: Copied) -> Release:
    entity = open_entity(intact(entry.document, entry.digest), entry.digest)
    pack, tiers, signer, licence = msgspec.msgpack.decode(entry.facts, type=_Facts)
    return Release(entity, "registry", pack, tiers, signer, entry.published, entry.yanked, licence)
