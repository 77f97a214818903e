"""Shows an authored kernel its inputs "already broadcast", without expanding one in full.

A call is cut into pieces so short that a broadcast input's share is either a range of the caller's
own buffer, or a small expansion that pieces with the same contents share.
"""

from math import prod

from scellis.entities.calls.binding import Binding, View
from scellis.entities.limits import MIB
from scellis.runtime.gpu import Buffer, Gpu, Span, padded
from scellis.runtime.rearrange import gather
from scellis.runtime.walks import element_bytes, merged, reach

_EXPANSION = MIB  # the most of one input that is expanded at a time, unless one row is larger


def most_rows(binding: Binding) -> int:
    """How many elements of "..." one piece may take."""
    rows = [
        prod(view.sizes) * element_bytes(view)
        for view in binding.inputs.values()
        if prod(view.own_batch) != prod(view.batch)
    ]
    return max(_EXPANSION // max(*rows, 1), 1) if rows else prod(binding.batch)


class Feed:
    """One input, for the pieces of one call."""

    def __init__(self, gpu: Gpu, buffer: Buffer, view: View) -> None:
        self._gpu, self._buffer, self._width = gpu, buffer, element_bytes(view)
        self._walk = merged(view.walk())
        self._last: tuple[range, Span] | None = None

    def span(self, offset: int, size: int) -> Span:
        """These bytes of the ABI's layout, ready to bind. A kernel must not write to them."""
        walk = self._walk
        period = prod(size for size, _ in (walk[1:] if walk[0][1] == 0 else walk))
        first = offset // self._width % period
        steps = range(first, first + size // self._width)
        if self._last is None or self._last[0] != steps:
            self._last = steps, self._show(steps)
        return self._last[1]

    def _show(self, steps: range) -> Span:
        gpu, width, (run, stride) = self._gpu, self._width, self._walk[-1]
        size = padded(len(steps) * width)
        if len(steps) == 1 or (stride == 1 and steps[0] // run == steps[-1] // run):
            start = reach(self._walk, steps).start * width
            if start % gpu.limits.alignment == 0:
                return Span(self._buffer, start, size)
        return Span(gather(gpu, self._buffer, self._walk, width, steps), 0, size)
