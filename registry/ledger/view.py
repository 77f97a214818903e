"""Questions to the log as it was at one size."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple, Protocol, cast

import msgspec

from scellis.entities import limits
from scellis.entities.blobs import LARGE_BLOB, Blob, Blobs, in_memory
from scellis.entities.entity import open_entity
from scellis.entities.errors import ScellisError
from scellis.entities.names import parse_ref
from scellis.entities.trust import TIERS, Tier
from scellis.packs.builtins import core
from scellis.packs.manifest import Manifest
from scellis.registry.ledger.cataloguing import trust_of
from scellis.registry.ledger.copies import Copies
from scellis.registry.ledger.index import EACH, Index
from scellis.registry.ledger.objects import Objects, damaged, intact
from scellis.registry.protocol.events import PackPublished, decode_event
from scellis.registry.protocol.yanks import reason_for
from scellis.resolver.source import Release


class Entry(NamedTuple):
    """A published entity, unparsed."""

    pin: str
    position: int
    digest: str
    needs: str
    files: str
    document: bytes


class Holds(Protocol):
    """What keeps Packs from new locks. It is outside the log, and changes without it."""

    def holds(self, view: "View") -> Mapping[str, str]:
        """The reason for each Pack that is held, by its pin."""

    def none_at(self, size: int) -> bool:
        """Whether none is known to be held at this size of the log. It never waits."""


class View:
    def __init__(
        self, index: Index, objects: Objects, size: int, holds: Holds | None = None
    ) -> None:
        self.index, self._objects, self.size, self._holds = index, objects, size, holds
        self.copies = Copies(index.rows, size)

    @property
    def stamp(self) -> tuple[int, frozenset[str]]:
        """For the key of a cache. While it stays the same, so does what an id resolves to."""
        return self.size, frozenset(self._holds.holds(self) if self._holds else ())

    def earlier(self, size: int) -> "View":
        return View(self.index, self._objects, min(size, self.size), self._holds)

    def without_holds(self) -> "View | None":
        """None if nothing is held."""
        return View(self.index, self._objects, self.size) if self.stamp[1] else None

    def owner_events(self, owners: Collection[str]) -> dict[int, bytes]:
        """The leaves that claim these folded owners or change their keys, by position."""
        query = f"SELECT position, leaf FROM owners JOIN events USING (position) WHERE owner {EACH}"
        query += " AND position < ? ORDER BY position"
        return dict(self.index.rows(query, owners, self.size))

    def pack_digest(self, pin: str) -> str | None:
        query = "SELECT digest FROM packs WHERE pin = ? AND position < ?"
        return next((digest for (digest,) in self.index.rows(query, pin, self.size)), None)

    def manifest(self, pin: str) -> Manifest | None:
        digest = self.pack_digest(pin)
        return msgspec.json.decode(self.read(digest), type=Manifest) if digest else None

    def entity_digests(self, pins: Collection[str]) -> dict[str, str]:
        query = f"SELECT pin, digest FROM entities WHERE pin {EACH} AND position < ?"
        return dict(self.index.rows(query, pins, self.size))

    def pins(self, refs: Collection[str], before: int | None = None) -> list[str]:
        """Each id becomes its newest live pin: if it can, one not held, and as old as `before`."""
        pins, ids = [ref for ref in refs if "@" in ref], [ref for ref in refs if "@" not in ref]
        query = (
            "SELECT id, entities.pin, time FROM entities JOIN packs USING (position)"
            f" WHERE id {EACH} AND position < ? ORDER BY id, version"
        )
        versions = self.index.rows(query, ids, self.size)
        yanked = self.yanked([pin for _, pin, _ in versions])
        live = [row for row in versions if row[1] not in yanked]
        ranked = live + [row for row in live if before is not None and row[2] <= before]
        if live and (held := self.held(row[1] for row in live)):
            ranked += [row for row in ranked if row[1] not in held]
        return [*pins, *{name: pin for name, pin, _ in ranked}.values()]

    def held(self, pins: Iterable[str]) -> dict[str, str]:
        """The reason for each of these entities that a held Pack has, and no other live one."""
        if not (reasons := self._holds and self._holds.holds(self)):
            return {}
        holders = self.holders(list(pins))
        yanks = {pack: why for pack, _, why in self.yanks({pack for _, pack in holders})}
        free = {pin for pin, pack in holders if pack not in reasons and yanks.get(pack) is None}
        return {pin: reasons[pack] for pin, pack in holders if pack in reasons and pin not in free}

    def first_pack(self, owners: Collection[str], start: int) -> tuple[int, str, str] | None:
        """The position, pin and digest of these folded owners' first Pack from `start` on."""
        query = f"SELECT position, pin, digest FROM packs WHERE +owner {EACH}"
        query += " AND position >= ? AND position < ? ORDER BY position LIMIT 1"
        return next(iter(self.index.rows(query, owners, start, self.size)), None)

    def highest(self, ids: Collection[str]) -> list[str]:
        """The last pin of each id, yanked or not."""
        query = f"SELECT pin, max(version) FROM entities WHERE id {EACH} AND position < ?"
        return [pin for pin, _ in self.index.rows(f"{query} GROUP BY id", ids, self.size)]

    def yanks(self, targets: Collection[str]) -> list[tuple[str, int, str | None]]:
        """The target, position and outcome of each yank event, oldest first."""
        query = f"SELECT target, position, reason FROM yanks WHERE target {EACH} AND position < ?"
        return self.index.rows(f"{query} ORDER BY position", targets, self.size)

    def holders(self, pins: Collection[str]) -> list[tuple[str, str]]:
        """Each entity's pin with that of each Pack that holds it, oldest first."""
        query = (
            "SELECT holdings.pin, packs.pin FROM holdings JOIN packs USING (position)"
            f" WHERE holdings.pin {EACH} AND position < ? ORDER BY position"
        )
        return self.index.rows(query, pins, self.size)

    def yanked(self, pins: Collection[str]) -> dict[str, str]:
        """The reason for each of these entities that is yanked."""
        packs = defaultdict(list)
        for pin, pack in self.holders(pins):
            packs[pin].append(pack)
        targets = {*pins, *(pack for each in packs.values() for pack in each)}
        reasons = {target: reason for target, _, reason in self.yanks(targets)}
        return {pin: why for pin in pins if (why := reason_for(pin, packs[pin], reasons))}

    def pack_positions(self, pins: Collection[str]) -> set[int]:
        query = f"SELECT position FROM packs WHERE pin {EACH} AND position < ?"
        return {position for (position,) in self.index.rows(query, pins, self.size)}

    def trust(self, pins: Collection[str]) -> dict[str, tuple[Tier, Tier]]:
        """Each entity's tier, and the lowest one in its closure."""
        ranks = trust_of(self.index.rows, pins, self.size)
        return {pin: (TIERS[tier], TIERS[floor]) for pin, (tier, floor) in ranks.items()}

    def pack_pins(self, positions: Collection[int]) -> dict[int, str]:
        return dict(
            self.index.rows(f"SELECT position, pin FROM packs WHERE position {EACH}", positions)
        )

    def leaves(
        self, start: int, stop: int, owners: Collection[str]
    ) -> list[tuple[bytes, bytes | None]]:
        """Each leaf, with its manifest if it publishes a Pack of these owners."""
        query = (
            "SELECT leaf, manifest FROM events LEFT JOIN packs ON packs.position = events.position"
            f" AND owner {EACH} WHERE events.position BETWEEN ? AND ? ORDER BY events.position"
        )
        return self.index.rows(query, owners, start, min(stop, self.size) - 1)

    def entries(self, pins: Collection[str]) -> list[Entry]:
        query = f"SELECT {', '.join(Entry._fields)} FROM entities WHERE pin {EACH} AND position < ?"
        return list(map(Entry._make, self.index.rows(query, pins, self.size)))

    def closure(self, pins: Iterable[str]) -> list[Entry]:
        """The entities that are in the log, of these and all that they need."""
        found: list[Entry] = []
        seen, layer = set(), set(pins)
        while layer:
            seen |= layer
            found += (entries := self.entries(layer))
            limits.check_closure(len(found))
            layer = {pin for entry in entries for pin in entry.needs.split()} - seen
        return found

    def releases(self, pins: Collection[str]) -> dict[str, Release]:
        """The closure of these pins, core's part included."""
        entries = self.closure(pins)
        needs = {*pins, *(pin for entry in entries for pin in entry.needs.split())}
        builtin = core().closures({}, needs).releases
        return {**self.copies.releases(needs), **builtin, **self._parse(entries)}

    def release(self, pin: str) -> Release | None:
        found = core().releases.get(pin) or self._parse(self.entries([pin])).get(pin)
        return found or self.copies.release(pin)

    def resolve(self, text: str) -> str:
        """The pin that a reference from a request means."""
        ref = str(parse_ref(text))
        for pin in [core().newest[ref]] if ref in core().newest else self.pins([ref]):
            if pin in core().releases or self.entity_digests([pin]):
                return pin
        if copied := self.copies.pins([ref]):
            return copied[0]
        message = f"{ref} is neither in this registry nor in its core"
        hint = "check its spelling; if all its versions are yanked, name one"
        raise ScellisError.of("unresolved", message, hint)

    def grants(self, pins: Collection[str]) -> list[tuple[str, int, Tier]]:
        """The pin, position and tier of each grant, oldest first."""
        query = f"SELECT pin, position, tier FROM grants WHERE pin {EACH} AND position < ?"
        return self.index.rows(f"{query} ORDER BY position", pins, self.size)

    def packs(self, positions: Collection[int]) -> list[tuple[bytes, str]]:
        """The manifest of each Pack, and its folded owner."""
        query = f"SELECT manifest, owner FROM packs WHERE position {EACH}"
        return self.index.rows(query, positions)

    def events(self, positions: Collection[int]) -> dict[int, bytes]:
        query = f"SELECT position, leaf FROM events WHERE position {EACH} ORDER BY position"
        return dict(self.index.rows(query, positions))

    def unproven_packs(self, most: int) -> list[tuple[int, str]]:
        """The position and pin of the oldest Packs whose proofs may not be over."""
        query = (
            "SELECT DISTINCT position FROM unproven WHERE position < ? ORDER BY position LIMIT ?"
        )
        positions = [position for (position,) in self.index.rows(query, self.size, most)]
        return sorted(self.pack_pins(positions).items())

    def is_unproven(self, pack: str) -> bool:
        query = "SELECT 1 FROM packs JOIN unproven USING (position) WHERE packs.pin = ? LIMIT 1"
        return bool(self.index.rows(query, pack))

    def mark_unproven(self, pack: str, pins: Collection[str]) -> None:
        for position in self.pack_positions([pack]):
            self.index.mark_unproven(position, pins)

    def provable(self, pins: Collection[str]) -> list[str]:
        query = f"SELECT pin FROM entities WHERE pin {EACH} AND +provable AND position < ?"
        return [pin for (pin,) in self.index.rows(query, pins, self.size)]

    @property
    def read(self) -> Blobs:
        """A blob that isn't there reads as a damaged one, since the log has named it."""
        return Blobs(
            lambda digest: self.find(digest) or in_memory(b"", digest, damaged(digest)),
            core().blobs,
        )

    def find(self, digest: str) -> Blob | None:
        if (data := self.bundled([digest]).get(digest)) is not None:
            return in_memory(data, digest, damaged(digest))
        return self._objects.open(digest)

    def bundled(self, digests: Collection[str]) -> dict[str, bytes]:
        """The small blobs among these, unchecked: they are for a client, which checks them."""
        return dict(self.index.rows(f"SELECT digest, data FROM blobs WHERE digest {EACH}", digests))

    def absent(self, digests: Collection[str]) -> set[str]:
        """The digests that no bundle holds."""
        rows = self.index.rows(f"SELECT digest FROM blobs WHERE digest {EACH}", digests)
        return set(digests).difference(digest for (digest,) in rows)

    def large(self, digest: str) -> Blob | None:
        blob = self._objects.open(digest)
        return blob if blob and blob.size >= LARGE_BLOB else None

    def lacking(self, digests: Collection[str]) -> list[str]:
        """The digests that are stored in neither way, found without reading any content."""
        return sorted(digest for digest in self.absent(digests) if not self.large(digest))

    def _parse(self, entries: list[Entry]) -> dict[str, Release]:
        leaves = self.events({entry.position for entry in entries})
        events = {at: cast(PackPublished, decode_event(leaf)) for at, leaf in leaves.items()}
        tiers: defaultdict[str, list[Tier]] = defaultdict(lambda: ["community"])
        for pin, _, tier in self.grants([entry.pin for entry in entries]):
            tiers[pin].append(tier)
        releases, yanked = {}, self.yanked([entry.pin for entry in entries])
        for pin, position, digest, _, _, document in entries:
            entity, event = open_entity(intact(document, digest), digest), events[position]
            held = tuple(tiers[pin])
            releases[pin] = Release(
                entity, "registry", event.pack, held, event.signed_by, event.time, yanked.get(pin)
            )
        return releases
