"""Runs the graph of a composite block, node by node."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from scellis.entities.binding import Binding
from scellis.entities.digests import SPELLED_FLOATS
from scellis.entities.errors import ScellisError
from scellis.entities.records import CompositeBlock, GraphNode
from scellis.runtime.host import Frame, runnable
from scellis.runtime.values import by_position

if TYPE_CHECKING:
    from scellis.runtime.machine import Machine


def run_graph(
    machine: "Machine",
    frame: Frame,
    block: CompositeBlock,
    binding: Binding,
    inputs: Mapping[str, Any],
) -> dict[str, Any]:
    variables = {f"${name}": value for name, value in (binding.symbols | binding.attrs).items()}
    known = SPELLED_FLOATS | variables | {port.name: inputs.get(port.name) for port in block.inputs}
    for node in block.graph:
        outputs = _run_node(machine, frame, node, known)
        known |= {f"{node.id}.{name}": value for name, value in outputs.items()}
        if len(outputs) == 1:
            (known[node.id],) = outputs.values()
    return {port.name: _look_up(port.name, known) for port in block.outputs}


def _run_node(
    machine: "Machine", frame: Frame, node: GraphNode, known: Mapping[str, Any]
) -> dict[str, Any]:
    pin = frame.pin_of(node.call)
    try:
        given = [_look_up(each, known) if isinstance(each, str) else each for each in node.inputs]
        attrs = {
            name: _look_up(value, known) if isinstance(value, str) and value[:1] == "$" else value
            for name, value in node.attrs.items()
        }
        callee = runnable(machine.planner.code(pin).entity.record)
        return machine.call(frame, pin, by_position(callee, given), attrs)
    except ScellisError as error:
        # Only the innermost graph says where it was, and only if no body has said so.
        where = f"in node {node.id!r} of {frame.code.entity.pin}: "
        raise ScellisError(
            *(
                each
                if each.file or each.message.startswith("in node ")
                else replace(each, message=where + each.message)
                for each in error.problems
            )
        ) from None


def _look_up(name: str, known: Mapping[str, Any]) -> Any:
    if name not in known:
        hint = "name one output of a node that has several, as `node.output`"
        raise ScellisError.of("failed", f"{name!r} stands for no single value in this call", hint)
    return known[name]
