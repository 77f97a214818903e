"""Evaluates a reference with NumPy.

A value has one axis for each index that it varies with. A reduction goes through its index in
slices, so memory stays within a small multiple of the inputs and outputs.
"""

from collections.abc import Iterable, Mapping
from functools import reduce
from math import prod
from typing import Any, Literal

import numpy as np

from scellis.entities.calls.binding import Binding, View
from scellis.entities.calls.references import reference_for
from scellis.entities.derived.reducers import reducer_in
from scellis.entities.grammar.formula import KINDS, Formula, Loop, Node
from scellis.entities.grammar.reference import Output
from scellis.entities.schema.records import REDUCER, Op
from scellis.entities.schema.signature import BATCH
from scellis.runtime.dtypes import NUMPY_DTYPES
from scellis.runtime.oracle.functions import COMBINE, FUNCTIONS, Array, cast, identity
from scellis.runtime.oracle.steps import Step, align, moved_by, scheduled, steps_of

Precision = Literal["f64", "f32", "f16"]
Ranges = dict[str, range | Array]  # the values that each index takes

_SLICE_ELEMENTS = 1 << 20
_DECAYING = {"exp", "exp2", "sigmoid", "softplus", "pow"}  # They reach subnormals soon.
_KIND_DTYPES = {kind: NUMPY_DTYPES[of] for of, kind in KINDS.items()}


def to_abi(array: Array, view: View) -> Array:
    """The caller's array as kernels see it. It may be a read-only view."""
    return np.broadcast_to(_moved(array, view), view.abi_shape)


def from_abi(array: Array, view: View) -> Array:
    """The caller's layout for elements in the ABI's order, which were not broadcast."""
    moved = array.reshape([view.shape[axis] for axis in view.permutation])
    return np.asarray(moved.transpose(np.argsort(view.permutation).tolist()), order="C")


def evaluate(
    op: Op,
    text: str,
    binding: Binding,
    arrays: Mapping[str, Array],
    *,
    precision: Precision = "f64",
) -> dict[str, Array]:
    """Arrays and results are in the caller's layout. Float results have the working precision."""
    if op.reference == "javascript":
        from scellis.runtime.oracle.script import evaluate_script

        return evaluate_script(op, text, binding, arrays, precision)
    if op.taxonomy == REDUCER:
        from scellis.runtime.oracle.fold import fold

        return fold(reducer_in(text), binding, arrays["x"], precision)
    reference = reference_for(op, text, binding)
    with np.errstate(all="ignore"):
        run = _Run(reference.formula, binding, binding.inputs, arrays, precision)
        return {
            name: from_abi(run.result(reference.outputs[name], view), view)
            for name, view in binding.outputs.items()
        }


def evaluate_at(
    op: Op,
    text: str,
    binding: Binding,
    arrays: Mapping[str, Array],
    picks: Mapping[str, tuple[int, Array]],
    *,
    precision: Precision = "f64",
) -> dict[str, Array]:
    """Each output as `[batch, *sizes]`. `picks` cuts one of those sizes down to some indices."""
    reference = reference_for(op, text, binding)
    with np.errstate(all="ignore"):
        run = _Run(reference.formula, binding, binding.inputs, arrays, precision)
        return {
            name: run.result(reference.outputs[name], view, picks.get(name))
            for name, view in binding.outputs.items()
        }


def _moved(array: Array, view: View) -> Array:
    return np.asarray(array).transpose(view.permutation).reshape(view.own_shape)


class _Run:
    def __init__(
        self,
        formula: Formula,
        binding: Binding,
        views: Mapping[str, View],
        arrays: Mapping[str, Array],
        precision: Precision,
    ) -> None:
        self.formula, self.binding = formula, binding
        self.dtypes = _KIND_DTYPES | {"float": np.dtype(precision.replace("f", "float"))}
        self.tensors = {name: self._load(arrays[name], view) for name, view in views.items()}

    def result(self, output: Output, view: View, pick: tuple[int, Array] | None = None) -> Array:
        names = [BATCH, *output.indices]
        ranges: Ranges = dict(zip(names, map(range, (prod(view.batch), *view.sizes)), strict=True))
        if pick:
            ranges[names[pick[0] + 1]] = pick[1]
        sizes = tuple(map(len, ranges.values()))
        if not prod(sizes):
            return np.zeros(sizes, self.dtypes[self.formula.nodes[output.value].kind])
        values = self._scope(scheduled(self.formula, output.value), {}, ranges, {output.value})
        value = align(values[output.value], self._axes(output.value), names)
        is_new = value.shape == sizes and self.formula.nodes[output.value].op != "read"
        return value if is_new else np.array(np.broadcast_to(value, sizes), order="C")

    def _load(self, array: Array, view: View) -> Array:
        """With "..." as one axis, which stays 1 long where one element serves the whole batch."""
        moved = _moved(array, view).astype(self.dtypes[KINDS[view.dtype]], copy=False)
        if prod(view.own_batch) == 1:
            return moved.reshape(1, *view.sizes)
        return np.broadcast_to(moved, view.abi_shape).reshape(prod(view.batch), *view.sizes)

    def _axes(self, number: int) -> list[str]:
        """Any fixed order will do; this is that of the first tensor that the value reads."""
        return list(self.formula.free[number])

    def _scope(
        self,
        numbers: Iterable[int],
        known: Mapping[int, Array],
        ranges: Ranges,
        kept: set[int],
    ) -> dict[int, Array]:
        """Compute the nodes in order, and drop each value but those `kept` after its last use."""
        values = dict(known)
        for step in steps_of(self.formula, tuple(numbers), frozenset(kept)):
            values[step.number] = self._compute(step, values, ranges)
            for arg in step.spent:
                del values[arg]
        return values

    def _compute(self, step: Step, values: Mapping[int, Array], ranges: Ranges) -> Array:
        number, node = step.number, step.node
        dtype = self.dtypes[node.kind]
        match node.op:
            case "const":
                return np.array(node.value).astype(dtype)
            case "param":
                return np.array(self.binding.params.get(node.value, 0)).astype(dtype)
            case "index":
                if isinstance(span := ranges[node.value], range):
                    return np.arange(span.start, span.stop, dtype=dtype)
                return span.astype(dtype)
            case "reduce":
                total = self._reduce(number, loop := self.formula.loops[number], values, ranges)
                return _flushed(total) if loop.how == "prod" else total
        args = [moved_by(values[arg], move) if move else values[arg] for arg, move in step.args]
        if node.op == "read":
            return self._read(node, args, self._axes(number), ranges)
        if node.op == "cast":
            return np.asarray(cast(args[0], dtype))
        value = np.asarray(FUNCTIONS[node.op](*args), dtype)
        return _flushed(value) if node.op in _DECAYING else value

    def _read(self, node: Node, at: list[Array], axes: list[str], ranges: Ranges) -> Array:
        """A position outside the tensor reads as 0."""
        tensor = self.tensors.get(node.value)
        if tensor is None or not tensor.size:
            return np.zeros([1] * len(axes), self.dtypes[node.kind])
        indices = [self.formula.nodes[arg] for arg in node.args[: len(at)]]
        names = [index.value for index in indices if index.op == "index"]
        spans = [span for name in names if isinstance(span := ranges[name], range)]
        if len(set(names)) == len(spans) == len(at):
            part = tensor[:, *(slice(span.start, span.stop) for span in spans)]
            if part.shape[1:] == tuple(map(len, spans)):
                whole = align(part, [BATCH, *names], [BATCH, *(a for a in axes if a != BATCH)])
                return whole if BATCH in axes else whole[0, ...]
        # Copied at most once, where `take` would copy a strided tensor for each slice.
        tensor = self.tensors[node.value] = np.ascontiguousarray(tensor)
        rows = align(np.arange(len(tensor)), [BATCH], axes) if BATCH in axes else np.array(0)
        return _gathered(tensor, [rows, *at])

    def _reduce(
        self, number: int, loop: Loop, values: Mapping[int, Array], ranges: Ranges
    ) -> Array:
        dtype = self.dtypes[self.formula.nodes[number].kind]
        wide = np.promote_types(dtype, np.float32) if dtype.kind == "f" else dtype
        if self.formula.free[loop.extent]:
            return np.asarray(self._running(number, loop, values, ranges, wide), dtype)
        axes, extent = self._axes(number), int(values[loop.extent])
        factors = self._factors(loop)
        body, kept = (loop.body[:-1], factors) if factors else (loop.body, [loop.term])
        widest = max(self._elements(each, loop.over, ranges) for each in (*body, *kept))
        step = max(_SLICE_ELEMENTS * (16 if factors else 1) // widest, 1)
        known = {each: values[each] for each in loop.captures}
        total = identity(loop.how, wide).reshape([1] * len(axes))
        for start in range(0, extent, step):
            span = range(start, min(start + step, extent))
            found = self._scope(body, known, ranges | {loop.over: span}, set(kept))
            parts = [self._with_index_last(found[each], each, axes, loop, span) for each in kept]
            if factors:
                part = _contract(*(each.astype(wide, copy=False) for each in parts))
            else:
                part = COMBINE[loop.how].reduce(parts[0], axis=-1, dtype=wide)
            total = COMBINE[loop.how](total, part)
        return np.asarray(total, dtype)

    def _running(
        self,
        number: int,
        loop: Loop,
        values: Mapping[int, Array],
        ranges: Ranges,
        wide: np.dtype[Any],
    ) -> Array:
        """A range that varies. Where the terms don't vary with it, one pass serves every range."""
        axes, free, combine = self._axes(number), self.formula.free, COMBINE[loop.how]
        extents = align(values[loop.extent], self._axes(loop.extent), axes)[..., None]
        shares = (free[loop.term].keys() - {loop.over}).isdisjoint(free[loop.extent])
        widest = max(self._elements(each, loop.over, ranges) for each in (*loop.body, loop.term))
        whole = self._elements(number, loop.over, ranges)
        slice_elements = max(_SLICE_ELEMENTS, whole) if shares else _SLICE_ELEMENTS
        step = max(slice_elements // (widest if shares else max(widest, whole)), 1)
        known = {each: values[each] for each in loop.captures}
        total = carried = empty = identity(loop.how, wide).reshape([1] * (len(axes) + 1))
        for start in range(0, longest := int(extents.max()), step):
            span = range(start, min(start + step, longest))
            found = self._scope(loop.body, known, ranges | {loop.over: span}, {loop.term})
            terms = self._with_index_last(found[loop.term], loop.term, axes, loop, span)
            if shares:
                totals = combine(carried, combine.accumulate(terms, axis=-1, dtype=wide))
                ends = np.take_along_axis(totals, np.clip(extents - start, 1, len(span)) - 1, -1)
                total, carried = np.where(extents > start, ends, total), totals[..., -1:]
            else:
                terms = np.where(np.arange(start, span.stop) < extents, terms, empty)
                total = combine(total, combine.reduce(terms, axis=-1, dtype=wide, keepdims=True))
        return total[..., 0]

    def _with_index_last(
        self, value: Array, number: int, axes: list[str], loop: Loop, span: range
    ) -> Array:
        aligned = align(value, self._axes(number), [*axes, loop.over])
        return np.broadcast_to(aligned, (*aligned.shape[:-1], len(span)))

    def _factors(self, loop: Loop) -> list[int]:
        """The two sides of a contraction, whose product need never be held."""
        term, free = self.formula.nodes[loop.term], self.formula.free
        if (loop.how, term.op, term.kind) != ("sum", "*", "float") or not loop.body:
            return []
        is_outer = all(len(free[arg]) < len(free[loop.term]) for arg in term.args)
        return list(term.args) if is_outer else []

    def _elements(self, number: int, index: str, ranges: Ranges) -> int:
        return prod(len(ranges[name]) for name in self.formula.free[number] if name != index)


def _flushed(value: Array) -> Array:
    """As WGSL lets a device do."""
    if value.dtype != np.float32:
        return value
    return np.where(np.abs(value) < np.finfo(np.float32).tiny, np.float32(0), value)


def _gathered(tensor: Array, at: list[Array]) -> Array:
    """The elements at these positions, and 0 outside. One flat index is several times as fast."""
    offsets, misses = [], []
    for axis, (wanted, size) in enumerate(zip(at, tensor.shape, strict=True)):
        inside = np.minimum(np.maximum(wanted, 0, dtype=np.intp), size - 1)
        offsets.append(inside * prod(tensor.shape[axis + 1 :]))
        if (missed := wanted != inside).any():
            misses.append(missed)
    found = np.asarray(tensor.take(reduce(np.add, sorted(offsets, key=np.size))))
    if misses:
        np.copyto(found, np.zeros((), found.dtype), where=reduce(np.logical_or, misses))
    return found


def _contract(left: Array, right: Array) -> Array:
    """The sum of products over the last axis, through BLAS."""
    shape = np.broadcast_shapes(left.shape, right.shape)[:-1]
    operands: list[Any] = []
    for side in (left, right):
        labels = [axis for axis, size in enumerate(side.shape) if size != 1]
        operands += [side.squeeze(), labels]
    kept = [axis for axis, size in enumerate(shape) if size != 1]
    return np.asarray(np.einsum(*operands, kept, optimize=True)).reshape(shape)
