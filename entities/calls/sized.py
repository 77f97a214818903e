"""An op's output dimension whose size depends on the data: `{ name: K, max: <expression> }`.

References, kernels and proofs see the op at its bound. The dimension has `max` positions there, and
one more output, the mask `K`, says which of them count. The engine drops the others afterwards, so
no result can pass the bound.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from scellis.entities.schema.records import Op
from scellis.entities.schema.signature import Dim, Port
from scellis.entities.schema.struct import Fault


def sized_dims(op: Op, port: Port) -> dict[int, Dim]:
    """The data-dependent dimensions of an output, by their position in its shape."""
    given = {size for each in op.inputs for size in each.sizes}
    given |= {*op.let, *(attr.name for attr in op.attrs)}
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


def sized_faults(op: Op) -> Iterator[Fault]:
    bounds: dict[str | None, int | str | None] = {}
    ports = {port.name for port in (*op.inputs, *op.outputs)}
    for number, port in enumerate(op.outputs):
        for position, dim in sized_dims(op, port).items():
            path, what = ("outputs", number, "shape", position), f"the size {dim.name!r:.70}"
            if dim.name in ports:
                yield Fault(path, f"{what} has the name of an input or output")
            if bounds.setdefault(dim.name, dim.max) != dim.max:
                yield Fault(path, f"{what} has another `max` elsewhere")
            if port.batched or any(isinstance(each, Dim) and each.axis for each in port.dims):
                message = f'{what} depends on the data, so this shape takes no "..." or `axis`'
                yield Fault(path, message, 'a list such as "*S" stands for any dimensions')
