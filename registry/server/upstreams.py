"""The registries that an operator names, and the copying of what a Pack needs from them."""

import os
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from hashlib import sha256
from pathlib import Path
from typing import Literal

import msgspec
from msgspec import Struct, structs

from scellis.entities.blobs import Blob, Content
from scellis.entities.digests import digest_of
from scellis.entities.errors import Problem, ScellisError
from scellis.entities.names import CORE, fold_owner, owner_of
from scellis.packs.keys import is_public_key
from scellis.packs.pack import Pack, foreign_uses
from scellis.registry.client.downloads import Spool
from scellis.registry.client.known import Head, KnownRegistries
from scellis.registry.client.tokens import checked_token
from scellis.registry.client.transport import Transport
from scellis.registry.client.updater import Fetched, Updater
from scellis.registry.ledger.refusals import DamagedDataError
from scellis.registry.ledger.storage import Storage
from scellis.registry.ledger.view import View
from scellis.registry.protocol.checkpoints import open_checkpoint
from scellis.registry.protocol.events import EntitiesCopied, Event
from scellis.registry.protocol.routes import Route, normal_url
from scellis.registry.protocol.verifier import Copy, copied_owners, decode_part
from scellis.registry.protocol.wire import Evidence, Query
from scellis.registry.server.checking import checked
from scellis.resolver.graph import reachable
from scellis.resolver.source import Release

_FORM = "write it as URL[,key=ed25519:...][,token-env=VARIABLE][,mirror=true]"
_UNPUBLISHED = "in core or in the registry"
_NAME_ONE = "if another registry has it, the operator can name that: `scellis serve --upstream URL`"


class _Pin(Struct):
    format: Literal[1]
    key: str


class Upstreams:
    """`specs` are the values of `serve --upstream`. Keys seen at first use go into `storage`."""

    def __init__(self, specs: Sequence[str], storage: Storage) -> None:
        self._storage = storage
        self._tokens: dict[str, str] = {}
        self.routes = [self._parse(spec) for spec in specs]

    def fetch(self, route: Route, pins: list[str], view: View, spool: Spool) -> Fetched:
        """The verified closures of these pins. Of large files, only the lacking ones come."""
        name = "upstreams/" + sha256(route.url.encode()).hexdigest()
        pinned = route._replace(key=route.key or self._pinned(name))
        with closing(Transport(self._tokens)) as transport:
            updater = Updater(pinned, transport, KnownRegistries(spool.folder), {})
            if pinned.key and not route.mirror:
                updater.expect(_last_head(view, pinned.key))
            try:
                fetched = updater.fetch(
                    Query(pins, files=True), fresh=True, keep=spool.keep, lacking=view.lacking
                )
            except ScellisError as error:
                raise _blamed(route, error.problems[0].message) from None
        if not pinned.key:
            self._storage.create(name, msgspec.json.encode(_Pin(1, fetched.key)))
            if self._pinned(name) != fetched.key:  # Another replica met it first.
                raise _blamed(route, f"its key {fetched.key} is not the pinned one")
        return fetched

    def _pinned(self, name: str) -> str | None:
        data = self._storage.get(name)
        try:
            return None if data is None else msgspec.json.decode(data, type=_Pin).key
        except (ValueError, RecursionError):
            message = f"the registry's {name} is damaged, or a newer Scellis wrote it"
            raise DamagedDataError.of("integrity", message, "restore it from a backup") from None

    def _parse(self, spec: str) -> Route:
        address, *rest = spec.split(",")
        url, options = normal_url(address), dict(each.partition("=")[::2] for each in rest)
        key, variable = options.pop("key", None), options.pop("token-env", None)
        mirror = options.pop("mirror", None)
        if options or mirror not in (None, "true") or not (key is None or is_public_key(key)):
            raise ScellisError.of("input", f"the upstream {url} has a wrong option", _FORM)
        if variable is not None:
            source = f"the variable for the upstream {url}"
            self._tokens[url] = checked_token(os.environ.get(variable, ""), url, source)
        return Route(url, key, bool(mirror))


@contextmanager
def copying(pack: Pack, view: View, upstreams: Upstreams | None) -> Iterator["Copying"]:
    """Fetch what the Pack needs. It waits in a temporary folder until the Pack is admitted."""
    copies = Copying(pack, view, bool(upstreams and upstreams.routes))
    if not (upstreams and upstreams.routes and copies.lacking()):
        yield copies
        return
    with tempfile.TemporaryDirectory(prefix="scellis-copies-") as folder:
        copies.gather(upstreams, Spool(Path(folder)))
        yield copies


class Copying:
    """The copies for one publish."""

    def __init__(self, pack: Pack, view: View, has_upstreams: bool) -> None:
        self._pack, self._view, self._has_upstreams = pack, view, has_upstreams
        self._taken: dict[str, tuple[Release, Copy]] = {}
        self._files: dict[str, Blob] = {}

    def lacking(self) -> dict[str, str]:
        """The digests, by pin, that may be asked of an upstream."""
        uses = foreign_uses(self._pack.entities)
        owners = {_owner(pin) for pin in uses}
        foreign = {owner for owner in owners if not self._is_local(owner, self._view)}
        return {k: v for k, v in uses.items() if _owner(k) in foreign and not self._find(k)}

    def gather(self, upstreams: Upstreams, spool: Spool) -> None:
        """Ask each in turn. One that fails stops the publish: a later one may not stand in."""
        for route in upstreams.routes:
            if lacking := self.lacking():
                fetched = upstreams.fetch(route, sorted(lacking), self._view, spool)
                self._take(route, fetched, list(lacking), spool)

    def gate_problems(self) -> list[Problem]:
        problems = checked(self._pack, self._find)
        if not self._has_upstreams:
            problems = [_with_advice(each) for each in problems]
        return problems

    def before(self, events: Sequence[Event], now: View) -> list[Event]:
        """The copy events, then `events`, if the log still allows them as it is `now`."""
        now.copies.check_free(self._pack.manifest.owner)
        held = {each.pin: each.digest for each in now.copies.entries(self._taken)}
        grouped: defaultdict[Copy, dict[str, str]] = defaultdict(dict)
        for pin, (release, copy) in self._taken.items():
            if pin not in held:
                grouped[copy][pin] = release.entity.digest
            elif held[pin] != release.entity.digest:
                raise _contested(f"{pin} is copied here with another digest")
        at, homes = int(time.time()), dict[str, str]()
        copied = [
            EntitiesCopied(at, copy.url, copy.key, digest_of(copy.evidence), entities)
            for copy, entities in grouped.items()
        ]
        for event in copied:
            for owner in copied_owners(event):
                home = homes.setdefault(owner, now.copies.origin(owner) or event.registry)
                if home != event.registry or self._is_local(owner, now):
                    raise _contested(f"the owner {owner} is not that of {event.url} here")
        return [*copied, *events] if events else []

    def blobs(self) -> Iterator[Content]:
        yield from {copy.evidence for _, copy in self._taken.values()}
        yield from (release.entity.document for release, _ in self._taken.values())
        yield from (self._files[each] for each in self._view.absent(self._files))

    def _take(self, route: Route, fetched: Fetched, pins: list[str], spool: Spool) -> None:
        given, direct = fetched.releases, Copy(route.url, fetched.key, fetched.evidence)
        roots = [pin for pin in pins if pin in given]
        for pin in reachable(roots, lambda pin: given[pin].entity.needs if pin in given else ()):
            if _owner(pin) == CORE:
                continue
            if self._is_local(_owner(pin), self._view):
                raise _contested(f"what {route.url} has needs {pin}, whose owner is a local one")
            if pin not in given:
                raise _blamed(route, f"it left {pin!r:.200} out of a closure")
            self._taken.setdefault(pin, (given[pin], fetched.copies.get(pin, direct)))
            if self._taken[pin][0].entity.digest != given[pin].entity.digest:
                raise _contested(f"two upstreams have {pin} with different digests")
            came = spool.digests.intersection(given[pin].entity.files.values())
            self._files |= {digest: spool.open(digest) for digest in came}

    def _find(self, pin: str) -> Release | None:
        return self._view.release(pin) or (self._taken[pin][0] if pin in self._taken else None)

    def _is_local(self, owner: str, view: View) -> bool:
        return owner in (CORE, self._pack.manifest.owner) or bool(view.owner_events([owner]))


def _last_head(view: View, key: str) -> Head:
    """The upstream's log as the latest copy saw it, which every replica knows alike."""
    if (digest := view.copies.last_evidence(key)) is None:
        return Head()
    size, root, _ = open_checkpoint(decode_part(view.read(digest), Evidence).checkpoint, key)
    return Head(size, root)


def _owner(pin: str) -> str:
    return fold_owner(owner_of(pin))


def _with_advice(problem: Problem) -> Problem:
    if _UNPUBLISHED not in problem.message:
        return problem
    return structs.replace(problem, hint=f"{problem.hint}; {_NAME_ONE}")


def _blamed(route: Route, message: str) -> ScellisError:
    """The client's own codes and hints would send the publisher to mend the wrong machine."""
    hint = "nothing was published; try again, or tell this registry's operator"
    return ScellisError.of("failed", f"can't copy from the upstream {route.url}: {message}", hint)


def _contested(message: str) -> ScellisError:
    hint = "an owner has one home in a registry: use another owner, or another registry"
    return ScellisError.of("conflict", message, hint)
