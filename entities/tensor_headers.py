"""The header of a safetensors file, which says where each tensor lies.

The safetensors library reads a header only from a whole file in memory, or by mapping a path.
"""

from collections.abc import Callable
from math import prod
from typing import Annotated, NamedTuple

import msgspec

from scellis.entities.limits import MIB
from scellis.entities.schema.signature import MAX_RANK, DType

HEADER_BYTES = 16 * MIB
_LENGTH_BYTES = 8
_Size = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]


class Encoding(NamedTuple):
    width: int  # in bytes
    dtypes: tuple[DType, ...]  # what it can become; a weight becomes the first


ENCODINGS = {
    "F64": Encoding(8, ("f32", "f16")),
    "F32": Encoding(4, ("f32", "f16")),
    "BF16": Encoding(2, ("f32", "f16")),
    "F16": Encoding(2, ("f16", "f32")),
    "I64": Encoding(8, ("i32", "u32")),
    "I32": Encoding(4, ("i32", "u32")),
    "I16": Encoding(2, ("i32", "u32", "f32")),
    "I8": Encoding(1, ("i32", "u32", "f32", "f16")),
    "U64": Encoding(8, ("u32", "i32")),
    "U32": Encoding(4, ("u32", "i32")),
    "U16": Encoding(2, ("u32", "i32", "f32")),
    "U8": Encoding(1, ("u32", "i32", "f32", "f16")),
    "BOOL": Encoding(1, ("bool",)),
}


class Entry(NamedTuple):
    encoding: str
    shape: tuple[int, ...]
    offset: int  # from the start of the file


class _Written(msgspec.Struct):
    dtype: str
    shape: Annotated[tuple[_Size, ...], msgspec.Meta(max_length=MAX_RANK)]
    data_offsets: tuple[int, int]


def read_header(read: Callable[[int, int], bytes | memoryview], size: int) -> dict[str, Entry]:
    """`read` takes an offset and a count. A ValueError says what is wrong with the file."""
    length = int.from_bytes(read(0, min(_LENGTH_BYTES, size)), "little")
    if (start := _LENGTH_BYTES + length) > size:
        raise ValueError("it doesn't start with the length of a header")
    if length > HEADER_BYTES:
        raise ValueError(f"its header is over the limit of {HEADER_BYTES // MIB} MiB")
    entries, end = {}, 0
    for name, tensor in _tensors(read(_LENGTH_BYTES, length)):
        if tensor.dtype not in ENCODINGS:
            raise ValueError(f"the dtype {tensor.dtype!r:.20} of {name!r:.80} is not supported")
        if prod(filter(None, tensor.shape)) >= 2**31:
            raise ValueError(f"{name!r:.80} is over the limit of 2**31 - 1 elements")
        due = end, end + prod(tensor.shape) * ENCODINGS[tensor.dtype].width
        if tensor.data_offsets != due:
            what = f"{name!r:.80}, {tensor.dtype} {list(tensor.shape)},"
            raise ValueError(f"{what} lies at {list(tensor.data_offsets)}, not at {list(due)}")
        entries[name], end = Entry(tensor.dtype, tensor.shape, start + end), due[1]
    if start + end != size:
        raise ValueError(f"its header describes {start + end:,} bytes, but it has {size:,}")
    return entries


def _tensors(text: bytes | memoryview) -> list[tuple[str, _Written]]:
    """In the order of their data."""
    try:
        header = msgspec.json.decode(text, type=dict[str, object])
        header.pop("__metadata__", None)
        tensors = msgspec.convert(header, dict[str, _Written])
    except (ValueError, RecursionError) as error:
        raise ValueError(f"its header is damaged ({error!s:.200})") from None
    return sorted(tensors.items(), key=lambda each: each[1].data_offsets)
