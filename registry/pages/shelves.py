"""Lists of Packs: the registry's latest, an owner's, and the versions of one."""

from collections.abc import Collection
from typing import NamedTuple

import msgspec
from msgspec import Raw, Struct

from scellis.packs.gates_metadata import SUMMARY_CHARACTERS
from scellis.registry.ledger.index import EACH
from scellis.registry.ledger.view import View

_NAME = "substr(pin, 1, instr(pin, '@') - 1)"
_VERSION = "CAST(substr(pin, instr(pin, '@') + 1) AS INTEGER)"
_BEGINS = "pin >= ?1 AND pin < ?1 || '~' AND +position < ?2"  # No name has a later character.


class Shelved(NamedTuple):
    """One version of a Pack, as a list shows it."""

    pin: str
    summary: str
    license: str
    entities: int
    time: int | None  # Core has none.
    yanked: str | None


class Totals(NamedTuple):
    entities: int
    releases: int
    owners: int
    events: int


class _Manifest(Struct):
    summary: str
    license: str
    entities: dict[str, Raw]


def totals(view: View) -> Totals:
    """Counted without a condition, which SQLite does by pages and not by rows."""
    query = (
        "SELECT (SELECT count(*) FROM cards), (SELECT count(*) FROM packs),"
        " (SELECT count(DISTINCT owner) FROM owners), ?"
    )
    return Totals._make(view.index.rows(query, view.size)[0])


def latest(view: View, most: int) -> list[Shelved]:
    query = "SELECT pin FROM packs WHERE position < ? ORDER BY position DESC LIMIT ?"
    return shelved(view, [pin for (pin,) in view.index.rows(query, view.size, most)])


def packs_of(view: View, owner: str) -> list[str]:
    """The highest version of each Pack, the latest first. `owner` is spelled as it was claimed."""
    query = f"SELECT pin, max({_VERSION}) FROM packs WHERE {_BEGINS} GROUP BY {_NAME}"
    rows = view.index.rows(f"{query} ORDER BY position DESC", f"{owner}/", view.size)
    return [pin for pin, _ in rows]


def versions_of(view: View, name: str) -> dict[str, int]:
    """The time of each version of a Pack by its pin, the highest first."""
    query = f"SELECT pin, time FROM packs WHERE {_BEGINS} ORDER BY {_VERSION} DESC"
    return dict(view.index.rows(query, f"{name}@", view.size))


def yank_reasons(view: View, packs: Collection[str]) -> dict[str, str | None]:
    return {target: reason for target, _, reason in view.yanks(packs)}


def shelved(view: View, pins: Collection[str]) -> list[Shelved]:
    query = f"SELECT pin, time, manifest FROM packs WHERE pin {EACH}"
    reasons, found = yank_reasons(view, pins), {}
    for pin, time, document in view.index.rows(query, pins):
        said = msgspec.json.decode(document, type=_Manifest)
        summary, size = said.summary[:SUMMARY_CHARACTERS], len(said.entities)
        found[pin] = Shelved(pin, summary, said.license, size, time, reasons.get(pin))
    return [found[pin] for pin in pins]
