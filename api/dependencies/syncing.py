"""`sync`: locking through a source that brings each entity's files along with it."""

from collections.abc import Collection, Mapping

from msgspec.structs import asdict

from scellis.dependencies.locking import LockReport, after_merge, lock
from scellis.entities.trust import Tier
from scellis.project.session import Session
from scellis.registry.client.keeping import SyncReport
from scellis.registry.client.registries import Registries
from scellis.resolver.source import Found


class Synced(LockReport, frozen=True):
    files: int
    fetched: int  # of those, because they were absent or damaged
    size: int  # in bytes, of the fetched ones


def sync(session: Session) -> Synced:
    session = session if session.options.locked else after_merge(session)
    syncing = _Syncing(session.registries)
    report = lock(session, syncing)
    return Synced(**asdict(report), **asdict(syncing.report))


class _Syncing:
    """With a current lock, resolving through this costs one request for everything."""

    def __init__(self, registries: Registries) -> None:
        self._registries = registries
        self.report = SyncReport()

    def closures(self, locked: Mapping[str, Tier], new: Collection[str]) -> Found:
        found, report = self._registries.install(locked, new)
        self.report.files = max(self.report.files, report.files)
        self.report.fetched += report.fetched
        self.report.size += report.size
        return found
