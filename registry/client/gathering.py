"""One operation of the client: take what is at hand, then ask each registry once for the rest."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial
from typing import TYPE_CHECKING, NoReturn

from msgspec import Struct

from scellis.entities.digests import digest_of
from scellis.entities.entity import Entity
from scellis.entities.errors import ScellisError
from scellis.entities.names import CORE, owner_of, split_pin
from scellis.entities.trust import Tier
from scellis.packs.builtins import core
from scellis.packs.store import Store, Transaction
from scellis.packs.store_rows import Stored
from scellis.registry.client.downloads import Expected, files_of
from scellis.registry.client.identities import Identities
from scellis.registry.client.keeping import Keeper
from scellis.registry.client.known import KnownRegistries
from scellis.registry.client.weighing import Answered, weigh
from scellis.registry.protocol.routes import Route, Router
from scellis.registry.protocol.wire import Query
from scellis.resolver.source import Found, Release

if TYPE_CHECKING:
    from scellis.registry.client.updater import Fetched, Updater
    from scellis.registry.client.vendor import Vendor

_SHOWN = 5  # names in a refusal


class _Wanted(Struct):
    """What one registry has yet to be asked."""

    refs: dict[str, bool] = {}  # True where only a fresh answer will do
    blobs: dict[str, Expected] = {}


class Gathering:
    """`connect` is None offline. To `mend` is to treat what is damaged as absent."""

    def __init__(
        self,
        router: Router,
        store: Store,
        known: KnownRegistries,
        connect: Callable[[Route], "Updater"] | None,
        *,
        mend: bool = False,
        before: int | None = None,
        vendor: "Vendor | None" = None,
    ) -> None:
        self._router, self._store, self._connect = router, store, connect
        self._mend = mend and connect is not None
        self._before, self._vendor = before, vendor
        self._wanted: defaultdict[Route, _Wanted] = defaultdict(_Wanted)
        self._identities = Identities(router, known, store, offline=connect is None)
        self._needed: set[str] = set()  # pins that an entity of another registry needs
        self._settled: set[str] = set()  # pins that were looked for, found or not
        self._stored: dict[str, Stored] = {}
        self._newest: dict[str, str] = {}
        self._holds: dict[str, str] = {}
        self.keeper = Keeper(store, vendor, mend=self._mend)
        self.updaters: dict[Route, Updater] = {}
        self.evidence: dict[str, str] = {}  # by pin: the digest of what proves its release
        self.used_store = False
        self.releases: dict[str, Release] = {}

    @property
    def found(self) -> Found:
        return Found(self.releases, self._newest, self._holds)

    def want_locked(self, locked: Mapping[str, Tier]) -> None:
        layer: Collection[str] = locked
        while layer:
            self._settled.update(layer)
            taken = []
            for route, pins in self._by_route(layer).items():
                taken += self._take_stored(route, pins, locked)
            layer = {pin for each in taken for pin in each.entity.needs} - self._settled
        if self._mend:
            self._want_lost_evidence()

    def want_new(self, refs: Iterable[str]) -> None:
        for route, routed in self._by_route(refs).items():
            self._wanted[route].refs.update(dict.fromkeys(routed, True))

    def want_files(self, entities: Iterable[Entity], *, read: bool) -> None:
        """With `read`, a file counts as present only if its content is right."""
        foreign = [entity for entity in entities if owner_of(entity.pin) != CORE]
        digests = {digest for entity in foreign for digest in entity.files.values()}
        lacking = self.keeper.lacking(digests, read=read)
        for entity in foreign:
            if not lacking.isdisjoint(entity.files.values()):
                known = self.releases.get(entity.pin)
                names = files_of(entity, known.pack if known else entity.pin)
                blobs = self._wanted[self._route(entity.pin)].blobs
                blobs.update({digest: names[digest] for digest in names.keys() & lacking})

    def fetch(self, *, files: bool = False, alone: Route | None = None) -> None:
        """Ask for all that is wanted, or ask one registry `alone`; store it in one transaction."""
        if self._wanted:
            if not self._connect:
                self._refuse_offline()
            if self._mend:
                self._store.check()  # Rows written into a damaged database could stay unreadable.
            with self._store.transaction() as transaction:
                while self._wanted and not (alone and self.updaters):
                    # Private Packs build on public ones, so the default registry goes last.
                    route = min(self._wanted, key=lambda each: each == self._router.default)
                    wanted = self._wanted.pop(route)
                    try:
                        self._ask(route, wanted, transaction, files)
                    except ScellisError as error:
                        down = error.code == "failed" and route == self._router.default
                        if alone or not down or not self._use_copies(wanted, transaction, files):
                            raise
                        del self.updaters[route]  # It gave no head to remember.
            for updater in self.updaters.values():
                updater.remember()
            self._identities.remember()

    def _by_route(self, refs: Iterable[str]) -> dict[Route, list[str]]:
        """Group the references by registry. Core's are answered here."""
        by_owner = defaultdict(list)
        for ref in refs:
            by_owner[owner_of(ref.partition("@")[0])].append(ref)
        self._take_core(by_owner.pop(CORE, []))
        grouped: defaultdict[Route, list[str]] = defaultdict(list)
        for owner, owned in by_owner.items():
            grouped[self._router.route(owner)] += owned
        return grouped

    def _route(self, pin: str) -> Route:
        return self._router.route(owner_of(pin))

    def _take_core(self, refs: list[str]) -> None:
        for ref in refs:  # The list grows.
            if pin := core().newest.get(ref):
                self._newest[ref] = pin
            if (pin := pin or ref) not in self.releases and pin in core().releases:
                self.releases[pin] = core().releases[pin]
                refs += self.releases[pin].entity.needs

    def _take_stored(
        self, route: Route, pins: list[str], locked: Mapping[str, Tier]
    ) -> list[Release]:
        stored = self._at_hand(route, pins)
        self._stored |= stored
        taken = []
        for pin in pins:
            release = stored[pin].release if pin in stored else None
            # Offline, a copy that lacks the claimed tier is given too, for the resolver to refuse.
            if release and (locked.get(pin) in (None, *release.tiers) or not self._connect):
                self.releases[pin], self.evidence[pin] = release, stored[pin].evidence
                taken.append(release)
            else:
                self._wanted[route].refs.setdefault(pin, False)
        return taken

    def _at_hand(self, route: Route, pins: list[str]) -> dict[str, Stored]:
        key = self._identities.of(route)
        vendored = self._vendor.releases(route, pins) if self._vendor else {}
        others = [pin for pin in pins if pin not in vendored]
        stored = self._store.releases(key, others, skip_damaged=self._mend) if key else {}
        self.used_store |= bool(stored)
        if self._vendor and key and vendored:
            stored |= self._vendor.updated(vendored, key, self._store)
        return stored

    def _want_lost_evidence(self) -> None:
        evidence = {each.evidence for each in self._stored.values()}
        lost = self._store.unusable(
            evidence.difference(self._vendor.evidence if self._vendor else ())
        )
        for pin in [pin for pin, each in self._stored.items() if each.evidence in lost]:
            del self._stored[pin]
            self._wanted[self._route(pin)].refs.setdefault(pin, False)

    def _ask(self, route: Route, wanted: _Wanted, transaction: Transaction, files: bool) -> None:
        fetched = self._fetch(route, wanted, transaction, files)
        # A registry is believed only about the owners that are routed to it.
        mine = {pin: each for pin, each in fetched.releases.items() if self._route(pin) == route}
        answer = Answered(route.url, fetched.key, fetched.evidence, may_lag=route.mirror)
        mine = self._record(answer, mine, transaction)
        self._holds |= {pin: why for pin, why in fetched.holds.items() if pin in mine}
        self._choose_newest(wanted.refs, mine)
        self._settled.update(wanted.refs)
        self._want_needs(route, mine, fresh=any(wanted.refs.values()))

    def _fetch(
        self, route: Route, wanted: _Wanted, transaction: Transaction, files: bool
    ) -> "Fetched":
        if route not in self.updaters:
            self.updaters[route] = (self._connect or self._refuse_offline())(route)
        keeper = self.keeper
        fetched = self.updaters[route].fetch(
            Query(list(wanted.refs), files, keeper.unkept(wanted.blobs), before=self._before),
            fresh=any(wanted.refs.values()),
            keep=partial(keeper.keep, transaction),
            names=wanted.blobs,
            lacking=keeper.lacking if files and keeper.may_have_large_files() else None,
        )
        self._identities.note(route, fetched)
        return fetched

    def _use_copies(self, wanted: _Wanted, transaction: Transaction, files: bool) -> bool:
        """Whether copies stand in for the default registry. They give no new pin of their own."""
        default = self._router.default
        if any(new and ref not in self._needed for ref, new in wanted.refs.items()):
            return False
        rest = _Wanted(dict.fromkeys(wanted.refs, False), wanted.blobs)
        taken: dict[str, Release] = {}
        for route, key in self._identities.copiers():
            try:
                fetched = self._fetch(route, rest, transaction, files)
            except ScellisError:
                continue  # It may lack a file, and owes none: the default registry is at fault.
            answers: defaultdict[bytes, dict[str, Release]] = defaultdict(dict)
            for pin, copy in fetched.copies.items():
                if copy.key == key and self._route(pin) == default and pin not in taken:
                    answers[copy.evidence][pin] = fetched.releases[pin]
            for evidence, releases in answers.items():
                answer = Answered(route.url, key, evidence, may_lag=True)
                taken |= self._record(answer, releases, transaction)
            rest = _Wanted({ref: False for ref in rest.refs if ref not in taken})
            if not rest.refs:
                self._want_needs(default, taken, fresh=False)
                return True
        return False

    def _record(
        self, answer: Answered, releases: Mapping[str, Release], transaction: Transaction
    ) -> dict[str, Release]:
        """Store what is new, and return the releases that count: of a lagging log, stored ones."""
        weighed = weigh(answer, releases, self._stored, self._store, self._read_evidence)
        held = {pin: each.release for pin, each in self._stored.items() if pin in self.evidence}
        news = [v for pin, v in releases.items() if pin not in weighed and held.get(pin) != v]
        if news:
            evidence = digest_of(answer.evidence)
            transaction.put_blob(evidence, answer.evidence)
            transaction.put_releases(answer.key, news, evidence)
            self.evidence |= {each.entity.pin: evidence for each in news}
        self.evidence |= {pin: each.evidence for pin, each in weighed.items()}
        self.used_store |= bool(news or weighed)
        counted = {**releases, **{pin: each.release for pin, each in weighed.items()}}
        self.releases |= counted
        self._settled.update(counted)
        return counted

    def _read_evidence(self, digest: str) -> bytes:
        return (self._vendor and self._vendor.evidence.get(digest)) or self._store.read(digest)

    def _want_needs(self, route: Route, releases: Mapping[str, Release], *, fresh: bool) -> None:
        needs = {pin for each in releases.values() for pin in each.entity.needs}
        for other, pins in self._by_route(needs - self._settled).items():
            if other == route:
                message = f"the registry at {route.url} left {min(pins)!r} out of a closure"
                raise ScellisError.of("integrity", message, "tell its operator")
            self._wanted[other].refs.update(dict.fromkeys(pins, fresh))
            self._needed.update(pins)

    def _choose_newest(self, refs: Iterable[str], releases: Mapping[str, Release]) -> None:
        best = {ref: (False, False, 0) for ref in refs if "@" not in ref}
        for pin, release in releases.items() if best else ():
            name, version = split_pin(pin)
            aged = self._before is None or (release.published or 0) <= self._before
            rank = (pin not in self._holds, aged, version)
            if name in best and rank > best[name] and release.yanked is None:
                best[name], self._newest[name] = rank, pin

    def _refuse_offline(self) -> NoReturn:
        self._store.check()
        refs = {ref: new for each in self._wanted.values() for ref, new in each.refs.items()}
        if new_pins := [ref for ref, new in refs.items() if new]:
            message = f"a new pin, like the newest version, needs its registry: {_some(new_pins)}"
            raise ScellisError.of("offline", message, "drop --offline")
        lacking = list(refs) or [
            v.name for each in self._wanted.values() for v in each.blobs.values()
        ]
        urls = ", ".join(route.url for route in self._wanted)
        message = f"the store lacks {_some(lacking)}, from {urls}"
        raise ScellisError.of(
            "offline", message, "run `scellis sync`, or `scellis vendor`, without --offline"
        )


def _some(names: list[str]) -> str:
    more = f" and {len(names) - _SHOWN:,} more" if len(names) > _SHOWN else ""
    return ", ".join(sorted(names)[:_SHOWN]) + more
