"""Device buffers that are used again, since a new one costs a call and a fault for each page."""

from collections import deque
from collections.abc import Callable
from heapq import heappop, heappush
from itertools import count
from typing import Any

from scellis.entities.limits import MIB

_KEPT_BYTES = 192 * MIB
_LARGEST_KEPT = 64 * MIB
_LEAST_COST = _KEPT_BYTES // 4096  # so that small buffers are bounded in number too


class Lease:
    """A buffer while it is in use. Recorded work holds it, so it ends only once that is done."""

    __slots__ = ("__weakref__", "_pool", "number", "raw", "size")

    def __init__(self, pool: "Pool", number: int, raw: Any, size: int) -> None:
        self._pool, self.number, self.raw, self.size = pool, number, raw, size
        pool.lent[number] = raw

    def __del__(self) -> None:
        del self._pool.lent[self.number]
        if self.size > _LARGEST_KEPT:
            self.raw.destroy()  # A bind group that is remembered would keep its memory.
        else:
            self._pool.returned.append((self.number, self.raw, self.size))


class Pool:
    """It gives the oldest free buffer of a size, so that a repeated run binds the same ones."""

    def __init__(self, create: Callable[[int], Any]) -> None:
        # The collector may end a lease at any point, so that only ever appends here.
        self.returned: deque[tuple[int, Any, int]] = deque()
        # Held only by a lease in a cycle, a buffer would be finalised along with that lease.
        self.lent: dict[int, Any] = {}
        self._create, self._numbers = create, count()
        self._free: dict[int, list[tuple[int, Any]]] = {}  # by size, least recently used first
        self._cost = 0

    def take(self, size: int) -> tuple[Lease, bool]:
        """A buffer, and whether it still holds what its last user left."""
        self.settle()
        if not (free := self._free.get(size)):
            return Lease(self, next(self._numbers), self._create(size), size), False
        number, raw = heappop(free)
        self._cost -= max(size, _LEAST_COST)
        if not free:
            del self._free[size]
        return Lease(self, number, raw, size), True

    def settle(self) -> None:
        """Take in what was returned, and free the sizes that have gone unused for longest."""
        while self.returned:
            number, raw, size = self.returned.popleft()
            self._free[size] = free = self._free.pop(size, [])
            heappush(free, (number, raw))
            self._cost += max(size, _LEAST_COST)
        while self._cost > _KEPT_BYTES:
            size, free = next(iter(self._free.items()))
            free.pop()[1].destroy()
            self._cost -= max(size, _LEAST_COST)
            if not free:
                del self._free[size]
