"""Declared bounds, as numbers for one call."""

import math
from collections.abc import Mapping

from scellis.entities.grammar.sizes import evaluate_size
from scellis.entities.schema.signature import Bounds

Interval = tuple[float, float]  # Both ends count. None holds NaN.


def interval(bounds: Bounds, names: Mapping[str, int]) -> Interval:
    low, high = (
        evaluate_size(end, names) if isinstance(end, str) else unbounded if end is None else end
        for end, unbounded in zip(bounds, (-math.inf, math.inf), strict=True)
    )
    return low, high


def overlap(one: Interval, other: Interval | None) -> Interval:
    return (max(one[0], other[0]), min(one[1], other[1])) if other else one
