"""A source that brings each entity's files along with it."""

from collections.abc import Collection, Mapping

from scellis.entities.trust import Tier
from scellis.registry.client import Registries
from scellis.registry.gathering import SyncReport
from scellis.resolver.source import Found


class Syncing:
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
