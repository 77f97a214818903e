"""Which process proves a Pack, agreed through the storage, and how that ended.

`reviews/<the Pack's digest>/<n>` is a chain of claims, of which the last counts. Creating the next
one takes or renews it. Claims only save work: tiers are decided in the log, so two processes that
both believe to hold one do no harm.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Literal

import msgspec
from msgspec import Struct

from scellis.registry.ledger.objects import numbers_in
from scellis.registry.ledger.storage import Storage

LEASE_SECONDS = 15.0


class Claim(Struct, frozen=True):
    format: Literal[1] = 1
    until: float = 0  # seconds since the epoch
    notes: dict[str, str] | None = None  # once the proofs are over: by pin, why it failed

    @property
    def held(self) -> bool:
        return self.until > time.time()

    @property
    def over(self) -> bool:
        return self.notes is not None


class Claims:
    """One Pack's chain, as it was when this was made."""

    def __init__(self, storage: Storage, pack_digest: str) -> None:
        self._storage, self._folder = storage, f"reviews/{pack_digest.removeprefix('sha256:')}"
        self._number = max(numbers_in(storage, self._folder), default=-1)
        self.last = Claim()
        if self._number >= 0:
            with suppress(msgspec.DecodeError):  # What is damaged is open again.
                data = storage.get(f"{self._folder}/{self._number}") or b""
                self.last = msgspec.json.decode(data, type=Claim)

    def add(self, claim: Claim) -> bool:
        """False if another process has added one first."""
        key = f"{self._folder}/{self._number + 1}"
        if won := self._storage.create(key, msgspec.json.encode(claim)):
            self._number, self.last = self._number + 1, claim
        return won

    def take(self) -> bool:
        return self.add(Claim(until=time.time() + LEASE_SECONDS))

    @contextmanager
    def renewing(self) -> Iterator[None]:
        done = threading.Event()

        def renew() -> None:
            while not done.wait(LEASE_SECONDS / 3):
                with suppress(OSError):
                    self.take()

        (thread := threading.Thread(target=renew, name="claim", daemon=True)).start()
        try:
            yield
        finally:
            done.set()
            thread.join()
