"""Questions about one entity and what lies around it. Each has a bound, whatever the graph."""

from collections.abc import Collection
from typing import NamedTuple

import msgspec

from scellis.entities.names import MAX_VERSION, split_pin
from scellis.entities.trust import Effect
from scellis.packs.builtins import core
from scellis.registry.ledger.index import EACH
from scellis.registry.ledger.view import View


class Version(NamedTuple):
    pin: str
    version: int
    pack: str | None  # None for a copy
    published: int | None  # None for core


def callees(view: View, pin: str, most: int) -> list[str]:
    """The first of the pins that it uses, in order. They never change, so any view will do."""
    query = "SELECT used FROM uses WHERE pin = ? ORDER BY used LIMIT ?"
    return [used for (used,) in view.index.rows(query, pin, most)]


def count_below(view: View, pin: str, most: int) -> int:
    """How many entities it reaches through calls, counted up to `most`."""
    seen, layer = {pin}, [pin]
    query = f"SELECT DISTINCT used FROM uses WHERE pin {EACH} LIMIT ?"
    while layer and len(seen) <= most:
        layer = [used for (used,) in view.index.rows(query, layer, 2 * most) if used not in seen]
        seen.update(layer)
    return min(len(seen) - 1, most)


def count_dependants(view: View, entity_id: str, most: int) -> int:
    query = (
        "SELECT count(*) FROM (SELECT DISTINCT number FROM uses JOIN cards USING (number)"
        " WHERE used_id = ? AND position < ? LIMIT ?)"
    )
    return int(view.index.rows(query, entity_id, view.size, most)[0][0])


def effects_of(view: View, pins: Collection[str]) -> dict[str, Collection[Effect]]:
    """What each declares, which covers its closure."""
    builtin = core().releases
    found: dict[str, Collection[Effect]] = {
        p: builtin[p].entity.effects for p in pins if p in builtin
    }
    for table in ("entities", "copies"):
        query = f"SELECT pin, json_extract(CAST(document AS TEXT), '$.record.effects') FROM {table}"
        for pin, listed in view.index.rows(f"{query} WHERE pin {EACH}", pins):
            found[pin] = msgspec.json.decode(listed or "[]")
    return found


def version_before(view: View, entity_id: str, version: int) -> int | None:
    return next((each.version for each in versions(view, entity_id, 1, version - 1)), None)


def versions(view: View, entity_id: str, most: int, last: int = MAX_VERSION) -> list[Version]:
    """The highest versions up to `last`, yanked ones too."""
    if entity_id in core().newest:
        pins = (pin for pin in core().releases if pin.startswith(f"{entity_id}@"))
        held = [core().releases[pin] for pin in pins if split_pin(pin)[1] <= last][::-1][:most]
        return [Version(it.entity.pin, it.entity.record.version, it.pack, None) for it in held]
    among = "WHERE id = ?1 AND position < ?2 AND version <= ?3"
    query = (
        "SELECT entities.pin, version, packs.pin, time FROM entities JOIN packs USING (position)"
        f" {among} UNION ALL SELECT pin, version, NULL, published FROM copies {among}"
        " ORDER BY version DESC LIMIT ?4"
    )
    return list(map(Version._make, view.index.rows(query, entity_id, view.size, last, most)))
