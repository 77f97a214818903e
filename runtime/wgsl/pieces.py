"""Cuts one call of a generated kernel into dispatches that a device can take. No I/O.

The kernel reaches every tensor through strides, so nothing is broadcast or moved for it. A piece is
a range of "...", or a range of the output's first dimension in one element of "...". It binds of
each tensor only the window that it can touch.
"""

import struct
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, lru_cache
from math import prod
from typing import NamedTuple

from scellis.entities.calls.binding import Binding, View
from scellis.entities.errors import ScellisError
from scellis.entities.grammar.reference import Reference
from scellis.entities.schema.records import Op
from scellis.entities.schema.signature import BATCH, MAX_RANK
from scellis.runtime.abi import pack_params
from scellis.runtime.devices import Limits
from scellis.runtime.walks import Strided, element_bytes, jointly_merged, reach, strided
from scellis.runtime.wgsl.bounds import Ends, bounds_of, hull, iterations
from scellis.runtime.wgsl.dispatch import WORKGROUP, Plan, grouped, plan_output

_MOST_PARTS = 256  # of one element of "..."; more mean that each reads far more than it writes
_PIECE_ELEMENTS = 2**23  # of a call that must be cut; a larger piece needs a costlier proof


class Generated(NamedTuple):
    source: str  # complete, with its own uniform
    reference: Reference
    plans: tuple[Plan, ...]  # one for each output


class Piece(NamedTuple):
    rows: int  # elements of "..."
    windows: dict[str, tuple[int, int]]  # each tensor's offset and size in bytes
    work: bytes
    groups: tuple[int, int, int]


def work_struct(op: Op) -> Iterator[str]:
    """The uniform that `_Call.piece` fills."""
    ports = (*op.inputs, *op.outputs)
    yield from ["struct Axis {", "@align(16) size: u32,"]
    yield from (f"t{slot}: u32," for slot in range(len(ports)))
    yield from ["}", "struct Work {", "p: Params,", "@align(16) first: u32,"]
    yield from ["low: u32,", "count: u32,", "rank: u32,"]
    for slot, port in enumerate(ports):
        yield f"origin{slot}: u32,"
        yield from (f"stride{slot}_{dim}: u32," for dim in range(len(port.sizes)))
    yield from [f"@align(16) axes: array<Axis, {MAX_RANK}>,", "}"]


def plans_for(reference: Reference, binding: Binding) -> tuple[Plan, ...]:
    def suited(name: str, plan: Plan) -> Plan:
        sizes, steps = _load(reference, binding, name, plan)
        return plan.suited_to(sizes | {BATCH: prod(binding.batch)}, steps)

    plans = _plans(reference).items()
    return grouped([suited(name, plan) if plan.reduces else plan for name, plan in plans])


def pieces(
    limits: Limits, kernel: Generated, binding: Binding, views: Mapping[str, View]
) -> Iterator[Piece]:
    """`views` are those of the buffers that will be bound, each of which must be `strided`."""
    call, total = _Call(limits, kernel, binding, views), prod(binding.batch)
    if not call.excess(range(total), None):
        yield call.piece(range(total), None)
        return
    row = max((prod(view.sizes) for view in views.values() if view.batch), default=1)
    most = _PIECE_ELEMENTS // row
    for rows in _cut(total, lambda rows: len(rows) > most or call.excess(rows, None)):
        if not call.excess(rows, None):
            yield call.piece(rows, None)
            continue
        for count, part in enumerate(call.parts(rows)):
            if excess := call.excess(rows, part if count < _MOST_PARTS else None):
                raise excess
            yield call.piece(rows, part)


def too_large(what: str, limit: int) -> ScellisError:
    return ScellisError.of("limit", f"{what} is past this device's limit of {limit:,}")


def _cut(total: int, excess: Callable[[range], object]) -> Iterator[range]:
    """The longest ranges without an excess. One that has it at length 1 is given all the same."""
    rest = range(total)
    while rest:
        count = bisect_left(range(1, len(rest) + 1), True, key=lambda n: bool(excess(rest[:n])))
        yield rest[: count or 1]
        rest = rest[count or 1 :]


@lru_cache(256)
def _plans(reference: Reference) -> dict[str, Plan]:
    outputs = {port.name: reference.outputs[port.name] for port in reference.op.outputs}
    return {
        name: plan_output(reference.formula, output, reference.dtypes[name])
        for name, output in outputs.items()
    }


def _load(
    reference: Reference, binding: Binding, name: str, plan: Plan
) -> tuple[dict[str, int], int]:
    """The size of each index of an output, and the iterations of one row's loops."""
    sizes = dict(zip(reference.outputs[name].indices, binding.outputs[name].sizes, strict=True))
    if not plan.reduces:
        return sizes, 0
    indices = {index: (0, size - 1) for index, size in sizes.items()}
    bounds = bounds_of(reference.formula, binding.params, indices)
    return sizes, iterations(reference.formula, plan.loops + plan.running, bounds)


class _Call:
    """`part` is a range of the only output's first dimension, or None for all."""

    def __init__(
        self, limits: Limits, kernel: Generated, binding: Binding, views: Mapping[str, View]
    ) -> None:
        self._limits, self._binding, self._views = limits, binding, views
        self._reference, op = kernel.reference, kernel.reference.op
        self._ports, self._output = (*op.inputs, *op.outputs), op.outputs[0].name
        self._loads = [
            (plan, *_load(kernel.reference, binding, port.name, plan))
            for port, plan in zip(op.outputs, kernel.plans, strict=True)
        ]
        self._first = next(iter(self._loads[0][1]), None) if len(op.outputs) == 1 else None
        self._strided: dict[str, Strided] = {
            name: each for name, view in views.items() if (each := strided(view))
        }

    def parts(self, rows: range) -> Iterator[range | None]:
        if self._first is None or self._loads[0][0].kept is not None:
            return iter([None])
        return _cut(self._loads[0][1][self._first], lambda part: self.excess(rows, part))

    def excess(self, rows: range, part: range | None) -> ScellisError | None:
        most = min(self._limits.workgroups**2, 2**31 // WORKGROUP)
        if (groups := self._workgroups(rows, part)) > most:
            return too_large(f"a dispatch of {groups:,} workgroups", most)
        if (size := max(size for _, size in self._windows(rows, part).values())) > (
            self._limits.binding
        ):
            return too_large(f"a binding of {size:,} bytes", self._limits.binding)
        return None

    def piece(self, rows: range, part: range | None) -> Piece:
        windows, groups = self._windows(rows, part), self._workgroups(rows, part)
        part = part or range(self._loads[0][1][self._first] if self._first else 1)
        words = [rows.start, part.start, len(part), len(self._axes)]
        for port in self._ports:
            if view := self._views.get(port.name):
                origin = -(windows[port.name][0] // element_bytes(view)) % 2**32
                words += [origin, *self._strided[port.name].strides]
            else:
                words += [0] * (1 + len(port.sizes))
        params = pack_params(self._reference.op, self._binding, len(rows), 0)
        axes = b"".join(map(_aligned, self._axes)).ljust(
            MAX_RANK * len(_aligned(self._axes[0])), b"\0"
        )
        layers = -(-groups // self._limits.workgroups)
        work = params + _aligned(words) + axes
        return Piece(len(rows), windows, work, (-(-groups // layers), layers, 1))

    @cached_property
    def _axes(self) -> list[list[int]]:
        """For each axis of "...", its size and then each port's stride."""
        still = [(size, 0) for size in self._binding.batch]
        found = (self._strided.get(port.name) for port in self._ports)
        return jointly_merged([each.batch if each and each.batch else still for each in found])

    def _workgroups(self, rows: range, part: range | None) -> int:
        cut = {BATCH: len(rows)} | ({self._first: len(part)} if part and self._first else {})
        return max(plan.workgroups(sizes | cut) for plan, sizes, _ in self._loads)

    def _windows(self, rows: range, part: range | None) -> dict[str, tuple[int, int]]:
        touched = self._touched(part) if part else {}
        windows = {}
        for name, view in self._views.items():
            batch, strides = self._strided[name]
            starts, width = reach(batch, rows), element_bytes(view)
            low, high = starts[0], starts[-1]
            for dim, (size, stride) in enumerate(zip(view.sizes, strides, strict=True)):
                least, most = touched.get((name, dim), (0, size - 1))
                low += min(max(least, 0), size - 1) * stride
                high += min(max(most, 0), size - 1) * stride
            offset = low * width - low * width % max(self._limits.alignment, 4)
            windows[name] = offset, -(-((high + 1) * width - offset) // 4) * 4
        return windows

    def _touched(self, part: range) -> dict[tuple[str, int], Ends]:
        """For each dimension of each tensor, the positions that this part can touch."""
        assert self._first
        formula, params = self._reference.formula, self._binding.params
        indices = {name: (0, size - 1) for name, size in self._loads[0][1].items()}
        indices[self._first] = part[0], part[-1]
        # A reduction may have an index of the same name as the output, or as another reduction.
        counted = {loop.over for loop in formula.loops.values()}
        outer = bounds_of(formula, params, {n: e for n, e in indices.items() if n not in counted})
        for loop in formula.loops.values():
            own = (0, max(outer[loop.extent][1] - 1, 0))
            indices[loop.over] = hull([own, indices.get(loop.over, own)])
        bounds = bounds_of(formula, params, indices)
        touched = {(self._output, 0): (part[0], part[-1])}
        for node in formula.nodes:
            for dim, position in enumerate(node.args[: len(node.args) // 2 * (node.op == "read")]):
                ends = bounds[position]
                touched[node.value, dim] = hull([ends, touched.get((node.value, dim), ends)])
        return touched


def _aligned(words: list[int]) -> bytes:
    return struct.pack(f"<{len(words)}I{-len(words) % 4 * 4}x", *words)
