"""`search` and `dependants`. Their answers are leads: a pin is verified when it is locked."""

from collections.abc import Mapping
from typing import TypeVar
from urllib.parse import quote, urlencode

import msgspec

from scellis.entities.errors import ScellisError
from scellis.entities.names import owner_of, parse_ref
from scellis.project.session import Session
from scellis.registry.protocol.listings import DEPENDANTS_PATH, SEARCH_PATH, Page, Paging, Search
from scellis.registry.protocol.routes import DEFAULT

T = TypeVar("T", bound=Paging)


def search(session: Session, registry: str | None, query: Mapping[str, object]) -> Page:
    """`query` has the fields of `Search`. `registry` is a name under `[registries]`."""
    return _ask(session, _named(session, registry) or DEFAULT, SEARCH_PATH, _checked(query, Search))


def dependants(
    session: Session, registry: str | None, ref: str, paging: Mapping[str, object]
) -> Page:
    """By default from the registry of the entity's owner."""
    used = parse_ref(ref)
    path = f"{DEPENDANTS_PATH}/{quote(str(used), safe='/@')}"
    owner = _named(session, registry) or owner_of(used.id)
    return _ask(session, owner, path, _checked(paging, Paging))


def _checked(fields: Mapping[str, object], kind: type[T]) -> dict[str, object]:
    try:
        given = msgspec.convert({k: v for k, v in fields.items() if v is not None}, kind)
        return msgspec.json.decode(msgspec.json.encode(given), type=dict[str, object])
    except ValueError as error:
        message = f"the query is not as expected: {error!s:.300}"
        raise ScellisError.of("input", message, "see --help") from None


def _ask(session: Session, registry: str, path: str, query: dict[str, object]) -> Page:
    return session.registries.link(registry, "searching").ask(Page, f"{path}?{urlencode(query)}")


def _named(session: Session, registry: str | None) -> str | None:
    if registry not in (None, DEFAULT, *session.snapshot.config.routes()):
        message = f"{registry!r:.100} is not a name under [registries]"
        raise ScellisError.of("input", message, "leave out --registry to ask the default one")
    return registry
