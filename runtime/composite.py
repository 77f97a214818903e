"""Runs the graph of a composite block, node by node."""

from collections.abc import Collection, Mapping
from typing import Any

from msgspec.structs import replace

from scellis.entities.calls.binding import Binding
from scellis.entities.digests import SPELLED_FLOATS
from scellis.entities.errors import ScellisError
from scellis.entities.grammar.sizes import evaluate, names_in
from scellis.entities.schema.model_records import WEIGHT_PREFIX
from scellis.entities.schema.records import Block, GraphNode
from scellis.runtime.host import Frame, runnable
from scellis.runtime.interpreter import Interpreter
from scellis.runtime.values import by_position


def run_graph(
    machine: Interpreter,
    frame: Frame,
    block: Block,
    binding: Binding,
    inputs: Mapping[str, Any],
) -> dict[str, Any]:
    named = binding.symbols | binding.attrs | binding.lists
    named |= {f"{name}.shape": view.shape for name, view in binding.inputs.items()}
    variables = {f"${name}": value for name, value in named.items()}
    absent = dict.fromkeys(port.name for port in block.inputs)
    known = SPELLED_FLOATS | variables | absent | dict(inputs)
    for node in block.graph:
        outputs = _run_node(machine, frame, node, known)
        known |= {f"{node.id}.{name}": value for name, value in outputs.items()}
        if len(outputs) == 1:
            (known[node.id],) = outputs.values()
    return {port.name: _look_up(port.name, known) for port in block.outputs}


def pruned(block: Block, outputs: Collection[str]) -> Block:
    """The block with only these outputs, and the nodes that lead to them."""
    needed, nodes = set(outputs), []
    for node in reversed(block.graph):
        if node.id in needed:
            nodes.append(node)
            needed.update(each.partition(".")[0] for each in node.inputs if isinstance(each, str))
    ports = tuple(port for port in block.outputs if port.name in outputs)
    return replace(block, outputs=ports, graph=tuple(reversed(nodes)))


def _run_node(
    machine: Interpreter, frame: Frame, node: GraphNode, known: Mapping[str, Any]
) -> dict[str, Any]:
    pin = frame.pin_of(node.call)
    try:
        given = [_look_up(each, known) if isinstance(each, str) else each for each in node.inputs]
        attrs = {name: _filled_in(value, known) for name, value in node.attrs.items()}
        callee = runnable(machine.planner.code(pin).entity.record)
        # By such attrs, the trainer's graphs name values that replace a model's stored weights.
        replaced = [name for name in attrs if name.startswith(WEIGHT_PREFIX)]
        weights = {name: _look_up(attrs.pop(name), known) for name in replaced}
        return machine.call(frame, pin, by_position(callee, given) | weights, attrs)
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


def _filled_in(value: Any, known: Mapping[str, Any]) -> Any:
    if isinstance(value, list | tuple):
        return [_filled_in(item, known) for item in value]
    return _look_up(value, known) if isinstance(value, str) and value[:1] == "$" else value


def _look_up(name: str, known: Mapping[str, Any]) -> Any:
    if name.startswith("$("):
        integers = {each: _look_up(f"${each}", known) for each in names_in(name[1:])}
        if not all(isinstance(each, int | tuple) for each in integers.values()):
            raise ScellisError.of("failed", f"{name!r} can compute only with integers and lists")
        return evaluate(name[1:], integers)
    if name not in known:
        hint = "name one output of a node that has several, as `node.output`"
        raise ScellisError.of("failed", f"{name!r} stands for no single value in this call", hint)
    return known[name]
