"""Dropping from the store what no lock on this machine names."""

import time
from collections.abc import Collection
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from scellis.packs.lock_list import digests_in, noted_locks
from scellis.packs.store import FOLDER, LARGE_FILES, CorruptStoreError, Store

ABANDONED_SECONDS = 3600  # A younger draft may belong to a download that is under way.


class Pruned(Struct, frozen=True):
    entities: int
    files: int  # with evidence and leftovers
    size: int  # in bytes
    locks: list[str]  # those whose entities were kept
    dry_run: bool


class Dropped(NamedTuple):
    entities: int = 0
    files: int = 0
    size: int = 0  # in bytes


def prune(home: Path, *, everything: bool = False, dry_run: bool = False) -> Pruned:
    locks = [] if everything else noted_locks(home)
    named = {digest for lock in locks for digest in digests_in(lock)}
    with closing(Store(home)) as store:
        try:
            dropped = keep_only(store, home / FOLDER, named, dry_run=dry_run)
        except CorruptStoreError:
            if not everything or dry_run:
                raise
            store.discard()
            dropped = keep_only(store, home / FOLDER, named)
    dropped = _with_abandoned(dropped, home / FOLDER, dry_run)
    return Pruned(*dropped, [str(lock) for lock in locks], dry_run)


def keep_only(
    store: Store, folder: Path, named: Collection[str], *, dry_run: bool = False
) -> Dropped:
    """Drop all but the entities with these digests, their files and their evidence."""
    if not folder.exists():
        return Dropped()
    with store.transaction() as transaction:
        connection = transaction.flush()
        rows, needed = _unnamed(store, named)
        query = "SELECT digest, ifnull(length(data), 0) FROM blobs"
        blobs = {each: size for each, size in connection.execute(query) if each not in needed}
        large = {each: path.stat().st_size for each, path in _large_except(folder, needed).items()}
        if not dry_run:
            connection.executemany("DELETE FROM releases WHERE rowid = ?", zip(rows))
            connection.executemany("DELETE FROM blobs WHERE digest = ?", zip(blobs))
    if not dry_run and (rows or blobs or large):
        _release_space(store, folder)
    files = blobs | large
    return Dropped(len(rows), len(files), sum(rows.values()) + sum(files.values()))


def _unnamed(store: Store, named: Collection[str]) -> tuple[dict[int, int], set[str]]:
    """The size of each row of another entity, or a damaged one; and the blobs of the rest."""
    others, needed = {}, set[str]()
    for row, size, stored in store.rows():
        if stored and stored.release.entity.digest in named:
            needed.update(stored.release.entity.files.values(), [stored.evidence])
        else:
            others[row] = size
    return others, needed


def _release_space(store: Store, folder: Path) -> None:
    """Files go after their rows, and while no writer can be putting one in place."""
    with store.transaction() as transaction:
        rows = transaction.flush().execute("SELECT digest FROM blobs WHERE data IS NULL")
        for path in _large_except(folder, {digest for (digest,) in rows}).values():
            path.unlink()
    store.compact()


def _large_except(folder: Path, digests: Collection[str]) -> dict[str, Path]:
    paths = {f"sha256:{path.name}": path for path in folder.glob(LARGE_FILES)}
    return {digest: path for digest, path in paths.items() if digest not in digests}


def _with_abandoned(dropped: Dropped, folder: Path, dry_run: bool) -> Dropped:
    entities, files, size = dropped
    for draft in folder.glob(".*.draft*"):
        with suppress(FileNotFoundError):
            if time.time() - (status := draft.stat()).st_mtime > ABANDONED_SECONDS:
                if not dry_run:
                    draft.unlink()
                files, size = files + 1, size + status.st_size
    return Dropped(entities, files, size)
