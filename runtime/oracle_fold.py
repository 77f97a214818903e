"""A reducer in NumPy: neighbours are combined level by level, so the order of elements is kept."""

from math import prod

import numpy as np

from scellis.entities.binding import Binding, TensorType, bind
from scellis.entities.records import Reducer
from scellis.entities.reducers import identity_of, pair_of
from scellis.entities.signature import FLOATS, DType
from scellis.runtime.oracle import NUMPY_DTYPES, Precision, evaluate, to_abi
from scellis.runtime.oracle_functions import Array, cast


def fold(reducer: Reducer, binding: Binding, x: Array, precision: Precision) -> dict[str, Array]:
    view, out = binding.inputs["x"], binding.outputs["out"]
    if not prod(view.shape):
        return {"out": np.full(out.shape, identity_in(reducer, view.dtype))}
    # Like the kernel, it keeps the partial results of f16 in f32.
    working: Precision = "f32" if precision == "f16" else precision
    level = to_abi(x, view).reshape(-1, *view.sizes)
    while (length := level.shape[1]) > 1:
        left, right = level[:, 0 : length - 1 : 2], level[:, 1::2]
        pairs = combined(reducer, view.dtype, left, right, working)
        level = np.hstack([pairs, level[:, -1:]]) if length % 2 else pairs
    kind = precision.replace("f", "float") if view.dtype in FLOATS else level.dtype
    with np.errstate(all="ignore"):
        return {"out": level.astype(kind).reshape(out.shape)}


def combined(
    reducer: Reducer, dtype: DType, a: Array, b: Array, precision: Precision = "f64"
) -> Array:
    """`combine` on two arrays of one shape."""
    op, text = pair_of(reducer)
    binding = bind(op, dict.fromkeys("ab", TensorType(dtype, a.shape)))
    return evaluate(op, text, binding, {"a": a, "b": b}, precision=precision)["out"]


def identity_in(reducer: Reducer, dtype: DType) -> Array:
    """For integers, an infinity stands for that end of their range."""
    identity = np.array(identity_of(reducer), np.float64)
    if dtype in FLOATS:
        return identity
    return identity != 0 if dtype == "bool" else cast(identity, NUMPY_DTYPES[dtype])
