"""The index's tables for browsing: what to find an entity by, who uses it, and its minimum trust.

They are worked out when an event is indexed, so that no request walks the graph. An entity's
number follows from its place in the log, and so is the same on every replica.
"""

from collections.abc import Callable, Collection, Mapping
from typing import Any

from sqlite_utils import Database

from scellis.entities.entity import Entity
from scellis.entities.names import split_pin
from scellis.entities.trust import RANK, Tier
from scellis.packs.builtins import CORE_LICENCE, core
from scellis.registry.ledger import words
from scellis.resolver.source import Release

EACH = "IN (SELECT value FROM json_each(?))"
BUILT_IN = -1  # core's position: before every event
TIER_BITS = 2  # A text's rowid is its entity's number, then the rank of a tier that it has held.

_PACK_BITS = 24
_CORE_TOP = 1 << 58  # above all others, so core comes first

Table = tuple[str | tuple[str, ...], dict[str, type]]
TABLES: dict[str, Table] = {
    "cards": ("number", {"number": int, "pin": str, "position": int, "license": str}),
    "texts": ("rowid", {"rowid": int, "tokens": str}),
    "uses": (("pin", "used"), {"pin": str, "used": str, "used_id": str, "number": int}),
    # As ranks. `floor` is the lowest in the closure. A row is added when either changes.
    "trust": (("pin", "position"), {"pin": str, "position": int, "tier": int, "floor": int}),
}

Rows = Callable[..., list[Any]]


def trust_of(rows: Rows, pins: Collection[str], size: int) -> dict[str, tuple[int, int]]:
    """The rank of each entity's tier, and of its minimum trust, in the log of that size."""
    query = f"SELECT pin, tier, floor, max(position) FROM trust WHERE pin {EACH} AND position < ?"
    return {pin: (tier, low) for pin, tier, low, _ in rows(f"{query} GROUP BY pin", pins, size)}


class Catalogue:
    """Writes inside its caller's transaction."""

    def __init__(self, db: Database, rows: Rows) -> None:
        self._db, self._rows = db, rows

    def create(self) -> None:
        """Complete the new, empty `TABLES`, and put core in."""
        self._db.table("cards").create_index(["pin"], unique=True)
        self._db.table("uses").create_index(["used", "number"])
        self._db.table("uses").create_index(["used_id", "number"])
        self._db.table("texts").enable_fts(["tokens"], tokenize=words.TOKENIZER)
        entities = (release.entity for release in core().releases.values())
        numbered = {_CORE_TOP - place: entity for place, entity in enumerate(entities)}
        with self._db.atomic():
            self._list(BUILT_IN, numbered, CORE_LICENCE, "official")

    def publish(self, position: int, entities: list[Entity], licence: str) -> None:
        """`entities` are those that no earlier Pack held."""
        last = (position + 1 << _PACK_BITS) - 1
        numbered = {last - place: entity for place, entity in enumerate(entities)}
        self._list(position, numbered, licence, "community")

    def copy(self, position: int, releases: list[Release]) -> None:
        """Another registry's entities count for minimum trust, and are not listed."""
        self._add_uses([(None, release.entity) for release in releases])
        self._settle(position, {release.entity.pin: release.tiers[-1] for release in releases})

    def grant(self, position: int, pins: Collection[str], tier: Tier) -> None:
        query = (
            "SELECT pin, number, tokens FROM cards JOIN texts ON texts.rowid = number"
            f" << {TIER_BITS} | {RANK['community']} WHERE pin {EACH} AND NOT EXISTS"
            f" (SELECT 1 FROM texts AS held WHERE held.rowid = number << {TIER_BITS} | ?)"
        )
        first_time = self._rows(query, pins, RANK[tier])
        self._add_texts({number: text.rpartition(" ")[0] for _, number, text in first_time}, tier)
        self._settle(position, dict.fromkeys(trust_of(self._rows, pins, position), tier))

    def _list(self, position: int, numbered: dict[int, Entity], licence: str, tier: Tier) -> None:
        cards = [(number, entity.pin, position, licence) for number, entity in numbered.items()]
        self._db.conn.executemany("INSERT INTO cards VALUES (?, ?, ?, ?)", cards)
        texts = {
            n: words.tokens(each.record, each.effects, licence) for n, each in numbered.items()
        }
        self._add_texts(texts, tier)
        self._add_uses(numbered.items())
        self._settle(position, {entity.pin: tier for entity in numbered.values()})

    def _add_texts(self, texts: Mapping[int, str], tier: Tier) -> None:
        last = words.facet("tier", tier)
        rows = sorted((n << TIER_BITS | RANK[tier], f"{text} {last}") for n, text in texts.items())
        for table in ("texts", "texts_fts"):  # A trigger would make FTS5 flush after each row.
            self._db.conn.executemany(f"INSERT INTO {table} (rowid, tokens) VALUES (?, ?)", rows)

    def _add_uses(self, numbered: Collection[tuple[int | None, Entity]]) -> None:
        rows = [
            (entity.pin, use.pin, split_pin(use.pin)[0], number)
            for number, entity in numbered
            for use in entity.uses.values()
        ]
        self._db.conn.executemany("INSERT OR IGNORE INTO uses VALUES (?, ?, ?, ?)", rows)

    def _settle(self, position: int, tiers: Mapping[str, Tier]) -> None:
        """Set these tiers, and pass each change of minimum trust on to the dependants."""
        before = trust_of(self._rows, tiers, position)
        rows = [
            (pin, position, RANK[tier], before[pin][1] if pin in before else RANK[tier])
            for pin, tier in tiers.items()
        ]
        write = "INSERT OR REPLACE INTO trust VALUES (?, ?, ?, ?)"
        self._db.conn.executemany(write, rows)
        doubtful = set(tiers)
        while changed := self._changed_floors(position, doubtful):
            self._db.conn.executemany(write, changed)
            users = self._rows(f"SELECT pin FROM uses WHERE used {EACH}", [c[0] for c in changed])
            doubtful = {pin for (pin,) in users}

    def _changed_floors(self, position: int, pins: set[str]) -> list[tuple[str, int, int, int]]:
        edges = self._rows(f"SELECT pin, used FROM uses WHERE pin {EACH}", pins)
        trust = trust_of(self._rows, pins.union(used for _, used in edges), position + 1)
        floors = {pin: trust[pin][0] for pin in pins}
        for pin, used in edges:
            if used in trust:
                floors[pin] = min(floors[pin], trust[used][1])
        return [(p, position, trust[p][0], low) for p, low in floors.items() if low != trust[p][1]]
