"""The append-only log: batches in storage, their Merkle tree in memory, and their index.

Storage decides who wrote batch n. All else follows from reading batches in order, whoever wrote
them, so a process that crashed or lost a race just reads on.
"""

import sqlite3
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from scellis.entities.errors import ScellisError
from scellis.packs.keys import Key
from scellis.registry.checkpoints import Checkpoint, open_checkpoint, sign_checkpoint
from scellis.registry.events import Event, encode_event
from scellis.registry.index import Index
from scellis.registry.merkle import Tree, leaf_hash
from scellis.registry.objects import RESTORE, Batch, Objects
from scellis.registry.refusals import DamagedDataError
from scellis.registry.view import View

RENEW_SECONDS = 60


class _Signed(NamedTuple):
    size: int
    time: int
    note: bytes


class Log:
    def __init__(self, objects: Objects, index_path: Path, key: Key) -> None:
        self._objects, self._key = objects, key
        self._index = Index(index_path, objects)
        self._writing = threading.Lock()
        self._growing = threading.Lock()
        self._signed = _Signed(-1, 0, b"")
        self.public_key = key.public
        self._batches, self.tree = self._resume()
        self._size = len(self.tree)  # Readers stay below it, so the tree can grow ahead.
        self.view()

    def view(self) -> View:
        """The log as it is now, with all that any writer has committed."""
        if self._objects.batch(self._batches):
            with self._growing:
                while batch := self._objects.batch(self._batches):
                    self._take(batch)
        return View(self._index, self._objects, self._size)

    def checkpoint(self, size: int) -> bytes:
        """The signed note for a view that was just taken. Its time is renewed as it ages."""
        signed, now = self._signed, int(time.time())
        if signed.size != size or abs(now - signed.time) >= RENEW_SECONDS:
            signed = self._signed = _Signed(size, now, self._sign(size))
        return signed.note

    def append(
        self, decide: Callable[[View], Sequence[Event]], blobs: Iterable[bytes] = ()
    ) -> bool:
        """Commit the events that `decide` gives for the present log; False if it gives none.

        When this returns they are durable, and so are the blobs. If `decide` refuses, nothing
        was written. After losing a race it is asked again.
        """
        bundles = None
        with self._writing:
            while events := decide(view := self.view()):
                bundles = self._objects.put_blobs(blobs) if bundles is None else bundles
                if self._commit(view.size, [encode_event(each) for each in events], bundles):
                    self.view()
                    return True
        return False

    def close(self) -> None:
        self._index.close()

    def _commit(self, size: int, leaves: list[bytes], bundles: list[str]) -> bool:
        with self._growing:
            if size != self._size:
                return False
            number = self._batches
            self.tree.extend(map(leaf_hash, leaves))
            note = self._sign(len(self.tree))
            self.tree.truncate(size)
        return self._objects.commit(number, Batch(1, leaves, bundles, note))

    def _sign(self, size: int) -> bytes:
        return sign_checkpoint(Checkpoint(size, self.tree.root(size), int(time.time())), self._key)

    def _take(self, batch: Batch) -> None:
        try:
            self.tree.extend(map(leaf_hash, batch.events))
            if not self._signs(batch, self.tree):
                message = f"log/{self._batches} is damaged, or another key than this one signed it"
                raise DamagedDataError.of("integrity", message, RESTORE)
            self._index.apply(self._batches, self._size, batch)
            self._size = len(self.tree)
            self._batches += 1
        finally:
            self.tree.truncate(self._size)

    def _signs(self, batch: Batch, tree: Tree) -> bool:
        try:
            checkpoint = open_checkpoint(batch.checkpoint, self._key.public)
        except ScellisError:
            return False
        return (checkpoint.size, checkpoint.root) == (len(tree), tree.root(len(tree)))

    def _resume(self) -> tuple[int, Tree]:
        """Start from the index if it is of this very log, and else from nothing."""
        try:
            if self._index.current:
                batches, leaves = self._index.leaves()
                tree = Tree(leaves)
                last = self._objects.batch(batches - 1) if batches else None
                if self._signs(last, tree) if last else not leaves:
                    return batches, tree
        except sqlite3.DatabaseError:
            pass
        self._index.reset()
        return 0, Tree()
