"""The relay's only truth: numbered entries in the registry's storage, beside the log.

Storage decides who wrote entry n. A process that loses reads on and decides again, so each
transition is judged against all that any replica did before it.

Each full run of entries is also kept as one segment, which spares a starting process a request for
each. The entries stay: a replica that lags would otherwise write a number for the second time.
"""

import gzip
import threading
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import msgspec

from scellis.registry.ledger.objects import RELAY_JOURNAL, RELAY_SEGMENTS, RESTORE
from scellis.registry.ledger.refusals import DamagedDataError
from scellis.registry.ledger.storage import Storage
from scellis.registry.relay.entries import Entry
from scellis.registry.relay.state import RelayState

SEGMENT_ENTRIES = 256

_decoder: msgspec.json.Decoder[Entry] = msgspec.json.Decoder(Entry)


class Journal:
    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._state, self._length = RelayState(), 0
        self._loose: list[bytes] = []  # the entries since the last segment
        self._reading, self._writing = threading.Lock(), threading.Lock()

    @property
    def holding(self) -> bool:
        """Whether a release was held when the storage was last read. It never waits."""
        return bool(self._state.holding)

    @contextmanager
    def state(self) -> Iterator[RelayState]:
        """With all that any process has written. It stands still for the block."""
        while (data := self._storage.get(_key(number := self._length))) is not None:
            self._take(number, self._segment(number, data) or [data])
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
                if self._storage.create(_key(number), data := msgspec.json.encode(entry)):
                    self._take(number, [data])
                    return True

    def _take(self, start: int, lines: list[bytes]) -> None:
        entries = [_decode(data, number) for number, data in enumerate(lines, start)]
        with self._reading:
            if start != self._length:
                return
            for entry in entries:
                self._state.apply(entry)
            self._length += len(entries)
            self._loose += lines
            if len(self._loose) < SEGMENT_ENTRIES:
                return
            full, self._loose = self._loose, []
        if len(lines) < SEGMENT_ENTRIES:
            with suppress(OSError):  # The next process to start makes it.
                self._storage.create(_segment_key(start), gzip.compress(b"\n".join(full), mtime=0))

    def _segment(self, start: int, first: bytes) -> list[bytes] | None:
        """The entries from `start` on, if a sound segment begins there."""
        if start % SEGMENT_ENTRIES == 0 and (data := self._storage.get(_segment_key(start))):
            with suppress(OSError, EOFError, zlib.error):
                lines = gzip.decompress(data).split(b"\n")
                if len(lines) == SEGMENT_ENTRIES and lines[0] == first:
                    return lines
        return None


def _key(number: int) -> str:
    return f"{RELAY_JOURNAL}/{number}"


def _segment_key(number: int) -> str:
    return f"{RELAY_SEGMENTS}/{number // SEGMENT_ENTRIES}"


def _decode(data: bytes, number: int) -> Entry:
    try:
        return _decoder.decode(data)
    except (ValueError, RecursionError) as error:
        message = f"the registry's {_key(number)} is damaged, or a newer Scellis wrote it: {error}"
        raise DamagedDataError.of("integrity", message, RESTORE) from None
