"""What the journal's entries add up to. No I/O."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from msgspec.structs import replace

from scellis.entities.errors import ScellisError
from scellis.registry.protocol.relay import BLOCKING, JOB_SECONDS, NOTIFIED, Job, Subject, Vouched
from scellis.registry.relay import entries
from scellis.registry.relay.entries import Assignment, Entry, Subscription

LEASE_SECONDS = 30  # after which another process takes over an attempt that never ended
LONGEST_PAUSE = 900


@dataclass
class Dispatch:
    """The jobs of one release or candidate."""

    subject: Subject
    archive: str | None
    jobs: dict[str, str] = field(default_factory=dict)  # the last attempt, by subscriber


class Delivery(NamedTuple):
    attempts: int
    due: float


class RelayState:
    def __init__(self) -> None:
        self.subscriptions: dict[str, Subscription] = {}
        self.listed_since: dict[str, float] = {}  # by identity
        self.position = 0  # Every publish before it in the log has its jobs.
        self.dispatches: list[Dispatch] = []  # oldest first
        self.by_subject: dict[Subject, Dispatch] = {}
        self.by_pack: defaultdict[str, list[Dispatch]] = defaultdict(list)
        self.holding: set[str] = set()  # the jobs that hold a release
        self.undelivered: dict[str, Delivery] = {}  # by job
        self._jobs: dict[str, Job] = {}
        self._assigned: dict[Subject, float] = {}  # when each last got a job, in that order

    def subscription(self, name: str) -> Subscription:
        if name not in self.subscriptions:
            message = f"this registry has no subscriber {name!r:.100}"
            raise ScellisError.of("unresolved", message, "its operator keeps the allow-list")
        return self.subscriptions[name]

    def lists(self, identity: str) -> bool:
        return any(each.identity == identity for each in self.subscriptions.values())

    def follower(self, name: str, pack: str) -> Subscription | None:
        """The subscription of this name, if it still follows the Pack's owner."""
        found = self.subscriptions.get(name)
        return found if found and found.follows(pack) else None

    def job(self, id: str, now: float) -> Job:
        """A time-out follows from the clock, so no process has to be running to record it."""
        if (job := self._jobs.get(id)) is None:
            raise ScellisError.of("unresolved", f"this registry has no job {id!r:.100}")
        if job.reported is None and now - job.vouched.dispatched >= JOB_SECONDS:
            return replace(job, vouched=replace(job.vouched, state="timed_out"))
        return job

    def recent(self, now: float) -> Iterator[Dispatch]:
        """Those that can have an open job, newest first. So a poll doesn't cost all history."""
        for subject, time in reversed(self._assigned.items()):
            if now - time >= 2 * JOB_SECONDS:  # Replicas' clocks may differ.
                return
            yield self.by_subject[subject]

    def is_last_attempt(self, job: Job) -> bool:
        return self.by_subject[job.vouched.subject].jobs[job.vouched.subscriber] == job.id

    def apply(self, entry: Entry) -> None:
        match entry:
            case entries.Subscribed(subscription=subscription):
                if not self.lists(subscription.identity):
                    self.listed_since[subscription.identity] = entry.time
                self.subscriptions[subscription.name] = subscription
                self.position = max(self.position, entry.position)
                self._limit_jobs(subscription.name)
            case entries.Unsubscribed():
                del self.subscriptions[entry.name]
                self._limit_jobs(entry.name)
            case entries.Dispatched():
                self._dispatch(entry)
            case entries.Rerun():
                before = self._jobs[entry.previous].vouched
                self.holding.discard(entry.previous)
                self.undelivered.pop(entry.previous, None)
                self._assign(entry.assignment, before.subject, entry.time, before.attempt + 1)
            case entries.Started(time=time, identity=identity):
                self._vouch(entry.job, state="in_progress", started=time, identity=identity)
                self.undelivered.pop(entry.job, None)
            case entries.Completed(time=time, identity=identity):
                self._vouch(entry.job, state="completed", completed=time, identity=identity)
                self._jobs[entry.job] = replace(self._jobs[entry.job], reported=entry.reported)
                if self._jobs[entry.job].passed:
                    self.holding.discard(entry.job)
            case entries.Sending() | entries.Sent():
                self._schedule(entry)

    def _dispatch(self, entry: entries.Dispatched) -> None:
        dispatch = self.by_subject[entry.subject] = Dispatch(entry.subject, entry.archive)
        self.dispatches.append(dispatch)
        self.by_pack[entry.subject.pack].append(dispatch)
        for assignment in entry.assignments:
            self._assign(assignment, entry.subject, entry.time, 1)
        if entry.position is not None:
            self.position = entry.position + 1

    def _assign(self, assignment: Assignment, subject: Subject, time: float, attempt: int) -> None:
        id, name, level = assignment.job, assignment.subscriber, assignment.level
        self._jobs[id] = Job(id, Vouched(name, level, subject, time, attempt))
        self.by_subject[subject].jobs[name] = id
        self._assigned[subject] = max(time, self._assigned.pop(subject, time))
        if level == BLOCKING and not subject.candidate:
            self.holding.add(id)
        if self.subscriptions[name].webhook:
            self.undelivered[id] = Delivery(0, time)

    def _limit_jobs(self, name: str) -> None:
        """A job's level only falls, so raising a subscriber takes back no release."""
        for id in (each.jobs[name] for each in self.dispatches if name in each.jobs):
            vouched = self._jobs[id].vouched
            follower = self.follower(name, vouched.subject.pack)
            if (level := follower.level if follower else NOTIFIED) < vouched.level:
                self._vouch(id, level=level)
                self.holding.discard(id)
            if not (follower and follower.webhook):
                self.undelivered.pop(id, None)

    def _vouch(self, id: str, **fields: Any) -> None:
        self._jobs[id] = replace(self._jobs[id], vouched=replace(self._jobs[id].vouched, **fields))

    def _schedule(self, entry: entries.Sending | entries.Sent) -> None:
        if (delivery := self.undelivered.get(entry.job)) is None:
            return
        if isinstance(entry, entries.Sending):
            self.undelivered[entry.job] = Delivery(
                delivery.attempts + 1, entry.time + LEASE_SECONDS
            )
        elif entry.fault is None:
            del self.undelivered[entry.job]
        else:
            pause = min(2 ** (delivery.attempts - 1), LONGEST_PAUSE)
            self.undelivered[entry.job] = delivery._replace(due=entry.time + pause)
