"""Between a tensor as its caller holds it and as the ABI lays it out, on the device."""

import struct
from functools import cache
from importlib.resources import files
from math import prod

from scellis.entities.calls.binding import View
from scellis.runtime.gpu import Buffer, Gpu, Span, padded
from scellis.runtime.walks import Walk, element_bytes, merged, reach

_WORKGROUP = 256
_WALK_BYTES = 32 + 64 * 16


def to_abi_layout(gpu: Gpu, buffer: Buffer, view: View) -> Buffer:
    return buffer if view.is_plain else gather(gpu, buffer, view.walk(), element_bytes(view))


def to_caller_layout(gpu: Gpu, buffer: Buffer, view: View, out: Buffer = None) -> Buffer:
    """Into `out`, if one is given."""
    if view.is_plain and out is None:
        return buffer
    moved = [view.shape[axis] for axis in view.permutation]
    strides = {axis: prod(moved[place + 1 :]) for place, axis in enumerate(view.permutation)}
    walk = [(size, strides[axis]) for axis, size in enumerate(view.shape)]
    return gather(gpu, buffer, walk, element_bytes(view), out=out)


def gather(
    gpu: Gpu, source: Buffer, walk: Walk, width: int, steps: range | None = None, out: Buffer = None
) -> Buffer:
    """The elements of `width` bytes that these steps of the walk visit; by default, all."""
    walk = merged(walk)
    steps = steps or range(prod(size for size, _ in walk))
    out = gpu.allocate(len(steps) * width) if out is None else out
    pipeline = gpu.pipeline(_source(width), 1, 1)
    axes = b"".join(struct.pack("<2I8x", *axis) for axis in reversed(walk))
    window = gpu.limits.binding // width // _WORKGROUP * _WORKGROUP  # so offsets are aligned
    most = min(gpu.limits.workgroups * _WORKGROUP, window)
    for done in range(0, len(steps), most):
        part = steps[done : done + most]
        needed = reach(walk, part)
        for start in range(needed.start - needed.start % _WORKGROUP, needed.stop, window):
            shown = min(window, needed.stop - start)
            spans = [
                Span(source, start * width, padded(shown * width)),
                Span(out, done * width, padded(len(part) * width)),
            ]
            head = struct.pack("<5I12x", part.start, len(part), start, shown, len(walk))
            params = (head + axes).ljust(_WALK_BYTES, b"\0")
            gpu.dispatch(pipeline, spans, params, (-(-len(part) // _WORKGROUP), 1, 1))
    return out


@cache
def _source(width: int) -> str:
    head = "alias Element = u32;\n" if width == 4 else "enable f16;\nalias Element = f16;\n"
    return head + (files("scellis.runtime") / "rearrange.wgsl").read_text("utf-8")
