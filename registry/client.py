"""The registries of a workspace, with core and the store, as one verified source of entities.

This module and those that it imports stay light: HTTP and signatures load when a socket is needed.
"""

from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from scellis.entities.entity import Entity
from scellis.entities.errors import ScellisError
from scellis.entities.trust import Tier
from scellis.packs.builtins import core
from scellis.packs.store import CorruptStoreError, Store
from scellis.registry.gathering import Gathering, SyncReport
from scellis.registry.known import KnownRegistries
from scellis.registry.routes import Route, Router, normal_url
from scellis.resolver.source import Found

if TYPE_CHECKING:
    from scellis.packs.pack import Pack
    from scellis.registry.transport import Transport
    from scellis.registry.updater import Updater


class Published(Struct, frozen=True):
    pack: str
    digest: str
    registry: str  # its URL
    created: bool  # False if the registry had this very Pack
    tiers: dict[str, Tier]  # by pin, as the log proves them
    notes: dict[str, str]  # by pin: why an entity with proofs is not `verified`


class Registries:
    """`routes` maps "default" and single owners to registries. Offline, no socket is opened."""

    def __init__(self, routes: Mapping[str, Route], home: Path, *, offline: bool = False) -> None:
        self._router = Router(routes)
        self._store = Store(home)
        self._known = KnownRegistries(home)
        self._offline = offline
        self._pool: Transport | None = None

    def closures(self, locked: Mapping[str, Tier], new: Collection[str]) -> Found:
        gathering = self._gathering()
        gathering.want_locked(locked)
        gathering.want_new(new)
        gathering.fetch()
        return gathering.found

    def read(self, digest: str, name: str = "a file") -> bytes:
        builtin = core().blobs.get(digest)
        return self._store.read(digest, name) if builtin is None else builtin

    def install(
        self, locked: Mapping[str, Tier], new: Collection[str] = ()
    ) -> tuple[Found, SyncReport]:
        """As `closures`, with the files. What the store has is verified, and mended if need be."""
        try:
            return self._install(locked, new)
        except CorruptStoreError:
            if self._offline:
                raise
            self._store.discard()
            return self._install(locked, new)

    def fetch_missing(self, entities: Iterable[Entity]) -> SyncReport:
        """Fetch the files that are absent. A damaged one is left for `read` to refuse."""
        gathering = self._gathering()
        gathering.want_files(entities, read=False)
        gathering.fetch()
        return gathering.report

    def publish(self, pack: "Pack") -> Published:
        """Send a Pack to its owner's registry, wait for its tiers, and find it in the log."""
        route = self._router.route(pack.manifest.owner)
        if self._offline:
            raise ScellisError.of("offline", f"publishing needs {route.url}", "drop --offline")
        from scellis.registry.upload import upload

        updater = self._connect(route)
        created, tiers, notes = upload(pack, route.url, self._transport(), updater)
        return Published(pack.manifest.pin, pack.digest, route.url, created, tiers, notes)

    def forget(self, url: str) -> bool:
        """Drop the key and the log's head that are pinned for a URL; say whether there were any."""
        return self._known.forget(normal_url(url))

    def close(self) -> None:
        self._store.close()
        if self._pool:
            self._pool.close()

    def _install(
        self, locked: Mapping[str, Tier], new: Collection[str]
    ) -> tuple[Found, SyncReport]:
        gathering = self._gathering(mend=True)
        gathering.want_locked(locked)
        gathering.want_new(new)
        gathering.want_files([each.entity for each in gathering.releases.values()], read=True)
        gathering.fetch(files=True)
        return gathering.found, gathering.report

    def _gathering(self, *, mend: bool = False) -> Gathering:
        connect = None if self._offline else self._connect
        return Gathering(self._router, self._store, self._known, connect, mend=mend)

    def _connect(self, route: Route) -> "Updater":
        from scellis.registry.updater import Updater

        return Updater(route, self._transport(), self._known)

    def _transport(self) -> "Transport":
        from scellis.registry.transport import Transport

        self._pool = self._pool or Transport()
        return self._pool
