"""Which key each registry of a workspace stands for, and which of them copy the default one."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from scellis.packs.store import Store
from scellis.registry.client.known import KnownRegistries
from scellis.registry.protocol.routes import Route, Router

if TYPE_CHECKING:
    from scellis.registry.client.updater import Fetched


class Identities:
    def __init__(
        self, router: Router, known: KnownRegistries, store: Store, *, offline: bool
    ) -> None:
        self._router, self._known, self._store, self._offline = router, known, store, offline
        self._keys: dict[Route, str | None] = {}
        self._seen: dict[Route, tuple[str, dict[str, str]]] = {}  # its key, and its upstreams'

    def of(self, route: Route) -> str | None:
        """The key under which this registry's facts are stored."""
        if route not in self._keys:
            key = self._pinned(route)
            if key is None and route == self._router.default:
                key = next((key for _, key in self.copiers()), None) or self._only_stored()
            self._keys[route] = key
        return self._keys[route]

    def copiers(self) -> Iterator[tuple[Route, str]]:
        """The registries that hold copies from the default one, each with the default one's key.

        Until that is pinned, a registry of the workspace is believed about the key at its URL.
        """
        pinned = self._pinned(self._router.default)
        for route in self._router.others:
            key, seen = self._seen.get(route) or (self._pinned(route), {})
            upstreams = seen | (self._known.upstreams(route.url, key) if key else {})
            copied = pinned or upstreams.get(self._router.default.url)
            if copied and copied in upstreams.values():
                yield route, copied

    def note(self, route: Route, fetched: "Fetched") -> None:
        if fetched.copies:
            _, upstreams = self._seen.setdefault(route, (fetched.key, {}))
            upstreams |= {copy.url: copy.key for copy in fetched.copies.values()}

    def remember(self) -> None:
        for route, (key, upstreams) in self._seen.items():
            self._known.remember_upstreams(route.url, key, upstreams)

    def _pinned(self, route: Route) -> str | None:
        return route.key or self._known.key(route.url)

    def _only_stored(self) -> str | None:
        """Offline we can't ask who is at a new URL. If all that is stored came from one registry,
        no other is meant."""
        keys = self._store.registries() if self._offline else []
        return keys[0] if len(keys) == 1 else None
