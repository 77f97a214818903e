"""Ranges of float attrs for an authored kernel, so that a schedule doesn't need a proof a step.

An attr that has taken two values is proven for the whole decade of the second. The sweep takes the
decade's round values, unround ones between them, and the numbers in the kernel's own text with
their neighbours: those are where a kernel can branch.
"""

import math
import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import pairwise

import numpy as np

from scellis.entities.calls.domains import Interval
from scellis.entities.schema.records import Op
from scellis.proofs.envelope import Extent

_MOST_LITERALS = 64  # in one decade; with more, each value is proven apart
_UNROUND = 0.6180339887
_NUMBER = re.compile(
    r"(?<![\w.])(0x[\da-f.]+(?:p[+-]?\d+)?|(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?)", re.IGNORECASE
)
_NORMAL = (1e-37, 1e37)  # Past these, a decade leaves the normal numbers of an f32.


def widened(op: Op, source: str, extent: Extent, proven: Iterable[Extent]) -> Extent | None:
    """The call's extent, with a decade for each attr that tells it from the nearest proven one."""
    alike = [
        each for each in proven if (each.variant, each.attrs) == (extent.variant, extent.attrs)
    ]
    moving = min((_moving(extent, each) for each in reversed(alike)), key=len, default=[])
    decades = {name: _decade(op, name, extent.ranges[name][0]) for name in moving}
    ranges = {
        name: span
        for name, span in decades.items()
        if span and len(_literals(source, span)) <= _MOST_LITERALS
    }
    if not ranges:
        return None
    return Extent(extent.variant, extent.sizes, extent.attrs, extent.ranges | ranges)


def sweep(source: str, ranges: Mapping[str, Interval]) -> Iterator[dict[str, float]]:
    """Each attr alone through its values, then all of them together, in step and against it."""
    values = {name: _values(source, span) for name, span in ranges.items() if span[0] < span[1]}
    for name, own in values.items():
        yield from ({name: value} for value in own)
    for step in range(max(map(len, values.values())) if len(values) > 1 else 0):
        for turn in (1, -1):
            places = enumerate(values.items())
            yield {name: own[step * turn**at % len(own)] for at, (name, own) in places}


def _moving(extent: Extent, other: Extent) -> list[str]:
    """Those that have a range in `other` count, so that it carries over to a larger size."""
    return [name for name, span in extent.ranges.items() if other.ranges.get(name) != span]


def _decade(op: Op, name: str, value: float) -> Interval | None:
    """It holds its far end, like the sides of a variant: (0.1, 1], (1, 10] and so on."""
    if not _NORMAL[0] < abs(value) < _NORMAL[1]:
        return None
    power = math.ceil(math.log10(abs(value)))
    near, far = float(f"1e{power - 1}"), float(f"1e{power}")
    low, high = sorted(math.copysign(each, value) for each in (_beside(near, math.inf), far))
    least, most = next(attr.range for attr in op.attrs if attr.name == name) or (None, None)
    low, high = low if least is None else max(low, least), high if most is None else min(high, most)
    return min(low, value), max(high, value)


def _values(source: str, span: Interval) -> list[float]:
    low, high = span
    unit = math.copysign(float(f"1e{math.ceil(math.log10(max(-low, high))) - 1}"), low)
    rounds = [float(f"{digit * unit:.0e}") for digit in range(1, 10)]
    literals = _literals(source, span)
    marks = sorted({low, high, *literals, *(each for each in rounds if low < each < high)})
    between = [one + (other - one) * _UNROUND for one, other in pairwise(marks)]
    beside = [_beside(each, way) for each in literals for way in (-math.inf, math.inf)]
    return sorted({each for each in (*marks, *between, *beside) if low <= each <= high})


def _literals(source: str, span: Interval) -> set[float]:
    found = set()
    for text in _NUMBER.findall(source):
        try:
            number = float.fromhex(text) if "x" in text.lower() else float(text)
        except (ValueError, OverflowError):  # In a comment, it need not be a number at all.
            continue
        found |= {each for each in (number, -number) if span[0] <= each <= span[1]}
    return found


def _beside(value: float, way: float) -> float:
    """The next f32, which is what a kernel is given."""
    return float(np.nextafter(np.float32(value), np.float32(way)))
