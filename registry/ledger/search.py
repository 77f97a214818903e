"""Search and dependants, a page at a time.

A cursor is `<size>.<rank>.<key>`: the size of the log at the first page, and where the last page
ended. Order depends on the log alone, never on word statistics, so every replica continues a
listing alike, whatever was published since.
"""

import re
from collections.abc import Callable, Collection, Iterator
from itertools import islice
from typing import NamedTuple

from scellis.entities.entity import open_entity
from scellis.entities.errors import ScellisError
from scellis.entities.names import parse_ref, split_pin
from scellis.entities.trust import RANK
from scellis.packs.builtins import core
from scellis.packs.gates_metadata import SUMMARY_CHARACTERS
from scellis.registry.ledger.cataloguing import EACH, TIER_BITS
from scellis.registry.ledger.view import View
from scellis.registry.ledger.words import expressions
from scellis.registry.protocol.listings import Hit, Page, Paging, Search

CANDIDATES = 5_000  # looked at for one page, which may therefore be short

_FILTERS = ("taxonomy", "tier", "effect", "license", "dtype", "overridable")
_CURSOR = re.compile(r"([0-9]{1,12})\.([0-2])\.([0-9a-f]{1,16})")
_TOP = 2**63 - 1


class _Place(NamedTuple):
    rank: int = 0
    key: int = _TOP  # Keys descend within a rank.


_Candidates = Iterator[tuple[_Place, str | None]]  # None for one that isn't shown


def search(now: View, query: Search) -> Page:
    """The newest live version of each entity that has all the words and passes the filters."""
    filters = {name: str(v) for name in _FILTERS if (v := getattr(query, name)) is not None}
    ranks = expressions(query.q, filters)

    def candidates(view: View, after: _Place) -> _Candidates:
        for rank, expression in islice(enumerate(ranks), after.rank, None):
            below = after.key if rank == after.rank else _TOP
            for key, pin in _matches(view, expression, below, query.limit + 1):
                yield _Place(rank, key), pin

    return _page(now, query, candidates)


def dependants(now: View, ref: str, paging: Paging) -> Page:
    """Each version that directly uses this pin, or any version of this id."""
    used = parse_ref(ref)
    query = (
        "SELECT DISTINCT uses.number, uses.pin FROM uses JOIN cards USING (number)"
        f" WHERE {'used' if used.version else 'used_id'} = ? AND uses.number < ? AND position < ?"
        " ORDER BY uses.number DESC LIMIT ?"
    )

    def candidates(view: View, after: _Place) -> _Candidates:
        rows = view.index.rows(query, str(used), after.key, view.size, paging.limit + 1)
        return ((_Place(0, number), pin) for number, pin in rows)

    if used.version or not now.highest([used.id]):
        now.resolve(ref)  # It must exist, though all its versions may be yanked.
    return _page(now, paging, candidates)


def _page(now: View, paging: Paging, candidates: Callable[[View, _Place], _Candidates]) -> Page:
    view, last = _resume(now, paging.cursor)
    pins: list[str] = []
    for seen, (place, pin) in enumerate(candidates(view, last)):
        if seen == CANDIDATES or (pin and len(pins) == paging.limit):
            return Page(hits(view, pins), f"{view.size}.{last.rank}.{last.key:x}")
        pins += [pin] if pin else []
        last = place
    return Page(hits(view, pins), None)


def _resume(now: View, cursor: str | None) -> tuple[View, _Place]:
    if cursor is None:
        return now, _Place()
    parts = _CURSOR.fullmatch(cursor)
    if not parts or int(parts[1]) > now.size or int(parts[3], 16) > _TOP:
        message = f"{cursor!r} is not a cursor of this registry"
        raise ScellisError.of("input", message, "pass the `next` of the page before, or none")
    return now.earlier(int(parts[1])), _Place(int(parts[2]), int(parts[3], 16))


def _matches(
    view: View, expression: str, below: int, some: int
) -> Iterator[tuple[int, str | None]]:
    query = (
        "SELECT texts_fts.rowid, pin FROM texts_fts CROSS JOIN cards"
        f" ON number = texts_fts.rowid >> {TIER_BITS} WHERE texts_fts MATCH ?"
        " AND texts_fts.rowid < ? AND position < ? ORDER BY texts_fts.rowid DESC LIMIT ?"
    )
    while True:
        rows = view.index.rows(query, expression, below, view.size, some)
        trust = view.trust(_newest(view, {pin for _, pin in rows}))
        for below, pin in rows:
            shown = pin in trust and RANK[trust[pin][0]] == below % (1 << TIER_BITS)
            yield below, pin if shown else None
        if len(rows) < some:
            return
        some *= 2


def _newest(view: View, pins: set[str]) -> set[str]:
    ids = {split_pin(pin)[0] for pin in pins}
    return pins.intersection([*view.pins(ids), *map(core().newest.get, ids)])


def hits(view: View, pins: Collection[str]) -> list[Hit]:
    query = (
        "SELECT cards.pin, license, packs.pin, entities.digest, document FROM cards LEFT JOIN packs"
        " ON packs.position = cards.position LEFT JOIN entities ON entities.pin = cards.pin"
        f" WHERE cards.pin {EACH}"
    )
    trust, yanked, held, found = view.trust(pins), view.yanked(pins), view.held(pins), {}
    for pin, licence, pack, digest, document in view.index.rows(query, pins):
        builtin = core().releases.get(pin)
        entity = builtin.entity if builtin else open_entity(document, digest)
        found[pin] = Hit(
            *split_pin(pin),
            digest=entity.digest,
            summary=entity.record.summary[:SUMMARY_CHARACTERS],
            taxonomy=entity.record.taxonomy,
            pack=builtin.pack if builtin else pack,
            license=licence,
            trust=trust[pin][0],
            min_trust=trust[pin][1],
            effects=tuple(sorted(entity.effects)),
            yanked=yanked.get(pin),
            held=held.get(pin),
        )
    return [found[pin] for pin in pins]
