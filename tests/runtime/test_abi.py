import math
import struct

import pytest

from scellis.entities.binding import TensorType, bind
from scellis.entities.errors import ScellisError
from scellis.runtime.abi import pack_params, params_struct, workgroup_size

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


@pytest.mark.parametrize(
    ("source", "size"),
    [
        ("@workgroup_size(64) @compute fn main() {}", (64, 1, 1)),
        (
            "const W: u32 = 8u; const H = u32(W / 2); @workgroup_size(W, H, 0x2u,) fn main(",
            (8, 4, 2),
        ),
        ("@workgroup_size(2) /* /* */ @workgroup_size(3) */ // fn main\nfn main() {}", (2, 1, 1)),
        ("@workgroup_size(9) fn other() {} @workgroup_size(4, 4) fn main() {}", (4, 4, 1)),
    ],
)
def test_the_workgroup_size_is_that_of_main(source, size):
    assert workgroup_size(source) == size


@pytest.mark.parametrize("source", ["fn main() {}", "const A = A; @workgroup_size(A) fn main() {}"])
def test_an_unreadable_workgroup_size_is_refused(source):
    with pytest.raises(ScellisError, match="no readable workgroup size"):
        workgroup_size(source)
