"""Cuts one call of an authored kernel along "..." into pieces that a device can take. No I/O."""

from bisect import bisect_left
from math import gcd, lcm, prod
from typing import NamedTuple

from scellis.entities.calls.binding import Binding, View
from scellis.entities.errors import ScellisError
from scellis.entities.schema.records import Op
from scellis.runtime.devices import Limits
from scellis.runtime.kernels.feeds import most_rows
from scellis.runtime.kernels.passes import Passes, Work
from scellis.runtime.walks import element_bytes
from scellis.runtime.wgsl.pieces import too_large

WORD = 4


class Piece(NamedTuple):
    """All the passes run on one piece before the next, each piece with scratch of its own."""

    ranges: dict[str, tuple[int, int]]  # each tensor's offset and size in bytes, as the ABI has it
    work: Work


def split(limits: Limits, op: Op, passes: Passes, binding: Binding) -> list[Piece]:
    call, total = _Call(limits, op, passes, binding), prod(binding.batch)
    for view in (*binding.inputs.values(), *binding.outputs.values()):
        if (size := held_bytes(view)) > limits.buffer:
            raise too_large(f"a tensor of {size:,} bytes", limits.buffer)
        if 0 in view.abi_shape:
            raise ScellisError.of("input", "an empty tensor never reaches a kernel")
    rows = call.rows_at_once(total)
    for count in {rows, total % rows or rows}:
        if excess := call.excess(count):
            raise excess
        if count != total:
            passes.check_piece(count)
    return [call.piece(first, min(rows, total - first)) for first in range(0, total, rows)]


def held_bytes(view: View) -> int:
    return prod(view.shape) * element_bytes(view)


class _Call:
    def __init__(self, limits: Limits, op: Op, passes: Passes, binding: Binding) -> None:
        self._limits, self._passes, self._binding = limits, passes, binding
        self._divisible = all(port.batched for port in op.outputs)
        views = binding.inputs | binding.outputs
        # The bytes for one element of "...", and whether a piece sees only its own of those.
        self._rows = {
            port.name: (prod(view.sizes) * element_bytes(view), port.batched)
            for port in (*op.inputs, *op.outputs)
            if (view := views.get(port.name))
        }

    def excess(self, rows: int) -> ScellisError | None:
        limits = self._limits
        most = max(size * (rows if batched else 1) for size, batched in self._rows.values())
        if most > limits.binding:
            return too_large(f"a binding of {most:,} bytes", limits.binding)
        work = self._passes.work(rows)
        if (most := max(max(run.groups) for run in work.runs)) > limits.workgroups:
            return too_large(f"a dispatch of {most:,} workgroups", limits.workgroups)
        room = min(limits.binding, limits.buffer)
        if (most := max(work.scratch.values(), default=0)) > room:
            return too_large(f"a scratch buffer of {most:,} bytes", room)
        return None

    def rows_at_once(self, total: int) -> int:
        """The largest piece that fits, and after which offsets are aligned if that is possible."""
        if not self._divisible:
            return total
        aligned, whole_words = self._step(self._limits.alignment), self._step(WORD)
        wanted = min(max(most_rows(self._binding), whole_words), total)
        most = wanted
        if self.excess(wanted):
            most = bisect_left(range(1, wanted), True, key=lambda rows: bool(self.excess(rows)))
        if most == total:
            return total
        step = aligned if most >= aligned else whole_words
        return min(max(most - most % step, step), total)

    def piece(self, first: int, rows: int) -> Piece:
        ranges = {
            name: (first * size, rows * size) if batched else (0, size)
            for name, (size, batched) in self._rows.items()
        }
        return Piece(ranges, self._passes.work(rows))

    def _step(self, unit: int) -> int:
        return lcm(*(unit // gcd(unit, size) for size, batched in self._rows.values() if batched))
