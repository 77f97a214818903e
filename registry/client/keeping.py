"""The files of one operation of the client: which are at hand, and keeping those that arrive."""

from collections.abc import Collection
from typing import TYPE_CHECKING

from msgspec import Struct

from scellis.entities.blobs import Content, size_of
from scellis.packs.store import Store, Transaction
from scellis.registry.client.downloads import discard

if TYPE_CHECKING:
    from scellis.registry.client.vendor import Vendor


class SyncReport(Struct):
    files: int = 0  # that the entities have
    fetched: int = 0  # of those, because they were absent or damaged
    size: int = 0  # in bytes, of the fetched ones


class Keeper:
    """To `mend` is to treat what is damaged in the store as absent."""

    def __init__(self, store: Store, vendor: "Vendor | None", *, mend: bool) -> None:
        self._store, self._vendor, self._mend = store, vendor, mend
        self._files: set[str] = set()
        self._kept: dict[str, int] = {}  # each one's size

    @property
    def report(self) -> SyncReport:
        return SyncReport(len(self._files), len(self._kept), sum(self._kept.values()))

    def may_have_large_files(self) -> bool:
        return self._vendor is not None or self._store.has_large_files()

    def lacking(self, digests: Collection[str], *, read: bool = True) -> set[str]:
        """With `read`, a file counts as present only if its content is right."""
        self._files.update(digests)
        others = set(self.unkept(digests))
        if self._vendor:
            vendored = self._vendor.files & others
            others -= vendored
            for digest in vendored if read else ():
                self._vendor.open(digest).verify()
        lacking = self._store.unusable(others) if read else self._store.absent(others)
        if lacking and read and not self._mend:
            for damaged in lacking - self._store.absent(lacking):
                self._store.open(damaged).verify()  # which refuses it
        return lacking

    def unkept(self, digests: Collection[str]) -> list[str]:
        return [digest for digest in digests if digest not in self._kept]

    def keep(self, transaction: Transaction, digest: str, content: Content) -> None:
        if digest in self._kept:  # by an attempt that broke off
            discard(digest, content)
            return
        transaction.put_blob(digest, content)
        self._files.add(digest)
        self._kept[digest] = size_of(content)
