"""Where the pages are. An entity's is at its id, which begins with `user/` or `core/`."""

from urllib.parse import quote, urlencode

SEARCH_PAGE = "/search"
PACK_PAGES = "/packs"
OWNER_PAGES = "/owners"


def entity_url(ref: str) -> str:
    return f"/{quote(ref, '/@')}"


def pack_url(ref: str) -> str:
    return f"{PACK_PAGES}/{quote(ref, '/@')}"


def owner_url(owner: str) -> str:
    return f"{OWNER_PAGES}/{quote(owner, '')}"


def search_url(**query: object) -> str:
    given = {name: value for name, value in query.items() if value not in (None, "")}
    return f"{SEARCH_PAGE}?{urlencode(given)}" if given else SEARCH_PAGE
