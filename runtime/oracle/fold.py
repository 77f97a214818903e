"""A reducer in NumPy."""

from collections.abc import Callable
from functools import lru_cache
from math import prod

import numpy as np

from scellis.entities.calls.binding import Binding
from scellis.entities.derived.reducers import identity_of, pair_reference
from scellis.entities.grammar.formula import KINDS
from scellis.entities.schema.records import Reducer
from scellis.entities.schema.signature import FLOATS, DType
from scellis.runtime.dtypes import NUMPY_DTYPES
from scellis.runtime.oracle.evaluating import Precision, to_abi
from scellis.runtime.oracle.functions import FUNCTIONS, Array, cast
from scellis.runtime.wgsl.dispatch import BLOCK, WORKGROUP
from scellis.runtime.wgsl.tree import LONG_ROW

Combine = Callable[[Array, Array], Array]


def fold(reducer: Reducer, binding: Binding, x: Array, precision: Precision) -> dict[str, Array]:
    """At a lower precision it groups as the kernel does, since the grouping decides the error."""
    view, out = binding.inputs["x"], binding.outputs["out"]
    if not prod(view.shape):
        return {"out": np.full(out.shape, identity_in(reducer, view.dtype))}
    is_float = view.dtype in FLOATS
    rows = to_abi(x, view).reshape(-1, *view.sizes)
    if is_float and precision != "f64":
        combine = combiner(reducer, view.dtype, np.float32)
        rows = _parts(combine, rows.astype(np.float32), "commutative" in reducer.laws)
    else:
        combine = combiner(reducer, view.dtype, np.float64)
    while (length := rows.shape[1]) > 1:
        pairs = combine(rows[:, 0 : length - 1 : 2], rows[:, 1::2])
        rows = np.hstack([pairs, rows[:, -1:]]) if length % 2 else pairs
    with np.errstate(all="ignore"):
        result = rows.astype(precision.replace("f", "float") if is_float else rows.dtype)
    return {"out": result.reshape(out.shape)}


@lru_cache(256)
def combiner(reducer: Reducer, dtype: DType, floats: type[np.floating]) -> Combine:
    """`combine` on two arrays of one shape. A fold calls it too often to bind each call."""
    pair = pair_reference(reducer, dtype)
    result = pair.outputs["out"].value
    nodes = [(number, pair.formula.nodes[number]) for number in pair.formula.schedule(result)]
    held = {kind: NUMPY_DTYPES[of] for of, kind in KINDS.items()} | {"float": np.dtype(floats)}

    @np.errstate(all="ignore")
    def combine(a: Array, b: Array) -> Array:
        values: dict[int, Array] = {}
        for number, (op, kind, args, value) in nodes:
            if op in {"read", "const"}:
                found = {"a": a, "b": b}.get(value, value)
            elif op == "cast":
                found = cast(values[args[0]], held[kind])
            else:
                found = FUNCTIONS[op](*(values[arg] for arg in args))
            values[number] = np.asarray(found).astype(held[kind], copy=False)
        return values[result] if values[result].ndim else np.full(a.shape, values[result])

    return combine


def identity_in(reducer: Reducer, dtype: DType) -> Array:
    """For integers, an infinity stands for that end of their range."""
    identity = np.array(identity_of(reducer), np.float64)
    if dtype in FLOATS:
        return identity
    return identity != 0 if dtype == "bool" else cast(identity, NUMPY_DTYPES[dtype])


def _parts(combine: Combine, rows: Array, interleaved: bool) -> Array:
    """What each invocation of the kernel makes of its part of a row."""
    length = rows.shape[1]
    lanes = WORKGROUP if length > LONG_ROW else 1
    counts = length // lanes + (np.arange(lanes) < length % lanes)
    if interleaved:
        rows = rows[:, np.argsort(np.arange(length) % lanes, kind="stable")]
    sizes = [min(BLOCK, count - at) for count in counts.tolist() for at in range(0, count, BLOCK)]
    return _chained(combine, _chained(combine, rows, np.array(sizes)), -(-counts // BLOCK))


def _chained(combine: Combine, rows: Array, counts: Array) -> Array:
    """Fold each run of columns from the left. The runs have these lengths, and lie end to end."""
    starts = np.cumsum(counts) - counts
    totals = rows[:, starts]
    for step in range(1, counts.max()):
        live = counts > step
        totals[:, live] = combine(totals[:, live], rows[:, starts[live] + step])
    return totals
