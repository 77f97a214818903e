"""`relay work`: a subscriber polls for its jobs, proves each Pack here, and reports."""

import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path

from scellis.entities.errors import Problem, ScellisError
from scellis.packs.keys import Key, local_keys
from scellis.project.session import Session
from scellis.registry.client.credentials import publishing_key
from scellis.registry.client.relay_link import RelayLink
from scellis.registry.protocol.relay import MOST_JOBS, NOTIFIED, Job, JobQuery, Reported, State
from scellis.registry.protocol.routes import DEFAULT
from scellis.runtime.devices import ADAPTER_HINT, Profile, choose_device
from scellis.subscribing.job_notes import JobNotes, job_notes
from scellis.subscribing.judging import broken, judge

MOST_CRASHES = 3
LONGEST_PAUSE = 60  # seconds, before another try at a poll or at a job

Sessions = Callable[[], AbstractContextManager[Session]]


def work(sessions: Sessions, name: str | None, interval: float | None) -> Iterator[Job | Problem]:
    """Each job that it completes, and each setback. Without an interval it polls once."""
    with sessions() as session:
        home = session.options.home
        name = name or _only_key(home)
        key = publishing_key(home, name)
        device = _adapter(session)
        link = RelayLink(session.registries.link(DEFAULT, "a subscriber's work"))
        with job_notes(home, link.url, name) as notes:
            _keep_to(device, session, notes)
            subscriber = _Subscriber(name, key, link, notes, sessions)
            yield from subscriber.take_turn() if interval is None else subscriber.poll(interval)


@dataclass
class _Subscriber:
    name: str
    key: Key
    link: RelayLink
    notes: JobNotes
    sessions: Sessions
    waits: dict[str, tuple[float, float]] = field(default_factory=dict)  # until when, how long

    def poll(self, interval: float) -> Iterator[Job | Problem]:
        pause = interval
        while True:
            try:
                yield from self.take_turn()
                pause = interval
            except ScellisError as error:
                if error.code not in ("failed", "limit"):  # Waiting mends only an outage.
                    raise
                yield error.problems[0]
                pause = max(interval, min(2 * pause, LONGEST_PAUSE))
            time.sleep(pause)

    def take_turn(self) -> Iterator[Job | Problem]:
        """A job that meets a setback waits, longer each time, and holds up no other."""
        jobs = self._open_jobs()
        self.waits = {job.id: self.waits[job.id] for job in jobs if job.id in self.waits}
        for job in jobs:
            until, waited = self.waits.get(job.id, (0, 0.5))
            if time.monotonic() < until:
                continue
            try:
                if done := self._complete(job):
                    yield done
            except (ScellisError, OSError) as error:
                pause = min(2 * waited, LONGEST_PAUSE)
                self.waits[job.id] = time.monotonic() + pause, pause
                yield _setback(job, error)

    def _open_jobs(self) -> list[Job]:
        """Those begun here, then the new ones; the oldest first."""
        begun = self._listed("in_progress") if self.notes else []
        jobs = [job for job in begun if job in self.notes] + self._listed("dispatched")
        self.notes.keep_only(jobs)
        return jobs

    def _listed(self, state: State) -> list[Job]:
        jobs = self.link.jobs(JobQuery(subscriber=self.name, state=state, limit=MOST_JOBS))
        return [job for job in reversed(jobs) if job.vouched.level > NOTIFIED]

    def _complete(self, job: Job) -> Job | None:
        with self.sessions() as session:
            _keep_to(device := _adapter(session), session, self.notes)
            if job.vouched.state == "dispatched" and not self._begin(job):
                return None
            reported = self._verdict(session, job, device)
        done = self.link.report(job, self.key, "completed", reported)
        self.notes.drop(job)
        return done

    def _begin(self, job: Job) -> bool:
        """Noted first: if the answer is lost, the next poll finds the job in progress and ours."""
        self.notes.note(job)
        try:
            self.link.report(job, self.key, "in_progress")
        except ScellisError as error:
            if error.code != "input":
                raise
            self.notes.drop(job)  # Another of this subscriber's machines was faster.
            return False
        return True

    def _verdict(self, session: Session, job: Job, device: Profile) -> Reported:
        if (crashes := self.notes.crashes(job)) >= MOST_CRASHES:
            message = f"`scellis relay work` died {crashes} times while it had this Pack"
            return broken(job.vouched.subject, device, "crash", message)
        self.notes.note(job, crashes + 1)
        try:
            with tempfile.TemporaryFile() as archive:
                self.link.download(job, self.key, archive)
                return judge(session, job, archive, device)
        finally:
            self.notes.note(job, crashes)


def _adapter(session: Session) -> Profile:
    """Asked for each job: one that has lost its device must not blame the Pack, nor pass it."""
    if (device := choose_device(session.options.device)) is None:
        message = "a subscriber proves on a WebGPU adapter, and none is in use"
        raise ScellisError.of("failed", message, f"drop `--device reference`, or {ADAPTER_HINT}")
    return device


def _keep_to(device: Profile, session: Session, notes: JobNotes) -> None:
    """When a driver breaks, `auto` finds the next adapter, whose pass would say nothing of it."""
    chosen = session.options.device not in ("auto", "webgpu")
    notes.keep_to(device.name.rpartition("-")[0], chosen=chosen)  # whatever the driver's version


def _only_key(home: Path) -> str:
    if len(keys := local_keys(home)) != 1:
        message = f"which subscriber is this? This machine has {len(keys)} keys, not one"
        raise ScellisError.of("input", message, "name it: `scellis relay work NAME`")
    return keys[0].owner


def _setback(job: Job, error: ScellisError | OSError) -> Problem:
    cause = error.problems[0] if isinstance(error, ScellisError) else Problem("failed", str(error))
    message = f"the job {job.id} on {job.vouched.subject.pack} stays open: {cause.message}"
    return Problem(cause.code, message, hint=cause.hint)
