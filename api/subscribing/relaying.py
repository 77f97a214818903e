"""The relay as an author and a subscriber use it: candidates, checks, and the work on them."""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path

from msgspec import Struct

from scellis.entities.errors import Problem, ScellisError
from scellis.entities.names import pack_name_fault
from scellis.project.session import Session
from scellis.registry.client.checks import failures_of, holds_back
from scellis.registry.client.relay_link import RelayLink
from scellis.registry.protocol.relay import MOST_JOBS, Job, JobQuery, Reported, Trial, Vouched


class Check(Struct, frozen=True):
    """A job, as its Pack's author needs it."""

    id: str
    status: str
    holds: bool  # whether it keeps the release out of new locks
    vouched: Vouched
    reported: Reported | None
    reproduce: list[str]  # for each of the reported failures

    @classmethod
    def of(cls, job: Job) -> "Check":
        commands = [command for _, command in failures_of(job)]
        return cls(job.id, job.status, holds_back(job), job.vouched, job.reported, commands)


class Status(Struct, frozen=True):
    pack: str
    registry: str  # its URL
    checks: list[Check]  # newest first, of releases and candidates


class Relay:
    def __init__(self, session: Callable[[], AbstractContextManager[Session]]) -> None:
        self._session = session

    def offer(self, file: str | os.PathLike[str] | None = None) -> Trial:
        """Send the workspace's Pack, or a file, through the gates as a candidate."""
        from scellis.authoring.publishing import gated

        with self._session() as session:
            pack = gated(session, None if file is None else Path(file))
            link = RelayLink(session.registries.link(pack.manifest.owner, "a candidate"))
            return link.send_candidate(pack, session.options.home)

    def status(self, pack: str | None = None) -> Status:
        """The checks of one version of a Pack, by default the workspace's; or of all its recent."""
        with self._session() as session:
            pack = pack or session.snapshot.config.pack.pin
            name, marked, version = pack.partition("@")
            if pack_name_fault(name) or (marked and not version.isdecimal()):
                hint = "name one like ada/activations@2, or ada/activations"
                raise ScellisError.of("input", f"{pack!r:.200} is not a Pack", hint)
            owner = name.partition("/")[0]
            link = RelayLink(session.registries.link(owner, "a Pack's checks"))
            query = JobQuery(owner=owner, pack=pack if marked else None, limit=MOST_JOBS)
            jobs = [j for j in link.jobs(query) if j.vouched.subject.pack.startswith(f"{name}@")]
            return Status(pack, link.url, [*map(Check.of, jobs)])

    def work(
        self, subscriber: str | None = None, *, interval: float | None = None
    ) -> Iterator[Check | Problem]:
        """Do a subscriber's open jobs; with an `interval` in seconds, go on polling for more.

        Gives each job that it has completed, and a problem for each setback that it outlives.
        """
        from scellis.subscribing.polling import work

        for each in work(self._session, subscriber, interval):
            yield Check.of(each) if isinstance(each, Job) else each
