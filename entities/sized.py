"""An op's output dimension whose size depends on the data: `{ name: K, max: <expression> }`.

References, kernels and proofs see the op at its bound. The dimension has `max` positions there, and
one more output, the mask `K`, says which of them count. The engine drops the others afterwards, so
no result can pass the bound.
"""

from msgspec.structs import replace

from scellis.entities.records import Op
from scellis.entities.signature import Dim, Port


def sized_dims(op: Op, port: Port) -> dict[int, Dim]:
    """The data-dependent dimensions of an output, by their position in its shape."""
    given = {size for each in op.inputs for size in each.sizes}
    return {
        position: dim
        for position, dim in enumerate(port.shape or ())
        if isinstance(dim, Dim) and dim.max is not None and dim.name not in given
    }


def at_bound(op: Op) -> Op:
    outputs, masks = [], {}
    for port in op.outputs:
        shape = list(port.shape or ())
        for position, dim in sized_dims(op, port).items():
            assert dim.name is not None and dim.max is not None
            shape[position] = dim.max
            masks[dim.name] = Port(name=dim.name, dtype=("bool",), shape=(dim.max,))
        outputs.append(replace(port, shape=tuple(shape)))
    return replace(op, outputs=(*outputs, *masks.values())) if masks else op
