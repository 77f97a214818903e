"""Keeps a kernel that overflows inside from the calls in which it may."""

import math
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from scellis.entities.calls.binding import Binding
from scellis.entities.schema.records import Op
from scellis.runtime.extremes import extremes
from scellis.runtime.oracle.bounding import stays_in_range
from scellis.runtime.oracle.spreads import LARGEST, TINY, spread
from scellis.runtime.tensors import Array, Tensor

if TYPE_CHECKING:
    from scellis.runtime.gpu import Gpu

_VERDICTS_KEPT = 64
_FINE_BITS = 4

Points = tuple[float, ...]


class RangeGuard:
    """Sizes are rounded outward, so that calls on like data share a verdict."""

    def __init__(self, op: Op, text: str, binding: Binding, gpu: "Gpu") -> None:
        self._names, self._gpu = list(binding.inputs), gpu

        @lru_cache(_VERDICTS_KEPT)
        def holds(*points: Points) -> bool:
            spreads = {name: spread(*own) for name, own in zip(self._names, points, strict=True)}
            return stays_in_range(op, text, binding, spreads)

        self._holds = holds

    def admits(self, inputs: Mapping[str, Tensor]) -> bool:
        """Most formulas need only the extremes, which a device can find; the rest, a readback."""
        tensors = [inputs[name] for name in self._names]
        ends = [extremes(each, self._gpu) for each in tensors]
        are_finite = all(math.isfinite(end) for pair in ends for end in pair)
        if are_finite and self._holds(*(_around_zero(max(-low, high)) for low, high in ends)):
            return True
        return self._holds(*(_points_of(each.on_host()) for each in tensors))


def arrays_stay_in_range(op: Op, text: str, binding: Binding, arrays: Mapping[str, Array]) -> bool:
    spreads = {name: spread(*_points_of(each)) for name, each in arrays.items()}
    return stays_in_range(op, text, binding, spreads)


def _around_zero(most: float) -> Points:
    size = min(2.0 ** math.frexp(most)[1], LARGEST)
    return -size, -TINY, 0, TINY, size


def _points_of(array: Array) -> Points:
    """Floats of one sign sort as their bits do, which spares NumPy's slow masked reductions."""
    bits = np.ravel(array).astype(np.float32, copy=False).view(np.uint32)
    points = [0.0] * bool((array == 0).any())
    for sign in (1.0, -1.0):
        first, infinite = np.array([TINY * sign, np.inf * sign], np.float32).view(np.uint32)
        steps, end = bits - first, infinite - first  # All other values wrap past `end`.
        if (least := steps.min()) < end:
            most = (steps * (steps < end)).max()
            low, high = np.abs((np.array([least, most]) + first).view(np.float32)).tolist()
            points += [sign * _rounded(low, math.floor), sign * _rounded(high, math.ceil)]
        points += [np.inf * sign] * bool((steps == end).any())
    return tuple(points or [0.0])


def _rounded(size: float, way: Callable[[float], int]) -> float:
    fraction, exponent = math.frexp(size)
    return min(math.ldexp(way(fraction * 2**_FINE_BITS), exponent - _FINE_BITS), LARGEST)
