"""Where the Studio's page and its stored key live in a browser.

Whoever held the port before could leave a service worker or a cached page at any origin that it
knew, and those would get the token. So each start has a new origin. What must outlast a start is
kept, wrapped, by a page at a fixed origin of the same site, which is trusted for nothing.
"""

import secrets

from scellis.registry.pages.rendering import PAGE_HEADERS
from scellis.registry.server.guard import Guard

_SITE = "scellis.localhost"  # Browsers take any name under `localhost` for loopback.
_POLICY = "Content-Security-Policy"

FRAMING = {_POLICY: f"{PAGE_HEADERS[_POLICY]}; frame-src http://{_SITE}:*"}
FRAMED = {
    _POLICY: PAGE_HEADERS[_POLICY].replace(
        "frame-ancestors 'none'", f"frame-ancestors http://*.{_SITE}:*"
    )
}


def new_origin(port: int) -> str:
    return f"http://{secrets.token_hex(8)}.{_SITE}:{port}"


class StudioGuard(Guard):
    """A tab with unsaved work goes on at the origin of an earlier start."""

    def _answers_to(self, host: str) -> bool:
        return f".{host}".partition(":")[0].endswith(f".{_SITE}") or super()._answers_to(host)
