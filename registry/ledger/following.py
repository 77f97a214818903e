"""Reading batches in order, whoever wrote them, into a Merkle tree and a shared index.

Processes on one machine share the index's file, and anyone may delete it at any time. So an index
is bound to the very files that it opened, and a follower whose files are gone is replaced.
"""

import errno
import sqlite3
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock
from sqlite_utils import Database

from scellis.registry.ledger.index import Index
from scellis.registry.ledger.objects import RESTORE, Batch, Objects, numbers_in
from scellis.registry.ledger.refusals import DamagedDataError
from scellis.registry.ledger.seals import signs
from scellis.registry.protocol.merkle import Tree, leaf_hash

RECENT_NOTES = 256


class SharedIndex(Index):
    def __init__(self, path: Path, objects: Objects) -> None:
        super().__init__(path, objects)
        self._paths = [Path(f"{path}{suffix}") for suffix in ("", "-wal", "-shm")]
        self._inodes: list[int | None] | None = None
        self._checked = threading.local()

    def bind(self) -> None:
        # An open connection keeps all three files in place, and their inodes from being reused.
        self._anchor = sqlite3.connect(self._paths[0], timeout=60, check_same_thread=False)
        [(version,)] = self._anchor.execute("PRAGMA user_version").fetchall()
        self._inodes = self._inodes_now()
        if not version or None in self._inodes:
            self.release()
            raise OSError(errno.ESTALE, "its index was deleted while it was being opened")

    def release(self) -> None:
        self.close()
        self._anchor.close()

    @property
    def gone(self) -> bool:
        return self._inodes is not None and self._inodes != self._inodes_now()

    @property
    def torn(self) -> bool:
        """Whether the database is still there, but not its write-ahead log."""
        return self.gone and self._inodes is not None and self._inodes[0] == self._inodes_now()[0]

    @contextmanager
    def rehearsal(self) -> Iterator[None]:
        """What this thread applies in the block, it alone sees, and only until the block ends."""
        connection = self._db.conn
        connection.execute("BEGIN IMMEDIATE")
        try:
            yield
        finally:
            connection.rollback()

    def _inodes_now(self) -> list[int | None]:
        return [_inode(path) for path in self._paths]

    @property
    def _db(self) -> Database:
        """A thread's first connection must not be to a successor, which may be half built."""
        if hasattr(self._checked, "bound"):
            return super()._db
        if not self.gone:
            db = super()._db
            if not self.gone:
                self._checked.bound = True
                return db
            self.close()
        raise OSError(errno.ESTALE, "its index is being rebuilt")


class Follower:
    """Its caller sees to it that one thread at a time changes it."""

    def __init__(self, objects: Objects, path: Path, key: str, *, afresh: bool = False) -> None:
        self._objects, self._key = objects, key
        self.index = SharedIndex(path, objects)
        self.batches, self.tree = 0, Tree()
        self.notes: deque[tuple[int, bytes]] = deque(maxlen=RECENT_NOTES)  # a mirror's, by size
        with FileLock(path.with_suffix(".lock")):
            if afresh or not self._resume():
                self.index.reset()
            self.index.bind()
        self.size = len(self.tree)  # Readers stay below it, so the tree can grow ahead.
        # Writing into a gap would fork the log, so a rebuild looks past the first absent batch.
        stored = [] if self.batches else numbers_in(objects.storage, "log")
        self.catch_up()
        if stored and stored[-1] >= self.batches:
            message = f"log/{self.batches} is missing, though log/{stored[-1]} is there"
            raise DamagedDataError.of("integrity", message, RESTORE)

    def catch_up(self) -> None:
        while batch := self._objects.batch(self.batches):
            self.take(batch)

    def take(self, batch: Batch) -> None:
        with self.extended(batch.events):
            if not signs(batch, self.tree, self._key):
                message = f"log/{self.batches} is damaged, or another key than this one signed it"
                raise DamagedDataError.of("integrity", message, RESTORE)
            self.index.apply(self.batches, self.size, batch)
            self.notes.append((len(self.tree), batch.checkpoint))
            self.size = len(self.tree)
            self.batches += 1

    @contextmanager
    def extended(self, leaves: list[bytes]) -> Iterator[Tree]:
        """The tree as it would be with these leaves."""
        try:
            self.tree.extend(map(leaf_hash, leaves))
            yield self.tree
        finally:
            self.tree.truncate(self.size)

    def _resume(self) -> bool:
        """Start from the index if it is of this very log."""
        with suppress(sqlite3.DatabaseError):
            if self.index.current:
                batches, leaves = self.index.leaves()
                if not batches:
                    return not leaves
                tree, last = Tree(leaves), self._objects.batch(batches - 1)
                if last and signs(last, tree, self._key):
                    self.batches, self.tree = batches, tree
                    self.notes.append((len(tree), last.checkpoint))
                    return True
        return False


def _inode(path: Path) -> int | None:
    try:
        return path.stat().st_ino
    except FileNotFoundError:
        return None
