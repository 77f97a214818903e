import math
import struct

from scellis.entities.calls.binding import TensorType, bind
from scellis.entities.kernels.default_abi import params_struct
from scellis.runtime.abi import pack_params

from support.ops import make_op


def test_params_are_packed_as_they_are_declared():
    kinds = {"shift": "int", "label": "string", "filter": "float", "flag": "bool"}
    op = make_op({"x": ["W", "H"]}, [], attrs=[{"name": n, "type": t} for n, t in kinds.items()])
    attrs = {"shift": -2, "label": "}", "filter": 1e300, "flag": True}
    binding = bind(op, {"x": TensorType("f32", (3, 4))}, attrs)
    fields = "outNumel:u32,batch:u32,H:u32,W:u32,shift:i32,filter_:f32,flag:u32,"
    assert "".join(params_struct(op).split()) == f"structParams{{{fields}}}"
    assert struct.unpack("<4IifI4x", pack_params(op, binding, 5, 6)) == (
        6,
        5,
        4,
        3,
        -2,
        math.inf,
        1,
    )
