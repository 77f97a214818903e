"""The relay's only truth: numbered entries in the registry's storage, beside the log.

Storage decides who wrote entry n. A process that loses reads on and decides again, so each
transition is judged against all that any replica did before it.
"""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import msgspec

from scellis.registry.ledger.objects import RELAY_JOURNAL, RESTORE
from scellis.registry.ledger.refusals import DamagedDataError
from scellis.registry.ledger.storage import Storage
from scellis.registry.relay.entries import Entry
from scellis.registry.relay.state import RelayState

_decoder: msgspec.json.Decoder[Entry] = msgspec.json.Decoder(Entry)


class Journal:
    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._state, self._length = RelayState(), 0
        self._reading, self._writing = threading.Lock(), threading.Lock()

    @property
    def holding(self) -> bool:
        """Whether a release was held when the storage was last read. It never waits."""
        return bool(self._state.holding)

    @contextmanager
    def state(self) -> Iterator[RelayState]:
        """With all that any process has written. It stands still for the block."""
        while (data := self._storage.get(_key(number := self._length))) is not None:
            self._take(number, _decode(data, number))
        with self._reading:
            yield self._state

    def append(self, decide: Callable[[RelayState], Entry | None]) -> bool:
        """False if `decide` gives no entry. It is asked again whenever another comes first."""
        with self._writing:
            while True:
                with self.state() as state:
                    number, entry = self._length, decide(state)
                if entry is None:
                    return False
                if self._storage.create(_key(number), msgspec.json.encode(entry)):
                    self._take(number, entry)
                    return True

    def _take(self, number: int, entry: Entry) -> None:
        with self._reading:
            if number == self._length:
                self._state.apply(entry)
                self._length += 1


def _key(number: int) -> str:
    return f"{RELAY_JOURNAL}/{number}"


def _decode(data: bytes, number: int) -> Entry:
    try:
        return _decoder.decode(data)
    except (ValueError, RecursionError) as error:
        message = f"the registry's {_key(number)} is damaged, or a newer Scellis wrote it: {error}"
        raise DamagedDataError.of("integrity", message, RESTORE) from None
