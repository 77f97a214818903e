"""The relay's jobs: making them from the log, and reading them.

The log itself is the queue. Any process makes the jobs of the publishes that the journal has not
reached, so a crash after a publish loses none, and a hold needs no write of the publisher's.
"""

import secrets
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from scellis.entities.names import fold_owner
from scellis.registry.ledger.log import Log
from scellis.registry.ledger.view import View
from scellis.registry.protocol.relay import (
    BLOCKING,
    CHECKING,
    MOST_JOBS,
    NOTIFIED,
    Job,
    JobQuery,
    Subject,
)
from scellis.registry.relay.entries import Assignment, Dispatched, owner_of_pack
from scellis.registry.relay.journal import Journal
from scellis.registry.relay.state import Dispatch, RelayState

_STANDING = {
    "dispatched": "has not started",
    "in_progress": "is in progress",
    "timed_out": "timed out",
    "failed": "failed",
    "unproven": "could run none of its kernels",
}


class Round(NamedTuple):
    """A release or a candidate, with each subscriber's last attempt above L1."""

    number: int
    subject: Subject
    jobs: list[Job]


class Relay:
    def __init__(self, log: Log) -> None:
        self.log, self.journal = log, Journal(log.storage)
        self._searched = 0  # Up to here, the log has no publish that lacks its jobs.
        self._clear_at = -1  # a size of the log at which nothing was held

    def dispatch(self, view: View | None = None) -> None:
        """Make the jobs of each publish that has none yet."""
        view = view or self.log.view()
        if view.size > self._searched:
            while self.journal.append(lambda state: next_dispatch(state, view, self._searched)):
                pass
            self._searched = view.size

    def none_at(self, size: int) -> bool:
        """A hold begins only with a publish, so until the log grows this needs no I/O."""
        return size <= self._clear_at and not self.journal.holding

    def holds(self, view: View | None = None) -> dict[str, str]:
        """Why each held Pack is held, by its pin."""
        view = view or self.log.view()
        if self.none_at(view.size):
            return {}
        with self.journal.state() as state:
            may_block = any(each.level == BLOCKING for each in state.subscriptions.values())
        holding: list[Job] = []
        if may_block:
            self.dispatch(view)
            with self.journal.state() as state:
                holding = [state.job(id, time.time()) for id in state.holding]
        if not holding:
            self._clear_at = max(self._clear_at, view.size)
        return _reasons(holding)

    def job(self, id: str) -> Job:
        with self.journal.state() as state:
            return state.job(id, time.time())

    def jobs(self, query: JobQuery) -> list[Job]:
        self.dispatch()
        with self.journal.state() as state:
            if query.subscriber is not None:
                state.subscription(query.subscriber)
            return list(islice(_matching(state, _among(state, query), query), query.limit))

    def checks(self, pack: str) -> list[Job]:
        """Those that show on a release."""
        digest = self.log.view().pack_digest(pack)
        jobs = self.jobs(JobQuery(pack=pack, digest=digest, limit=MOST_JOBS))
        return [v for v in jobs if v.vouched.level >= CHECKING and not v.vouched.subject.candidate]

    def rounds(
        self, owner: str | None = None, before: int | None = None, limit: int = 50
    ) -> list[Round]:
        """Newest first. For the next page, `before` is the last one's number."""
        self.dispatch()
        with self.journal.state() as state:
            all_, query = state.dispatches, JobQuery(owner=owner)
            found = (
                Round(number, all_[number].subject, jobs)
                for number in reversed(range(len(all_))[:before])
                if (jobs := list(_matching(state, [all_[number]], query)))
            )
            return list(islice(found, limit))

    def levels(self) -> dict[str, int]:
        """By subscriber."""
        with self.journal.state() as state:
            return {name: each.level for name, each in sorted(state.subscriptions.items())}


def next_dispatch(state: RelayState, view: View, start: int = 0) -> Dispatched | None:
    """The jobs of the oldest publish from `start` on that lacks them."""
    owners = {owner for each in state.subscriptions.values() for owner in each.owners}
    if not (found := owners and view.first_pack(owners, max(start, state.position))):
        return None
    position, pin, digest = found
    return Dispatched(time.time(), Subject(pin, digest, False), assign(state, pin), position)


def assign(state: RelayState, pack: str) -> tuple[Assignment, ...]:
    followers = (each for each in state.subscriptions.values() if each.follows(pack))
    return tuple(Assignment(new_job_id(), each.name, each.level) for each in followers)


def new_job_id() -> str:
    """Random, so that a registry restored from a backup gives no old id to another job."""
    return secrets.token_hex(8)


def _among(state: RelayState, query: JobQuery) -> Iterator[Dispatch]:
    if query.pack is not None:
        return reversed(state.by_pack.get(query.pack, []))
    if query.state in ("dispatched", "in_progress"):
        return state.recent(time.time())
    return reversed(state.dispatches)


def _matching(state: RelayState, dispatches: Iterable[Dispatch], query: JobQuery) -> Iterator[Job]:
    now, owner = time.time(), query.owner and fold_owner(query.owner)
    for dispatch in dispatches:
        subject = dispatch.subject
        if owner and owner != owner_of_pack(subject.pack):
            continue
        if query.digest not in (None, subject.digest):
            continue
        for name, id in sorted(dispatch.jobs.items()):
            if query.subscriber in (None, name):
                job = state.job(id, now)
                shown = query.subscriber or job.vouched.level > NOTIFIED
                if shown and query.state in (None, job.vouched.state):
                    yield job


def _reasons(holding: Iterable[Job]) -> dict[str, str]:
    checks = defaultdict(list)
    for job in holding:
        vouched = job.vouched
        checks[vouched.subject.pack].append(
            f"the L4 check `{vouched.subscriber}` of {vouched.subject.pack} {_STANDING[job.status]}"
        )
    return {pack: "; ".join(sorted(each)) for pack, each in checks.items()}
