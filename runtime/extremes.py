"""Whether all of a tensor's elements lie in an interval, wherever the tensor is."""

import math
import struct
from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING

import numpy as np

from scellis.entities.calls.domains import Interval
from scellis.entities.schema.signature import FLOATS, DType
from scellis.runtime.dtypes import NUMPY_DTYPES
from scellis.runtime.tensors import Array, Tensor

if TYPE_CHECKING:
    from scellis.runtime.gpu import Buffer, Gpu

ORDINARY = {"f32": 1e12, "f16": 1e4}  # Every kernel is proven on values up to here.

_WORTH_A_SHADER = 2**18  # elements; fewer are read back as fast as a dispatch is recorded
_PER_WORKGROUP = 64 * 1024  # Each invocation's loop stays far below Mesa's cap.
_BLOCK = 64  # bytes
_SIGN, _ALL = 0x80000000, 0xFFFFFFFF
# What to flip in a value whose top bit is clear, and set, so that it sorts as an unsigned integer.
_FLIPS = {"f32": (_SIGN, _ALL), "f16": (_SIGN, _ALL), "i32": (_SIGN, _SIGN), "u32": (0, 0)}


def finite(dtype: DType) -> Interval:
    largest = float(np.finfo(NUMPY_DTYPES[dtype]).max)
    return -largest, largest


def as_held(bounds: Interval, dtype: DType) -> Interval:
    """The ends as a dtype holds them: the f32 nearest to 0.1 lies in [0, 0.1]."""
    if dtype not in FLOATS:
        return float(np.ceil(bounds[0])), float(np.floor(bounds[1]))
    least, most = finite(dtype)
    low, high = (
        end if math.isinf(end) else float(NUMPY_DTYPES[dtype].type(min(max(end, least), most)))
        for end in bounds
    )
    return low, high


def stray(ends: Interval, bounds: Interval) -> float | None:
    """One of a tensor's `extremes` that lies outside `bounds`."""
    return next((end for end in ends if not bounds[0] <= end <= bounds[1]), None)


def extremes(tensor: Tensor, gpu: "Gpu | None") -> Interval:
    """The least and the greatest element; at least one is NaN if any element is. Not if empty."""
    cell, count = tensor.cell, math.prod(tensor.shape)
    if not cell.ends:
        if gpu and count >= _WORTH_A_SHADER and cell.array is None:
            cell.ends += _on_device(gpu, tensor.on_device(gpu), tensor.dtype, count)
        else:
            cell.ends += extremes_of(tensor.on_host())
    return cell.ends[0], cell.ends[1]


def extremes_of(array: Array) -> Interval:
    return float(array.min()), float(array.max())


def _on_device(gpu: "Gpu", buffer: "Buffer", dtype: DType, count: int) -> Interval:
    from scellis.runtime.gpu import Span, padded

    width, flips = NUMPY_DTYPES[dtype].itemsize, _FLIPS[dtype]
    pipeline, found = gpu.pipeline(_source(), 2, 1), Span(gpu.allocate(8), 0, 8)
    step = gpu.limits.binding // gpu.limits.alignment * gpu.limits.alignment // width
    for first in range(0, count, step):
        size = min(step, count - first)
        words = Span(buffer, first * width, padded(size * width))
        # No binding may be shorter than an element, even one that isn't read.
        spans = [words if words.size >= _BLOCK else Span(buffer, 0, _BLOCK), words, found]
        params = struct.pack("<4I", size, width == 2, *flips)
        gpu.dispatch(pipeline, spans, params, (-(-size // _PER_WORKGROUP), 1, 1))
    greatest, complement = map(int, gpu.download(found.buffer, np.uint32, 2))
    keys = (complement ^ _ALL, greatest)
    bits = [(key ^ flips[key < _SIGN]) >> (32 - 8 * width) for key in keys]
    low, high = np.array(bits, f"u{width}").view(NUMPY_DTYPES[dtype]).tolist()
    return low, high


@cache
def _source() -> str:
    return (files("scellis.runtime") / "extremes.wgsl").read_text("utf-8")
