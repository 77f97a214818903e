"""Asks one registry, has the verifier judge the answer, and hands on only what it proves.

The verifier and its cryptography are imported while the first request is on its way.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from importlib import import_module
from typing import IO, TYPE_CHECKING, NamedTuple

import msgspec

from scellis.entities.blobs import Content
from scellis.entities.entity import Entity
from scellis.entities.errors import ScellisError
from scellis.entities.terminal import printable
from scellis.packs.builtins import core
from scellis.registry.client.downloads import Expected, discard, files_of, read_files
from scellis.registry.client.known import Head, KnownRegistries, forget_hint
from scellis.registry.client.transport import Transport, retrying
from scellis.registry.protocol import wire
from scellis.registry.protocol.routes import Route
from scellis.resolver.graph import reachable
from scellis.resolver.source import Release

if TYPE_CHECKING:
    from scellis.registry.client.replaying import Replayed
    from scellis.registry.protocol.history import History
    from scellis.registry.protocol.merkle import Tree
    from scellis.registry.protocol.verifier import Copy, Proven

_DECLARE = "; a mirror needs `mirror = true` in its [registries] entry"
_HOLD_LENGTH = 1000

Keep = Callable[[str, Content], None]


class Fetched(NamedTuple):
    key: str
    releases: dict[str, Release]
    evidence: bytes
    history: History
    size: int  # of the log
    copies: dict[str, Copy]
    holds: dict[str, str]  # by pin; only the registry's word, so never stored


class Updater:
    """One operation's dealings with one registry. Nothing is written before `remember`.

    A mirror has a head of its own, so it may lag behind its origin but not behind itself. `hint`
    is the way out when the key or the log has changed.
    """

    def __init__(
        self,
        route: Route,
        transport: Transport,
        known: KnownRegistries,
        opened: Mapping[str, Entity],
        hint: str | None = None,
    ) -> None:
        if route.key is not None:
            _check_key(route.key, route.url)
        self._route, self._transport, self._known = route, transport, known
        self._opened, self._hint = opened, hint
        self._key = route.key or known.key(route.url)
        self._head = known.head(route.url, self._key, mirror=route.mirror) if self._key else Head()
        self._compared = bool(self._key) and not route.mirror  # with the head of its key
        self._lags = False
        self.told_owners: dict[str, int] = {}  # where each one's last event is, as answers showed

    def fetch(
        self,
        query: wire.Query,
        *,
        fresh: bool = False,
        keep: Keep = discard,
        names: Mapping[str, Expected] | None = None,
        lacking: Callable[[Collection[str]], Collection[str]] | None = None,
    ) -> Fetched:
        """Each file goes to `keep`. `names` says what the query's blobs are.

        With `lacking`, the closures' large files come in a second request, and only those that
        it picks. So the registry learns nothing of what is at hand from elsewhere.
        """
        query = msgspec.structs.replace(query, defer=query.files and lacking is not None)
        fetched, deferred = retrying(lambda: self._fetch(query, fresh, keep, names or {}))
        if lacking and deferred and (blobs := sorted(lacking(deferred))):
            self.fetch(wire.Query(blobs=blobs), keep=keep, names=deferred)
        return fetched

    def replay(self, owners: set[str]) -> Replayed:
        """All that the log of the last answer holds about these owners."""
        from scellis.registry.client.replaying import read_log

        body = msgspec.json.encode(wire.LogQuery(self._head.size, owners))

        def attempt() -> Replayed:
            with self._transport.open(self._route.url, wire.LOG_PATH, body) as log, self._blaming():
                return read_log(log, self._key or "", self._head, owners)

        return retrying(attempt)

    def leaves(self, earlier: Tree) -> list[bytes]:
        """The leaves of the last answer's log that follow those of `earlier`."""
        from scellis.registry.client.replaying import read_leaves

        body = msgspec.json.encode(wire.LogQuery(self._head.size, start=len(earlier)))

        def attempt() -> list[bytes]:
            with self._transport.open(self._route.url, wire.LOG_PATH, body) as log, self._blaming():
                return read_leaves(log, self._head, earlier)

        return retrying(attempt)

    def expect(self, head: Head) -> None:
        """From here on, refuse a log that doesn't continue this one."""
        self._head = head

    def remember(self) -> None:
        if self._key and self._route.mirror:
            self._known.remember(self._route.url, self._key, self._head, mirror=True)
        if self._key and not self._lags:
            self._known.remember(self._route.url, self._key, self._head)

    def _fetch(
        self, query: wire.Query, fresh: bool, keep: Keep, names: Mapping[str, Expected]
    ) -> tuple[Fetched, dict[str, Expected]]:
        """Also the files that the registry deferred."""
        body = msgspec.json.encode(msgspec.structs.replace(query, since=self._head.size))
        url = self._route.url
        with self._transport.open(url, wire.CLOSURES_PATH, body, meanwhile=_prepare) as stream:
            with self._blaming():
                answer, proven = self._read_answer(stream, query, fresh)
            self._follow(proven, answer.consistency)
            sent = _expected(proven.releases.values()) if query.files else {}
            digests = wire.files_to_send(query, sent)
            deferrable = sent.keys() - query.blobs if query.defer else ()
            deferred = {}
            with self._blaming():
                for digest, content in read_files(stream, digests, {**names, **sent}, deferrable):
                    if content is None:
                        deferred[digest] = sent[digest]
                    else:
                        keep(digest, content)
        self.told_owners |= {name: each.position for name, each in proven.history.owners.items()}
        size, releases = proven.checkpoint.size, proven.releases
        holds = {pin: printable(why[:_HOLD_LENGTH]) for pin, why in answer.holds.items()}
        fetched = Fetched(
            proven.key, releases, answer.evidence, proven.history, size, proven.copies, holds
        )
        return fetched, deferred

    def _read_answer(
        self, stream: IO[bytes], query: wire.Query, fresh: bool
    ) -> tuple[wire.Answer, Proven]:
        from scellis.registry.protocol.verifier import check_freshness, decode_part, verify_evidence

        answer = decode_part(wire.read_part(stream, wire.ANSWER_BYTES), wire.Answer)
        proven = verify_evidence(answer.evidence, answer.documents, self._opened)
        _check_asked(query.refs, proven.releases)
        if fresh and not self._route.mirror:
            check_freshness(proven.checkpoint, time.time())
        return answer, proven

    def _follow(self, proven: Proven, consistency: list[bytes]) -> None:
        """Move to the answer's head, if it continues the log that was seen under this key."""
        from scellis.registry.protocol.verifier import check_growth

        url = self._route.url
        if self._key and proven.key != self._key:
            message = f"the registry at {url} has the key {proven.key}, not the pinned {self._key}"
            advice = " and change its `key` in scellis.toml" if self._route.key else ""
            raise ScellisError.of("integrity", message, self._hint or forget_hint(url) + advice)
        shorter = proven.checkpoint.size < self._head.size and not self._route.mirror
        with self._blaming(self._hint or forget_hint(self._first_url()) + (_DECLARE * shorter)):
            check_growth(*self._head, proven.checkpoint, consistency)
        self._key, self._head = proven.key, Head(proven.checkpoint.size, proven.checkpoint.root)
        if not self._compared:
            self._compared, elsewhere = True, self._known.head(url, proven.key)
            self._lags = self._route.mirror and self._head.size < elsewhere.size
            if elsewhere.size and not self._lags:
                self._join(elsewhere)

    def _first_url(self) -> str:
        """The URL to forget: this one if it is pinned, else where its key was met before."""
        if self._known.key(self._route.url):
            return self._route.url
        return next(iter(self._known.urls(self._key or "")), self._route.url)

    def _join(self, elsewhere: Head) -> None:
        """This log was seen at another URL, which we couldn't know when we asked: ask again."""
        here = self._head
        for earlier in (elsewhere, here):
            if self._head != earlier:
                self._head = earlier
                self.fetch(wire.Query())

    @contextmanager
    def _blaming(self, hint: str | None = None) -> Iterator[None]:
        try:
            yield
        except ScellisError as error:
            (problem, *_) = error.problems
            if type(error) is not ScellisError or problem.code not in ("integrity", "record"):
                raise
            message = f"the registry at {self._route.url}: {problem.message}"
            hint = problem.hint or hint or "nothing was stored; try again, or tell its operator"
            raise ScellisError.of(problem.code, message, hint) from None


def _prepare() -> None:
    import_module("scellis.registry.protocol.verifier")
    core()


def _check_key(key: str, url: str) -> None:
    from scellis.packs.keys import is_public_key

    if not is_public_key(key):
        message = f"{key!r:.100}, given for {url}, is not a registry's key"
        raise ScellisError.of("input", message, "a key is `ed25519:` and 64 hex digits")


def _check_asked(refs: Collection[str], releases: Mapping[str, Release]) -> None:
    """Else a registry could fill the store with all that anyone has signed."""
    asked = set(refs)
    roots = [pin for pin in releases if pin in asked or pin.partition("@")[0] in asked]
    if len(roots) < len(releases):
        needed = reachable(roots, lambda pin: releases[pin].entity.needs if pin in releases else ())
        if unasked := releases.keys() - needed:
            message = f"it sent {min(unasked)!r:.200}, which was not asked for"
            raise ScellisError.of("integrity", message)


def _expected(releases: Iterable[Release]) -> dict[str, Expected]:
    return {k: v for each in releases for k, v in files_of(each.entity, each.pack).items()}
