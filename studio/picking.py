"""One search over the workspace, core and the registry."""

from collections.abc import Iterator
from typing import Literal
from urllib.parse import urlencode

from msgspec import Struct

from scellis.entities.errors import ScellisError
from scellis.entities.names import stem_of
from scellis.entities.trust import Tier
from scellis.packs.builtins import core
from scellis.project.session import Session
from scellis.registry.protocol.listings import SEARCH_PATH, Hit, Page
from scellis.registry.protocol.routes import DEFAULT
from scellis.studio.records import Records

_FROM_EACH = 50


class Choice(Struct, frozen=True):
    id: str
    version: int | None
    summary: str
    taxonomy: str
    source: Literal["workspace", "core", "registry"]
    trust: Tier | None = None


class Choices(Struct, frozen=True):
    results: list[Choice]
    notes: list[str]


def search(session: Session, text: str, taxonomy: str) -> Choices:
    """`taxonomy` may be its first parts. The workspace's entity hides a published one."""
    taxonomy = taxonomy.rstrip(".")
    found = [
        choice
        for choices in (_own(session), _core())
        for choice in _matching(choices, text.casefold(), taxonomy)
    ]
    notes = []
    try:
        at_hand = {each.id for each in found} | core().newest.keys()
        found += [
            Choice(hit.id, hit.version, hit.summary, hit.taxonomy, "registry", hit.trust)
            for hit in published(session, text, taxonomy)
            if hit.id not in at_hand
        ]
    except ScellisError as error:
        notes.append(f"the registry was not searched: {error.problems[0].message}")
    return Choices(found, notes)


def published(session: Session, text: str, taxonomy: str = "") -> list[Hit]:
    """One attempt, with no retry: someone is typing."""
    link = session.registries.link(DEFAULT, "searching")
    query = {"q": text, "limit": _FROM_EACH} | ({"taxonomy": taxonomy} if taxonomy else {})
    return link.send(Page, f"{SEARCH_PATH}?{urlencode(query)}").results


def _own(session: Session) -> Iterator[Choice]:
    for each in Records(session.snapshot).listed():
        yield Choice(each.id, each.version, each.summary, each.taxonomy, "workspace")


def _core() -> Iterator[Choice]:
    for name, pin in sorted(core().newest.items()):
        record = core().releases[pin].entity.record
        yield Choice(name, record.version, record.summary, record.taxonomy, "core", "official")


def _matching(choices: Iterator[Choice], text: str, taxonomy: str) -> list[Choice]:
    found = [
        each
        for each in choices
        if not taxonomy or f"{each.taxonomy}.".startswith(f"{taxonomy}.")
        if all(word in f"{each.id} {each.summary}".casefold() for word in text.split())
    ]
    found.sort(key=lambda each: (stem_of(each.id) != text, text not in each.id))
    return found[:_FROM_EACH]
