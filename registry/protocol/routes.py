"""Which registry answers for which owner."""

import re
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import urlsplit

from scellis.entities.errors import ScellisError
from scellis.entities.names import fold_owner

DEFAULT = "default"
DEFAULT_PORT = 8750
DEFAULT_URL = f"http://127.0.0.1:{DEFAULT_PORT}"


class Route(NamedTuple):
    url: str
    key: str | None = None  # the registry's public key; without one it is pinned at first use
    mirror: bool = False  # It may be older than its origin.


class Router:
    """Sends each owner to exactly one registry: its own entry's, else the default."""

    def __init__(self, routes: Mapping[str, Route]) -> None:
        self._routes: dict[str, Route] = {}
        for name, given in routes.items():
            route = given._replace(url=normal_url(given.url))
            if self._routes.setdefault(fold_owner(name), route) != route:
                message = f"the owner {name} is routed to two registries"
                raise ScellisError.of("input", message, "`-` and `_` are the same in an owner")
        self.default = self._routes.get(DEFAULT, Route(DEFAULT_URL))
        self.others = list(dict.fromkeys(v for v in self._routes.values() if v != self.default))

    def route(self, owner: str) -> Route:
        return self._routes.get(fold_owner(owner), self.default)


def normal_url(url: str) -> str:
    """The one spelling under which a registry's address is remembered."""
    try:
        parts = urlsplit(url)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or not url.isprintable() or any(mark in url for mark in " ?#@"):
        hint = f"write it like {DEFAULT_URL}, without a user, a query or a fragment"
        shown = re.sub(r"(?<![^/])[^/]*@|[?#].*", "…", url)  # Either part may hold a secret.
        raise ScellisError.of("input", f"{shown!r} is not the URL of a registry", hint)
    return f"{parts.scheme}://{parts.netloc.lower()}{parts.path.rstrip('/')}"
