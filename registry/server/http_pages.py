"""The catalog's pages for the whole registry, its owners and their Packs."""

from collections.abc import Sequence
from typing import Annotated, get_args

import msgspec
from msgspec import Meta, Struct
from starlette.responses import Response

from scellis.entities.errors import ScellisError
from scellis.entities.names import CORE
from scellis.entities.roles.table import TAXONOMIES
from scellis.entities.schema.signature import DType
from scellis.entities.trust import EFFECTS, TIERS
from scellis.registry.ledger.search import hits, search
from scellis.registry.ledger.words import NO_EFFECT
from scellis.registry.pages import shelves
from scellis.registry.pages.addresses import OWNER_PAGES, PACK_PAGES, SEARCH_PAGE, search_url
from scellis.registry.pages.assets import ASSETS_PATH
from scellis.registry.pages.dashboard import checks_of
from scellis.registry.pages.pack_page import core_pack, pack_page
from scellis.registry.pages.rendering import catalog
from scellis.registry.protocol.listings import Search
from scellis.registry.protocol.ownership import ownership_in, unclaimed
from scellis.registry.server.endpoints import HTML, Call, Endpoints

ROWS, LATEST = 30, 6

_FAMILIES = {taxonomy.rpartition(".")[0] for taxonomy in TAXONOMIES} - {"webir"}
_CHOICES = {
    "taxonomy": sorted({*TAXONOMIES, *_FAMILIES}),
    "tier": TIERS[::-1],
    "effect": (NO_EFFECT, *EFFECTS),
    "dtype": get_args(DType),
}

api = Endpoints()


class _Numbered(Struct):
    page: Annotated[int, Meta(ge=1)] = 1

    def of(self, pins: Sequence[str]) -> tuple[Sequence[str], str | None]:
        """This page's share of a list, and the address of the next page."""
        start, stop = ROWS * (self.page - 1), ROWS * self.page
        if start and start >= len(pins):
            raise ScellisError.of("unresolved", "the list ends before this page")
        return pins[start:stop], f"?page={self.page + 1}" if stop < len(pins) else None


@api.get(ASSETS_PATH, "open", HTML)
async def asset(call: Call) -> Response:
    return catalog().assets.response(call.path["stamp"], call.path["name"])


@api.page("/")
def home(call: Call) -> Response:
    view = call.services.log.view()
    return catalog().page(
        "home.html",
        totals=shelves.totals(view),
        latest=shelves.latest(view, LATEST),
        core=core_pack(),
        url=call.services.settings.public_url or str(call.request.base_url).rstrip("/"),
        key=call.services.log.public_key,
    )


@api.page(SEARCH_PAGE, query=Search)
def find(call: Call) -> Response:
    found, asked = search(call.services.log.view(), call.query), msgspec.to_builtins(call.query)
    following = found.next and search_url(**asked | {"cursor": found.next})
    return catalog().page(
        "search.html", query=call.query, hits=found.results, next=following, choices=_CHOICES
    )


@api.page(PACK_PAGES + "/{owner}/{name}", query=_Numbered)
def pack(call: Call) -> Response:
    view = call.services.log.view()
    page = pack_page(view, "{owner}/{name}".format_map(call.path))
    pins, following = call.query.of(page.entities)
    return catalog().page(
        "pack.html",
        **page._asdict(),
        hits=hits(view, pins),
        next=following,
        page=call.query.page,
        checks=checks_of(call.services.relay, page.pack.pin),
    )


@api.page(OWNER_PAGES + "/{owner}", query=_Numbered)
def owner(call: Call) -> Response:
    view, name = call.services.log.view(), call.path["owner"]
    if name == CORE:
        values = {"name": name, "packs": [core_pack()], "count": 1}
        return catalog().page("owner.html", **values, next=None, ownership=None)
    if (ownership := ownership_in(view, name)) is None:
        raise unclaimed(name)
    shown, following = call.query.of(pins := shelves.packs_of(view, ownership.name))
    values = {"name": ownership.name, "packs": shelves.shelved(view, shown), "count": len(pins)}
    return catalog().page("owner.html", **values, next=following, ownership=ownership)
