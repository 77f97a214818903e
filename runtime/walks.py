"""Strided walks over a tensor's row-major elements. No I/O."""

from collections.abc import Iterable, Sequence
from math import prod
from typing import NamedTuple

from scellis.entities.calls.binding import View

Walk = list[tuple[int, int]]  # (size, stride) for each axis, the outermost first


class Strided(NamedTuple):
    batch: Walk
    strides: list[int]  # of the dimensions after "..."


def element_bytes(view: View) -> int:
    return 2 if view.dtype == "f16" else 4


def merged(walk: Iterable[tuple[int, int]]) -> Walk:
    """The same walk over as few axes as possible, since each costs a shader a division."""
    axes: Walk = []
    for size, stride in walk:
        if axes and axes[-1][1] == size * stride:
            axes[-1] = axes[-1][0] * size, stride
        elif size > 1:
            axes.append((size, stride))
    return axes or [(1, 0)]


def reach(walk: Walk, steps: range) -> range:
    """Elements that include all those which these steps of the walk visit."""
    first, last, low = steps[0], steps[-1], 0
    for axis, (_, stride) in enumerate(walk):
        inner = walk[axis + 1 :]
        count = prod(size for size, _ in inner)
        (start, first), (end, last) = divmod(first, count), divmod(last, count)
        low += start * stride
        if start != end:
            farthest = sum((size - 1) * step for size, step in inner)
            return range(low, low + (end - start) * stride + farthest + 1)
    return range(low, low + 1)


def jointly_merged(walks: Sequence[Walk]) -> list[list[int]]:
    """Walks over the same sizes, on as few axes as suit them all: a size, then each stride."""
    axes: list[list[int]] = []
    for steps in zip(*walks, strict=True):
        size, strides = steps[0][0], [stride for _, stride in steps]
        if axes and axes[-1][1:] == [size * stride for stride in strides]:
            axes[-1] = [axes[-1][0] * size, *strides]
        elif size > 1:
            axes.append([size, *strides])
    return axes or [[1] + [0] * len(walks)]


def strided(view: View) -> Strided | None:
    """None if a dimension is made of axes that aren't neighbours in the caller's tensor."""
    walk = view.walk()
    rest, strides = merged(walk[len(view.batch) :]), []
    for size in reversed(view.sizes):
        run, stride = rest.pop() if rest else (1, 0)
        if run % size:
            return None
        strides.append(stride)
        rest += [(run // size, stride * size)] if run > size else []
    return Strided(walk[: len(view.batch)], strides[::-1])
