"""The registries of a workspace, with core and the store, as one verified source of entities.

This module and those that it imports stay light: HTTP and signatures load when a socket is needed.
"""

import sys
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from contextlib import closing
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from scellis.entities.blobs import Blob, in_memory
from scellis.entities.entity import Entity
from scellis.entities.errors import ScellisError
from scellis.entities.names import CORE, fold_owner, owner_of, split_pin
from scellis.entities.trust import Tier
from scellis.packs.builtins import core
from scellis.packs.lock_list import note_lock
from scellis.packs.store import CorruptStoreError, Store
from scellis.registry.client.gathering import Gathering
from scellis.registry.client.keeping import SyncReport
from scellis.registry.client.known import KnownRegistries
from scellis.registry.client.weighing import DeniedError
from scellis.registry.protocol.describe import Published
from scellis.registry.protocol.routes import Route, Router, normal_url
from scellis.registry.protocol.wire import Query
from scellis.resolver.lockfile import LOCK_FILE
from scellis.resolver.source import Found

if TYPE_CHECKING:
    from scellis.packs.keys import Key
    from scellis.packs.manifest import Manifest
    from scellis.packs.pack import Pack
    from scellis.registry.client.link import Link
    from scellis.registry.client.replaying import Standing
    from scellis.registry.client.transport import Transport
    from scellis.registry.client.updater import Fetched, Updater
    from scellis.registry.client.vendor import Contents, Vendor
    from scellis.registry.protocol.history import History

VENDOR_INDEX = "vendor/scellis/index"


class Registries:
    """`routes` maps "default" and single owners to registries. Offline, no socket is opened.

    An id prefers a version that was published by the time `before`. `workspace` is the folder
    whose `vendor/` is used, and whose lock keeps entities in the store.
    """

    def __init__(
        self,
        routes: Mapping[str, Route],
        home: Path,
        *,
        offline: bool = False,
        before: float | None = None,
        workspace: Path | None = None,
    ) -> None:
        self._home, self._workspace = home, workspace
        self._before = None if before is None else max(0, int(before))
        self._router = Router(routes)
        self._store = Store(home)
        self._known = KnownRegistries(home)
        self._offline = offline
        self._opened: dict[str, Entity] = {}  # by digest, so a second answer shares their memory
        self._pool: Transport | None = None
        self._closed = False

    def closures(self, locked: Mapping[str, Tier], new: Collection[str]) -> Found:
        gathering = self._gathering()
        gathering.want_locked(locked)
        gathering.want_new(new)
        gathering.fetch()
        self._note_use(gathering)
        return gathering.found

    def read(self, digest: str, name: str = "a file") -> bytes:
        return self.open(digest, name).read()

    def open(self, digest: str, name: str = "a file") -> Blob:
        """This still works after `close`, and then leaves nothing open."""
        if (builtin := core().blobs.get(digest)) is not None:
            return in_memory(builtin, digest)
        if self._vendor and digest in self._vendor.files:
            return self._vendor.open(digest)
        if not self._closed:
            return self._store.open(digest, name)
        with closing(Store(self._home)) as store:
            return store.open(digest, name)

    def install(
        self, locked: Mapping[str, Tier], new: Collection[str] = ()
    ) -> tuple[Found, SyncReport]:
        """As `closures`, with the files. What the store has is verified, and mended if need be."""
        gathering = self._mending(locked, new)
        return gathering.found, gathering.keeper.report

    def export(self, locked: Mapping[str, Tier]) -> "Contents":
        """As `install`, giving the releases of registries with the evidence for them."""
        from scellis.registry.client.vendor import contents_of

        gathering = self._mending(locked, ())
        proven = [(gathering.releases[pin], gathering.evidence[pin]) for pin in sorted(locked)]
        held = self._vendor.evidence if self._vendor else {}
        return contents_of(proven, lambda digest: held.get(digest) or self._store.read(digest))

    def drop_unsound_vendor(self) -> None:
        """Go on without `vendor/` unless all of it holds, so that it can be written anew."""
        try:
            if self._vendor:
                self._vendor.check(self._router)
        except ScellisError:
            self._vendor = None

    def fetch_missing(self, entities: Iterable[Entity]) -> SyncReport:
        """Fetch the files that are absent. A damaged one is left for `read` to refuse."""
        gathering = self._gathering()
        gathering.want_files(entities, read=False)
        gathering.fetch()
        return gathering.keeper.report

    def publish(self, pack: "Pack") -> Published:
        """Send a Pack to its owner's registry, wait for its tiers, and find it in the log."""
        link = self.link(pack.manifest.owner, "publishing")
        from scellis.registry.client.upload import upload

        return upload(pack, link, self._home)

    def pack_digest(self, pin: str) -> str | None:
        """The digest under which a Pack is published, yanked or not."""
        return self._history_of(pin).packs.get(pin)

    def manifest(self, pin: str) -> "Manifest | None":
        return self._history_of(pin).manifest(pin)

    def yank(
        self, target: str, reason: str, key: "Key", *, undo: bool = False
    ) -> tuple[str, bool, dict[str, str | None]]:
        """The registry's URL, whether its log changed, and each entity's reason from now on."""
        from scellis.registry.protocol.yanks import owner_of_target

        link = self.link(owner := owner_of_target(target), "a yank")
        from scellis.registry.client.yanking import send_yank

        changed, pins = send_yank(target, reason, key, link, undo=undo)
        gathering = self._gathering()
        gathering.want_new(pins)
        gathering.fetch(alone=self._router.route(owner))
        told = gathering.releases
        return link.url, changed, {pin: told[pin].yanked for pin in sorted(pins) if pin in told}

    def replay(self, pins: Collection[str]) -> "dict[str, Standing]":
        """Judge each pin by the whole log of its registry. Core's and unknown pins are left out."""
        from scellis.registry.client.replaying import standings

        routed = defaultdict(list)
        for pin in pins:
            if (owner := owner_of(pin)) != CORE:
                routed[self._online(owner, "replaying the log")].append(pin)
        found: dict[str, Standing] = {}
        for route, own in routed.items():
            gathering = self._gathering(any_age=True)
            gathering.want_new(refs := [*own, *{split_pin(pin)[0] for pin in own}])
            try:
                gathering.fetch(alone=route)
                told: Found | Fetched = gathering.found
            except DeniedError:  # Nothing is stored, and the replay lists all that it left out.
                told = gathering.updaters[route].fetch(Query(refs))
            updater = gathering.updaters[route]
            whole = updater.replay({fold_owner(owner_of(pin)) for pin in own})
            found |= standings(own, whole, told.releases, updater.told_owners, told.holds)
        return found

    def link(self, owner: str, purpose: str) -> "Link":
        """To the owner's registry."""
        updater = self._connect(route := self._online(owner, purpose))
        from scellis.registry.client.link import Link

        return Link(route.url, self._transport(), updater)

    def forget(self, url: str) -> bool:
        """Drop the key and the log's head that are pinned for a URL; say whether there were any."""
        return self._known.forget(normal_url(url))

    def close(self) -> None:
        self._closed = True
        self._store.close()
        if self._pool:
            self._pool.close()

    @cached_property
    def _vendor(self) -> "Vendor | None":
        if not (self._workspace and (self._workspace / VENDOR_INDEX).exists()):
            return None
        from scellis.registry.client.vendor import Vendor

        return Vendor(self._workspace / VENDOR_INDEX)

    def _history_of(self, pack: str) -> "History":
        updater = self.link(pack.partition("/")[0], f"looking up {pack}").updater
        history = updater.fetch(Query(packs=[pack]), fresh=True).history
        updater.remember()
        return history

    def _mending(self, locked: Mapping[str, Tier], new: Collection[str]) -> Gathering:
        try:
            return self._install(locked, new)
        except CorruptStoreError:
            if self._offline:
                raise
            self._store.discard()
            return self._install(locked, new)

    def _install(self, locked: Mapping[str, Tier], new: Collection[str]) -> Gathering:
        gathering = self._gathering(mend=True)
        gathering.want_locked(locked)
        gathering.want_new(new)
        gathering.want_files([each.entity for each in gathering.releases.values()], read=True)
        gathering.fetch(files=True)
        self._note_use(gathering)
        return gathering

    def _note_use(self, gathering: Gathering) -> None:
        self._opened |= {each.entity.digest: each.entity for each in gathering.releases.values()}
        if gathering.used_store and self._workspace:
            note_lock(self._home, self._workspace / LOCK_FILE)

    def _gathering(self, *, mend: bool = False, any_age: bool = False) -> Gathering:
        return Gathering(
            self._router,
            self._store,
            self._known,
            None if self._offline else self._connect,
            mend=mend,
            before=None if any_age else self._before,
            vendor=self._vendor,
        )

    def _online(self, owner: str, purpose: str) -> Route:
        route = self._router.route(owner)
        if self._offline:
            raise ScellisError.of("offline", f"{purpose} needs {route.url}", "drop --offline")
        return route

    def _connect(self, route: Route) -> "Updater":
        if "urllib3" not in sys.modules:  # Importing it takes as long as a distant handshake.
            from scellis.registry.client.dialling import dial

            dial(route.url)
        from scellis.registry.client.updater import Updater

        return Updater(route, self._transport(), self._known, self._opened)

    def _transport(self) -> "Transport":
        from scellis.registry.client.tokens import Tokens
        from scellis.registry.client.transport import Transport

        self._pool = self._pool or Transport(Tokens(self._home))
        return self._pool
