"""Between a tensor as its caller holds it and as the ABI lays it out, on the device."""

import struct
from functools import cache
from importlib.resources import files
from math import prod

import numpy as np

from scellis.entities.binding import View
from scellis.runtime.gpu import Buffer, Gpu, Span, padded
from scellis.runtime.split import WORD, stored_bytes

Walk = list[tuple[int, int]]  # (size, stride) for each axis, the outermost first

_WORKGROUP = 256
_WALK_BYTES = 16 + 64 * 16


def to_abi_layout(gpu: Gpu, buffer: Buffer, view: View) -> Buffer:
    return buffer if view.is_plain else _gather(gpu, buffer, view.walk(), stored_bytes(view, 1))


def to_caller_layout(gpu: Gpu, buffer: Buffer, view: View) -> Buffer:
    if view.is_plain:
        return buffer
    moved = [view.shape[axis] for axis in view.permutation]
    strides = {axis: prod(moved[place + 1 :]) for place, axis in enumerate(view.permutation)}
    walk = [(size, strides[axis]) for axis, size in enumerate(view.shape)]
    return _gather(gpu, buffer, walk, stored_bytes(view, 1))


def _gather(gpu: Gpu, source: Buffer, walk: Walk, width: int) -> Buffer:
    walk = _merged(walk)
    total = prod(size for size, _ in walk)
    reach = 1 + sum((size - 1) * stride for size, stride in walk)
    if reach * width > gpu.limits.binding:  # No binding can show all of the source.
        elements = gpu.download(source, f"u{width}", reach)
        sizes, strides = zip(*((size, stride * width) for size, stride in walk), strict=True)
        return gpu.upload(np.lib.stride_tricks.as_strided(elements, sizes, strides))
    out = gpu.allocate(total * width)
    pipeline = gpu.pipeline(_source(width), 1, 1)
    axes = b"".join(struct.pack("<2I8x", *axis) for axis in reversed(walk))
    step = min(gpu.limits.workgroups, gpu.limits.binding // width // _WORKGROUP) * _WORKGROUP
    for first in range(0, total, step):
        count = min(step, total - first)
        spans = [
            Span(source, 0, padded(reach * width)),
            Span(out, first * width, padded(count * width)),
        ]
        params = (struct.pack("<3I4x", first, count, len(walk)) + axes).ljust(_WALK_BYTES, b"\0")
        gpu.dispatch(pipeline, spans, params, (-(-count // _WORKGROUP), 1, 1))
    return out


def _merged(walk: Walk) -> Walk:
    """The same walk over as few axes as possible, since each costs the shader a division."""
    merged: Walk = []
    for size, stride in walk:
        if merged and merged[-1][1] == size * stride:
            merged[-1] = merged[-1][0] * size, stride
        elif size > 1:
            merged.append((size, stride))
    return merged or [(1, 0)]


@cache
def _source(width: int) -> str:
    head = "alias Element = u32;\n" if width == WORD else "enable f16;\nalias Element = f16;\n"
    return head + (files("scellis.runtime") / "rearrange.wgsl").read_text("utf-8")
