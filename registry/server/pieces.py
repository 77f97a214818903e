"""Any part of a large blob, verified without reading the rest of it again.

A first reading checks the digest, and keeps the state of the hash at the start of each piece.
From then on a piece is sound if it leads from its own state to the next one.
"""

import hashlib
import threading
from collections import OrderedDict
from collections.abc import Iterator

from scellis.entities.blobs import Blob
from scellis.registry.ledger.objects import PIECE_BYTES

_States = list["hashlib._Hash"]  # The type has no public name.


class Pieces:
    MOST = 256  # blobs; a GiB takes about 64 KiB

    def __init__(self) -> None:
        self._known: OrderedDict[str, _States] = OrderedDict()
        self._turn = threading.Lock()

    def within(self, blob: Blob, part: slice) -> Iterator[bytes]:
        """Each chunk is verified before it is given. A new blob is read whole before the first."""
        states = self._states(blob)
        for start in range(part.start - part.start % PIECE_BYTES, part.stop, PIECE_BYTES):
            number, piece = start // PIECE_BYTES, blob.peek(start, PIECE_BYTES)
            found = states[number].copy()
            found.update(piece)
            if found.digest() != states[number + 1].digest():
                with self._turn:  # so that the next request is refused before its answer begins
                    self._known.pop(_key(blob), None)
                raise blob.refuse(f"other bytes from offset {start:,} on")
            yield piece[max(part.start - start, 0) : part.stop - start]

    def _states(self, blob: Blob) -> _States:
        with self._turn:
            states = self._known.get(_key(blob))
        states = states or _read_states(blob)
        with self._turn:
            self._known[_key(blob)] = states
            self._known.move_to_end(_key(blob))
            if len(self._known) > self.MOST:
                self._known.popitem(last=False)
        return states


def _key(blob: Blob) -> str:
    """An object that was cut short or has grown since is a new one, and fails its reading."""
    return f"{blob.digest} {blob.size}"


def _read_states(blob: Blob) -> _States:
    states = [hashlib.sha256()]
    for start in range(0, blob.size, PIECE_BYTES):
        states.append(states[-1].copy())
        states[-1].update(blob.peek(start, PIECE_BYTES))
    if (found := f"sha256:{states[-1].hexdigest()}") != blob.digest:
        raise blob.refuse(found)
    return states
