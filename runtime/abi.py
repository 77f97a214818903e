"""An authored kernel as a launch takes it, and the bytes of the numbers that it is told."""

import math
import struct
from typing import NamedTuple

from scellis.entities.calls.binding import Binding
from scellis.entities.kernels.default_abi import params_fields
from scellis.entities.schema.kernel_fields import Recipe
from scellis.entities.schema.records import Op

# The format of each float, and the least value that rounds to its infinity.
_FLOATS = {"f32": ("<f", 2.0**128 - 2.0**103), "f16": ("<e", 65520.0)}


class Shader(NamedTuple):
    source: str  # without the engine's declaration of `Params`
    recipe: Recipe = Recipe()


def pack_params(op: Op, binding: Binding, batch: int, out_numel: int) -> bytes:
    values = binding.params | {"outNumel": out_numel, "batch": batch}
    # A symbol that only an absent input has is 0.
    fields = params_fields(op).items()
    data = b"".join(scalar_bytes(kind, values.get(name, 0)) for name, kind in fields)
    return data + bytes(-len(data) % 16)


def scalar_bytes(kind: str, value: float) -> bytes:
    if kind not in _FLOATS:
        return int(value).to_bytes(4, "little", signed=kind == "i32")
    form, overflow = _FLOATS[kind]
    return struct.pack(form, value * math.inf if abs(value) >= overflow else value)


def f32_bytes(value: float) -> bytes:
    return scalar_bytes("f32", value)
