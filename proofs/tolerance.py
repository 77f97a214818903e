"""How far a kernel's output may lie from the reference's.

An element passes when `|got - want| <= (r * growth + spread) * (|want| + s) + 4 * own + flush`:

- `r` comes from the op's class and the output's dtype; `growth` is `sqrt(K / 1024)`, at least 1,
  for a reduction of K terms.
- `s` is the size of a usual result, so that a result near zero isn't held to its own size.
- `own` is the reference's error on this element at working precision. That is one draw of a random
  error, so `spread` adds a multiple of its 99.9th percentile over the case, relative to
  `|want| + s` and less the one rounding that every result has.
- `flush` is the dtype's smallest normal number, below which WGSL may give zero.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scellis.entities.schema.records import ToleranceClass

Array = NDArray[Any]
Arrays = dict[str, Array]  # by input or output

RATES: dict[ToleranceClass, dict[str, float]] = {
    "tight": {"float32": 1e-5, "float16": 2e-3},
    "standard": {"float32": 5e-5, "float16": 8e-3},
    "loose": {"float32": 1e-3, "float16": 3e-2},
}
_FREE_TERMS = 1024
_OWN_ERROR_FACTOR = 4
# A driver's f32 `pow` and `exp` are that many times further off than NumPy's.
_SPREAD_FACTORS = {"float32": 32, "float16": 4}
_EDGE = 1e30  # Nearer to the end of f32, the order of a sum decides whether it overflows.
_LOST = 0.25  # at this relative error of its own, the reference has no digit left to judge by


class Expected(NamedTuple):
    """A NaN `want` demands a result that isn't finite. An infinite `bound` demands nothing."""

    want: Array
    bound: Array

    def take(self, rows: Array | slice) -> "Expected":
        return Expected(self.want[rows], self.bound[rows])

    @property
    def judged(self) -> Array:
        """The finite values that a kernel is held to."""
        return self.want[np.isfinite(self.bound) & np.isfinite(self.want)]

    def excess(self, got: Array) -> Array:
        """Each element's error as a share of its bound: above 1 fails."""
        with np.errstate(all="ignore"):
            error = np.abs(got - self.want)
            share = np.where(error == 0, 0, error / self.bound)
        if (odd := np.isnan(share)).any():
            agreed = np.isnan(self.want[odd]) & ~np.isfinite(got[odd])
            share[odd] = np.where(agreed | np.isinf(self.bound[odd]), 0, np.inf)
        return share


def usual_size(values: Array) -> float:
    """The median of the finite magnitudes that aren't zero."""
    sizes = np.abs(values.ravel()[:: values.size // 65_536 | 1].astype(np.float64))
    sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    return _quantile(sizes, 0.5)


def expect(
    want: Array,
    rivals: Sequence[Array],
    dtype: np.dtype[Any],
    level: ToleranceClass,
    *,
    scale: float,
    terms: int,
    overflows: bool,
) -> Expected:
    """The bounds around the float64 result `want`.

    `rivals` are results as honest as a kernel's, such as the reference's at working precision.
    With inputs on which float64 itself `overflows`, a `want` that isn't finite means nothing.
    """
    want = want.astype(np.float64)
    with np.errstate(all="ignore"):
        if dtype.kind != "f":
            agreed = np.logical_and.reduce([want == rival for rival in rivals])
            return Expected(want, np.where(agreed, 0, np.inf))
        rounded = want.astype(dtype)
        own = np.maximum.reduce([np.abs(rival - want) for rival in rivals])
        size = np.abs(want) + scale
        sound = np.isfinite(rounded) & _keeps_a_digit(own, size, dtype)
        if level == "exact":
            bound = np.maximum.reduce([np.abs(rival.astype(dtype) - rounded) for rival in rivals])
            bound = np.where(np.abs(want) < np.finfo(dtype).tiny, np.finfo(dtype).tiny, bound)
            target = rounded.astype(np.float64)
        else:
            rate = RATES[level][dtype.name] * math.sqrt(max(1, terms / _FREE_TERMS))
            spread = max(0, _high_share(own, size) - float(np.finfo(dtype).eps))
            rate += _SPREAD_FACTORS[dtype.name] * spread
            bound, target = rate * size + _OWN_ERROR_FACTOR * own + np.finfo(dtype).tiny, want
    # A root of a negative product is a number where f32 takes the product for zero.
    undefined = ~np.isfinite(want) & ~np.isfinite(rivals[0]) & (not overflows)
    return Expected(
        np.where(undefined, np.nan, target), np.where(sound, bound, np.where(undefined, 0, np.inf))
    )


def is_lost(rival: Array, want: Array, dtype: np.dtype[Any], scale: float) -> Array:
    """Where `rival` overflows, or has no digit of a float `want` that `dtype` holds."""
    if dtype.kind != "f":
        return np.zeros(want.shape, bool)
    with np.errstate(all="ignore"):
        kept = _keeps_a_digit(np.abs(rival - want), np.abs(want) + scale, dtype)
        return np.asarray(np.isfinite(want.astype(dtype)) & ~kept)


def relative_error(rival: Array, want: Array, dtype: np.dtype[Any], scale: float) -> Array:
    """Infinite for a NaN, and 0 where `want` isn't well inside the range of `dtype`."""
    if dtype.kind != "f":
        return np.asarray(rival != want, float)
    info = np.finfo(dtype)
    with np.errstate(all="ignore"):
        error = np.maximum(np.abs(rival - want) - info.tiny, 0) / (np.abs(want) + scale + info.tiny)
        is_held = np.abs(want) < min(_EDGE, float(info.max) / 2)
        return np.where(is_held, np.nan_to_num(error, nan=np.inf, posinf=np.inf), 0)


def _keeps_a_digit(error: Array, size: Array, dtype: np.dtype[Any]) -> Array:
    return np.asarray(error <= _LOST * size + np.finfo(dtype).tiny)


def _high_share(own: Array, size: Array) -> float:
    step = slice(None, None, own.size // 65_536 | 1)
    shares = own.ravel()[step] / size.ravel()[step]
    return _quantile(shares[shares <= _LOST], 0.999)


def _quantile(values: Array, share: float) -> float:
    """As `np.quantile`, whose overhead is much of a small case; 0 if there are no values."""
    if not values.size:
        return 0.0
    below, part = divmod(share * (values.size - 1), 1)
    ranks = [int(below), min(int(below) + 1, values.size - 1)]
    low, high = np.partition(values, ranks)[ranks]
    return float(low + part * (high - low))
