"""Dropping from the store what no lock on this machine names."""

import time
from contextlib import closing, suppress
from pathlib import Path

from msgspec import Struct

from scellis.packs.lock_list import digests_in, noted_locks
from scellis.packs.store import FOLDER, CorruptStoreError, Dropped, Store

ABANDONED_SECONDS = 3600  # A younger draft may belong to a download that is under way.


class Pruned(Struct, frozen=True):
    entities: int
    files: int  # with evidence and leftovers
    size: int  # in bytes
    locks: list[str]  # those whose entities were kept
    dry_run: bool


def prune(home: Path, *, everything: bool = False, dry_run: bool = False) -> Pruned:
    locks = [] if everything else noted_locks(home)
    named = {digest for lock in locks for digest in digests_in(lock)}
    with closing(Store(home)) as store:
        try:
            dropped = store.keep_only(named, dry_run=dry_run)
        except CorruptStoreError:
            if not everything or dry_run:
                raise
            store.discard()
            dropped = store.keep_only(named)
    dropped = _with_abandoned(dropped, home / FOLDER, dry_run)
    return Pruned(*dropped, [str(lock) for lock in locks], dry_run)


def _with_abandoned(dropped: Dropped, folder: Path, dry_run: bool) -> Dropped:
    entities, files, size = dropped
    for draft in folder.glob(".*.draft*"):
        with suppress(FileNotFoundError):
            if time.time() - (status := draft.stat()).st_mtime > ABANDONED_SECONDS:
                if not dry_run:
                    draft.unlink()
                files, size = files + 1, size + status.st_size
    return Dropped(entities, files, size)
