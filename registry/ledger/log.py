"""The append-only log: batches in storage, their Merkle tree in memory, and their index.

Storage decides who wrote batch n. All else follows from reading batches in order, whoever wrote
them, so a process that crashed or lost a race just reads on. A process has one writer at a time,
which commits all the appends that wait as one batch. A checkpoint is signed only for what is
durably committed, so that no two of them can disagree.
"""

import errno
import sqlite3
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import NamedTuple

from scellis.entities.blobs import Content
from scellis.entities.errors import ScellisError
from scellis.packs.keys import Key
from scellis.registry.ledger.following import Follower
from scellis.registry.ledger.objects import RESTORE, Batch, Objects
from scellis.registry.ledger.refusals import DamagedDataError
from scellis.registry.ledger.seals import seal, signs
from scellis.registry.ledger.storage import FolderStorage
from scellis.registry.ledger.view import Holds, View
from scellis.registry.protocol.checkpoints import Checkpoint, sign_checkpoint
from scellis.registry.protocol.events import Event, encode_event
from scellis.registry.protocol.merkle import Tree

RENEW_SECONDS = 60

Decide = Callable[[View], Sequence[Event]]


class _Signed(NamedTuple):
    size: int
    time: int
    note: bytes


class _Append(NamedTuple):
    decide: Decide
    size: int  # of the log for which it gave the events
    events: Sequence[Event]
    bundles: list[str]
    outcome: Future[bool]


class Log:
    """Given only a public key, it is read-only: it can `adopt`, but not `append`."""

    def __init__(self, objects: Objects, index_path: Path, key: Key | str) -> None:
        self._objects, self._index_path = objects, index_path
        self._key = None if isinstance(key, str) else key
        self.public_key = key if isinstance(key, str) else key.public
        self.storage = objects.storage
        self.holds: Holds | None = None  # Its views ask this which Packs are held.
        self._waiting: deque[_Append] = deque()
        self._writing = threading.Lock()
        self._growing = threading.Lock()
        self._signed = _Signed(-1, 0, b"")
        self._follower = Follower(objects, index_path, self.public_key)

    @property
    def read_only(self) -> bool:
        return self._key is None

    @property
    def tree(self) -> Tree:
        return self._follower.tree

    def view(self) -> View:
        """The log as it is now, with all that any writer has committed."""
        follower = self._follower
        if follower.index.gone or self.storage.size(f"log/{follower.batches}") is not None:
            with self._growing, _index_faults():
                if self._follower.index.gone:
                    self._replace_follower()
                (follower := self._follower).catch_up()
        return View(follower.index, self._objects, follower.size, self.holds)

    def settled_size(self) -> int | None:
        """The log's size, if a look at a local folder shows that nothing is new. It never waits.

        While a Pack is held there is none, since answers then change without the log.
        """
        follower = self._follower
        batches, size = follower.batches, follower.size  # `take` sets them in the other order.
        if self.holds and not self.holds.none_at(size):
            return None
        local = isinstance(self.storage, FolderStorage)
        return size if local and self.storage.size(f"log/{batches}") is None else None

    def checkpoint(self, size: int) -> bytes:
        """The signed note for a view that was just taken. The key renews its time as it ages."""
        if self._key is None:
            if note := dict(self._follower.notes.copy()).get(size):
                return note
            raise OSError(errno.EAGAIN, "this copy has no checkpoint yet")
        signed, now = self._signed, int(time.time())
        if signed.size != size or abs(now - signed.time) >= RENEW_SECONDS:
            if size > max(signed.size, 0):
                self.storage.settle("log")  # Another writer's batch shows before it is durable.
            note = sign_checkpoint(Checkpoint(size, self.tree.root(size), now), self._key)
            signed = self._signed = _Signed(size, now, note)
        return signed.note

    def append(self, decide: Decide, blobs: Iterable[Content] = ()) -> bool:
        """Commit the events that `decide` gives for the present log; False if it gives none.

        When this returns they are durable, and so are the blobs. If `decide` refuses at once,
        nothing was written. Whenever other events come first it is asked again, on any thread, so
        it must change nothing, and read the log only through the view that it is given.
        """
        self.check_writable()
        if not (events := decide(view := self.view())):
            return False
        mine = _Append(decide, view.size, events, self._objects.put_blobs(blobs), Future())
        self._waiting.append(mine)
        with self._writing:
            if not mine.outcome.done():
                self._write([self._waiting.popleft() for _ in range(len(self._waiting))])
        return mine.outcome.result()

    def adopt(self, first: int, leaves: list[bytes], note: bytes, blobs: Iterable[Content]) -> bool:
        """Commit a copy of the leaves from position `first` on, with the note that signs them.

        False if the log doesn't end at `first`. With no leaves, this stores a fresher note.
        """
        self.view()
        with self._growing, self._follower.extended(leaves) as tree:
            number = self._follower.batches
            if first != self._follower.size:
                return False
            if not signs(Batch(1, leaves, [], checkpoint=note), tree, self.public_key):
                message = "the checkpoint doesn't sign this log with the new events"
                raise ScellisError.of("integrity", message)
        batch = Batch(1, leaves, self._objects.put_blobs(blobs), checkpoint=note)
        won = self._objects.commit(number, batch)
        self.view()
        return won

    def close(self) -> None:
        self._follower.index.release()

    def _write(self, group: list[_Append]) -> None:
        try:
            with _index_faults():
                while (outcomes := self._attempt(group)) is None:
                    pass
        except Exception as error:
            outcomes = [error] * len(group)
        for each, outcome in zip(group, outcomes, strict=True):
            if isinstance(outcome, Exception):
                each.outcome.set_exception(outcome)
            else:
                each.outcome.set_result(outcome)

    def _attempt(self, group: list[_Append]) -> list[bool | Exception] | None:
        """None if another writer came first. Until then even a refusal is not final."""
        self.view()
        with self._growing:
            follower = self._follower
            number = follower.batches
            outcomes, leaves, bundles = self._decide(group, follower)
            with follower.extended(leaves) as tree:
                batch = Batch(1, leaves, bundles, seal(tree, self.check_writable()))
        if not leaves:
            return outcomes
        if not self._objects.commit(number, batch):
            return None
        # The batch is durable, whether or not the index has room for it.
        with self._growing, suppress(OSError, sqlite3.OperationalError):
            if self._follower.batches == number:
                self._follower.take(batch)
        return outcomes

    def _decide(
        self, group: list[_Append], follower: Follower
    ) -> tuple[list[bool | Exception], list[bytes], list[str]]:
        """Each append sees the events of those before it, though none is committed yet."""
        outcomes: list[bool | Exception] = []
        leaves: list[bytes] = []
        bundles: list[str] = []
        # If another process has indexed further, this view is wrong, but its batch will lose.
        with follower.index.rehearsal() if len(group) > 1 else nullcontext():
            for number, each in enumerate(group, follower.batches):
                view = View(follower.index, self._objects, follower.size + len(leaves))
                unchanged = view.size == each.size and not leaves
                try:
                    events = each.events if unchanged else each.decide(view)
                except Exception as error:  # It is its caller's, and no reason to fail the others.
                    outcomes.append(error)
                    continue
                outcomes.append(bool(events))
                if added := [encode_event(event) for event in events]:
                    leaves += added
                    bundles += each.bundles
                    if each is not group[-1]:
                        follower.index.apply(number, view.size, Batch(1, added, each.bundles))
        return outcomes, leaves, bundles

    def _replace_follower(self) -> None:
        old = self._follower
        self._index_path.parent.mkdir(parents=True, exist_ok=True)
        new = Follower(self._objects, self._index_path, self.public_key, afresh=old.index.torn)
        if new.size < old.size:
            raise DamagedDataError.of("integrity", f"log/{new.batches} is missing", RESTORE)
        if new.tree.root(old.size) != old.tree.root(old.size):
            raise DamagedDataError.of("integrity", "the storage now holds another log", RESTORE)
        self._follower = new  # The old one's connections close with the last view that uses them.

    def check_writable(self) -> Key:
        if self._key is None:
            message = "this registry is a read-only mirror"
            hint = "write to its origin, then run `scellis registry mirror` again"
            raise ScellisError.of("forbidden", message, hint)
        return self._key


@contextmanager
def _index_faults() -> Iterator[None]:
    """SQLite has an error of its own for a full or failing disk."""
    try:
        yield
    except sqlite3.OperationalError as error:
        raise OSError(errno.EIO, str(error)) from error
