"""How the ports of a backward block answer to those of its op."""

from scellis.entities.schema.records import Op, Runnable
from scellis.entities.schema.signature import FLOATS, Port

GRAD_OUT = "grad_out"


def differentiable(op: Op) -> list[Port]:
    return [port for port in op.inputs if port.dtypes & FLOATS]


def seeds_of(op: Op) -> dict[str, str]:
    """By output of the op, the input of the block that takes its gradient."""
    if len(op.outputs) == 1:
        return {op.outputs[0].name: GRAD_OUT}
    return {port.name: f"grad_{port.name}" for port in op.outputs if port.dtypes & FLOATS}


def gradients_of(op: Op, block: Runnable) -> dict[str, str]:
    """By input of the op, the output of the block that is its gradient; empty if they don't pair.

    A block may leave out all the inputs that can't be floats, or none of them.
    """
    for ports in (differentiable(op), [port for port in op.inputs if port.is_tensor]):
        if len(ports) == len(block.outputs):
            return {a.name: b.name for a, b in zip(ports, block.outputs, strict=True)}
    return {}
