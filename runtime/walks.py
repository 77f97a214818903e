"""Strided walks over a tensor's row-major elements. No I/O."""

from collections.abc import Iterable, Sequence
from math import prod

from scellis.entities.binding import View

Walk = list[tuple[int, int]]  # (size, stride) for each axis, the outermost first


def element_bytes(view: View) -> int:
    return 2 if view.dtype == "f16" else 4


def row_major(sizes: Sequence[int]) -> Walk:
    return [(size, prod(sizes[axis + 1 :])) for axis, size in enumerate(sizes)]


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
