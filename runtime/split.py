"""Cuts one call along "..." into dispatches that a device can take. No I/O."""

from bisect import bisect_left
from functools import lru_cache
from math import gcd, lcm, prod
from typing import NamedTuple

from scellis.entities.binding import Binding, View, workgroups
from scellis.entities.errors import ScellisError
from scellis.entities.records import Op
from scellis.runtime.abi import Shader, pack_params, workgroup_size
from scellis.runtime.devices import Limits

WORD = 4

_workgroup_size = lru_cache(256)(workgroup_size)


class Piece(NamedTuple):
    """One dispatch."""

    ranges: list[tuple[int, int]]  # the offset and size in bytes, for each tensor port in order
    params: bytes
    groups: tuple[int, int, int]


def stored_bytes(view: View, elements: int) -> int:
    return elements * (2 if view.dtype == "f16" else WORD)


def split(limits: Limits, op: Op, shader: Shader, binding: Binding) -> list[Piece]:
    call = _Call(limits, op, shader, binding)
    total = prod(binding.batch)
    for whole, _ in call.sizes:
        if whole > limits.buffer:
            raise _too_large(f"a tensor of {whole:,} bytes", limits.buffer)
    if 0 in (whole for whole, _ in call.sizes):
        raise ScellisError.of("input", "an empty tensor never reaches a kernel")
    rows = call.most_rows(total) if call.excess(total) else total
    pieces = []
    for first in range(0, total, rows):
        count = min(rows, total - first)
        if excess := call.excess(count):
            raise excess
        pieces.append(call.piece(first, count))
    return pieces


class _Call:
    def __init__(self, limits: Limits, op: Op, shader: Shader, binding: Binding) -> None:
        self._limits, self._op, self._shader, self._binding = limits, op, shader, binding
        self._out_row = prod(next(iter(binding.outputs.values())).sizes)
        ports = [(port, binding.inputs.get(port.name)) for port in op.inputs if port.is_tensor]
        ports += [(port, binding.outputs[port.name]) for port in op.outputs]
        # Each port's bytes, and those for one element of "..." (0 if every piece sees it all).
        self.sizes = [
            (
                stored_bytes(view, prod(view.abi_shape)),
                stored_bytes(view, prod(view.sizes)) * port.batched,
            )
            if view
            else (WORD, 0)  # An absent input keeps its slot.
            for port, view in ports
        ]

    def excess(self, rows: int) -> ScellisError | None:
        if (most := max(self._groups(rows))) > self._limits.workgroups:
            return _too_large(f"a dispatch of {most:,} workgroups", self._limits.workgroups)
        if (most := max(row * rows or whole for whole, row in self.sizes)) > self._limits.binding:
            return _too_large(f"a binding of {most:,} bytes", self._limits.binding)
        return None

    def most_rows(self, total: int) -> int:
        """The largest piece that fits, and after which offsets are aligned if that is possible."""
        if not all(port.batched for port in self._op.outputs):
            return total
        most = bisect_left(range(1, total), True, key=lambda rows: bool(self.excess(rows)))
        for unit in (self._limits.alignment, WORD):
            step = lcm(*(unit // gcd(unit, row) for _, row in self.sizes))
            if most >= step:
                return most - most % step
        raise self.excess(min(step, total)) or _too_large("the call", self._limits.binding)

    def piece(self, first: int, rows: int) -> Piece:
        ranges = [(first * row, rows * row or whole) for whole, row in self.sizes]
        params = pack_params(self._op, self._binding, rows, self._out_numel(rows))
        return Piece(ranges, params, self._groups(rows))

    def _out_numel(self, rows: int) -> int:
        return self._out_row * (rows if self._op.outputs[0].batched else 1)

    def _groups(self, rows: int) -> tuple[int, int, int]:
        if self._shader.dispatch:
            return workgroups(self._shader.dispatch, self._binding, rows)
        return -(-self._out_numel(rows) // _workgroup_size(self._shader.source)[0]), 1, 1


def _too_large(what: str, limit: int) -> ScellisError:
    return ScellisError.of("limit", f"{what} is past this device's limit of {limit:,}")
