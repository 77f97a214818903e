"""Asks one registry, has the verifier judge the answer, and hands on only what it proves."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import IO, NamedTuple

import msgspec

from scellis.entities import limits, progress
from scellis.entities.digests import verified
from scellis.entities.entity import Entity
from scellis.entities.errors import ScellisError
from scellis.packs.keys import public_bytes
from scellis.registry import wire
from scellis.registry.describe import file_names
from scellis.registry.history import History
from scellis.registry.known import Head, KnownRegistries, forget_hint
from scellis.registry.replaying import read_log
from scellis.registry.routes import Route
from scellis.registry.transport import Transport, retrying
from scellis.registry.verifier import (
    Proven,
    check_freshness,
    check_growth,
    decode_part,
    verify_evidence,
)
from scellis.resolver.source import Release


class Fetched(NamedTuple):
    key: str
    releases: dict[str, Release]
    evidence: bytes
    history: History
    size: int  # of the log


class Updater:
    """One operation's dealings with one registry. Nothing is written before `remember`."""

    def __init__(
        self,
        route: Route,
        transport: Transport,
        known: KnownRegistries,
        opened: Mapping[str, Entity],
    ) -> None:
        if route.key is not None and not public_bytes(route.key):
            message = f"{route.key!r:.100}, given for {route.url}, is not a registry's key"
            raise ScellisError.of("input", message, "a key is `ed25519:` and 64 hex digits")
        self._route, self._transport, self._known = route, transport, known
        self._opened = opened
        self._key = route.key or known.key(route.url)
        self._head = known.head(route.url, self._key) if self._key else Head()

    def fetch(
        self,
        query: wire.Query,
        *,
        fresh: bool = False,
        keep: Callable[[str, bytes], None] | None = None,
        names: Mapping[str, str] | None = None,
    ) -> Fetched:
        """Each verified file goes to `keep`. `names` says what the query's blobs are."""
        return retrying(lambda: self._fetch(query, fresh, keep, names or {}))

    def replay(self, owners: set[str]) -> History:
        """All that the log of the last answer holds about these owners."""
        body = msgspec.json.encode(wire.LogQuery(self._head.size, owners))

        def attempt() -> History:
            with self._transport.open(self._route.url, wire.LOG_PATH, body) as log, self._blaming():
                return read_log(log, self._key or "", self._head, owners)

        return retrying(attempt)

    def remember(self) -> None:
        if self._key:
            self._known.remember(self._route.url, self._key, self._head)

    def _fetch(
        self,
        query: wire.Query,
        fresh: bool,
        keep: Callable[[str, bytes], None] | None,
        names: Mapping[str, str],
    ) -> Fetched:
        body = msgspec.json.encode(msgspec.structs.replace(query, since=self._head.size))
        with self._transport.open(self._route.url, wire.CLOSURES_PATH, body) as stream:
            with self._blaming():
                answer = decode_part(wire.read_part(stream, wire.ANSWER_BYTES), wire.Answer)
                proven = verify_evidence(answer.evidence, answer.documents, self._opened)
                if fresh:
                    check_freshness(proven.checkpoint, time.time())
            self._follow(proven, answer.consistency)
            with self._blaming():
                for digest, data in _read_files(stream, query, proven, names):
                    if keep:
                        keep(digest, data)
        size = proven.checkpoint.size
        return Fetched(proven.key, proven.releases, answer.evidence, proven.history, size)

    def _follow(self, proven: Proven, consistency: list[bytes]) -> None:
        """Move to the answer's head, if it continues the log that was seen under this key."""
        url, first_use = self._route.url, self._key is None
        if not first_use and proven.key != self._key:
            message = f"the registry at {url} has the key {proven.key}, not the pinned {self._key}"
            advice = " and change its `key` in scellis.toml" if self._route.key else ""
            raise ScellisError.of("integrity", message, forget_hint(url) + advice)
        with self._blaming(forget_hint(url)):
            check_growth(*self._head, proven.checkpoint, consistency)
        self._key, self._head = proven.key, Head(proven.checkpoint.size, proven.checkpoint.root)
        if first_use and (elsewhere := self._known.head(url, proven.key)).size:
            self._join(elsewhere)

    def _join(self, elsewhere: Head) -> None:
        """This log was seen at another URL, which we couldn't know when we asked: ask again."""
        here, hint = self._head, f"{forget_hint('URL')} with the URL that it had before"
        if here.size < elsewhere.size:
            message = f"its log shrank from {elsewhere.size:,} events to {here.size:,}"
            raise ScellisError.of(
                "integrity", f"the registry at {self._route.url}: {message}", hint
            )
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


def _read_files(
    stream: IO[bytes], query: wire.Query, proven: Proven, names: Mapping[str, str]
) -> Iterator[tuple[str, bytes]]:
    sent = file_names(each.entity for each in proven.releases.values()) if query.files else {}
    if digests := wire.files_to_send(query, sent):
        with progress.task("Downloading", len(digests)) as advance:
            for digest in digests:
                data = wire.read_part(stream, limits.PACK_BYTES)
                name = sent.get(digest) or names.get(digest, "a file")
                yield digest, verified(data, digest, name if data else f"{name}, which it lacks,")
                advance(1)
    if stream.read(1):
        raise ScellisError.of("integrity", "the answer goes on after its last part")
