"""The reference grammar's functions in NumPy."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def _erf(x: Array) -> Array:
    values = map(math.erf, np.ravel(x).tolist())
    return np.fromiter(values, np.float64, np.size(x)).reshape(np.shape(x))


def _sigmoid(x: Array) -> Any:
    small = np.exp(-np.abs(x))
    return np.where(x < 0, small, 1) / (1 + small)


def _softplus(x: Array) -> Any:
    return np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x)))


_AS_IN_NUMPY = """abs sign floor ceil trunc sqrt exp exp2 expm1 log log2 log10 log1p sin cos tan
asin acos atan atan2 sinh cosh tanh asinh acosh atanh pow isnan isinf where"""

FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{name: getattr(np, name) for name in _AS_IN_NUMPY.split()},
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "//": np.floor_divide,
    "%": np.remainder,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "==": np.equal,
    "!=": np.not_equal,
    "and": np.logical_and,
    "or": np.logical_or,
    "not": np.logical_not,
    "neg": np.negative,
    "min": np.minimum,
    "max": np.maximum,
    "round": np.rint,
    "erf": _erf,
    "sigmoid": _sigmoid,
    "softplus": _softplus,
}

COMBINE: dict[str, np.ufunc] = {
    "sum": np.add, "prod": np.multiply, "min": np.minimum, "max": np.maximum,
}  # fmt: skip


def identity(how: str, dtype: np.dtype[Any]) -> Array:
    """What a reduction over nothing gives."""
    low, high = (
        (-np.inf, np.inf) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    )
    return np.array({"sum": 0, "prod": 1, "min": high, "max": low}[how], dtype)


def cast(x: Array, dtype: np.dtype[Any]) -> Array:
    """A float becomes an integer by dropping its fraction and saturating; NaN becomes 0."""
    if x.dtype.kind == "f" and dtype.kind != "f":
        limits = np.iinfo(dtype)
        x = np.clip(np.nan_to_num(x.astype(np.float64)), limits.min, limits.max)
    return np.asarray(x).astype(dtype, copy=False)
