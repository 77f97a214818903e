"""A record against the signatures that it names: graph nodes, kernels and backward blocks."""

from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from scellis.entities.backward_blocks import differentiable, gradients_of, seeds_of
from scellis.entities.entity import Entity, as_called
from scellis.entities.names import stem_of
from scellis.entities.schema.fields import nearest
from scellis.entities.schema.records import (
    Block,
    CompositeBlock,
    GradientRule,
    Gradients,
    GraphNode,
    Kernel,
    Op,
    Runnable,
    has_graph,
)
from scellis.entities.schema.struct import Fault, FieldPath
from scellis.resolver.closure import Node


def record_link_faults(entity: Entity, nodes: Mapping[str, Node]) -> Iterator[Fault]:
    record = entity.record
    used = {ref: nodes[use.pin].entity.record for ref, use in entity.uses.items()}
    if has_graph(record):
        called = {ref: as_called(each) for ref, each in used.items()}
        callees = {ref: each for ref, each in called.items() if isinstance(each, Runnable)}
        yield from _graph_faults(record, callees)
    elif isinstance(record, Kernel) and record.implements:
        if not isinstance(op := used[record.implements], Op):
            yield Fault(("implements",), f"{op.pin} is a {op.taxonomy}, not an op")
    elif isinstance(record, Op):
        for index, listed in enumerate(record.listed_kernels):
            path = ("kernels", "forward", index, "id")
            if not isinstance(kernel := used[listed.id], Kernel) or kernel.implements:
                yield Fault(path, f"{kernel.pin} must be a kernel that doesn't say `implements`")
        if entity.backward:
            yield from _backward_faults(record, nodes[entity.backward], ("gradients", "block"))
    elif isinstance(record, GradientRule):
        if not isinstance(op := used[record.implements], Op):
            yield Fault(("implements",), f"{op.pin} is a {op.taxonomy}, not an op")
        elif op.gradients.kind != "none":
            hint = "a gradient rule serves only an op with `gradients.kind: none`"
            yield Fault(("implements",), f"{op.pin} has a gradient of its own", hint)
        elif record.block:
            yield from _backward_faults(op, nodes[entity.uses[record.block].pin], ("block",))
        else:
            yield from _rule_faults(record.vjp_rule or {}, op)


def _rule_faults(rules: str | dict[str, str], op: Op) -> Iterator[Fault]:
    """The op's files are not at hand, so its reference is opaque until the rule is proven."""
    from scellis.entities.checks.references import vjp_faults

    def opaque(rule: str) -> str:
        return rule.replace(stem_of(op.name) + "'", "") if op.in_grammar else rule

    rules = opaque(rules) if isinstance(rules, str) else {k: opaque(v) for k, v in rules.items()}
    gradients = Gradients(kind="elementwise", vjp_rule=rules)
    for fault in vjp_faults(replace(op, gradients=gradients, reference="javascript"), ""):
        if fault.path[1] == "kind":
            fault = fault._replace(hint="give a backward `block` instead")
        yield fault._replace(path=("vjp_rule", *fault.path[2:]))


def _backward_faults(op: Op, backward: Node, path: FieldPath) -> Iterator[Fault]:
    block = backward.entity.record
    if not isinstance(block, CompositeBlock) or backward.effects:
        yield Fault(path, f"{block.pin} must be a composite block without effects")
        return
    inputs = [*(port.name for port in op.inputs), *seeds_of(op).values()]
    if [port.name for port in block.inputs] != inputs:
        yield Fault(path, f"{block.pin} must take the inputs {', '.join(inputs)}, in that order")
    if not gradients_of(op, block):
        names = ", ".join(port.name for port in differentiable(op))
        message = f"{block.pin} must give one output for each input that can be a float: {names}"
        yield Fault(path, message)
    for name in sorted({attr.name for attr in block.attrs} - {attr.name for attr in op.attrs}):
        yield Fault(path, f"{block.pin} has the attr {name!r}, which the op doesn't")


def _graph_faults(block: Block, callees: Mapping[str, Runnable]) -> Iterator[Fault]:
    outputs: dict[str, list[str]] = {}
    for index, node in enumerate(block.graph):
        for position, value in enumerate(node.inputs):
            if isinstance(value, str):
                yield from _read_faults(value, outputs, ("graph", index, "inputs", position))
        yield from _attr_faults(node, callees[node.call], ("graph", index, "attrs"))
        outputs[node.id] = [port.name for port in callees[node.call].outputs]
    for index, port in enumerate(block.outputs):
        yield from _read_faults(port.name, outputs, ("outputs", index, "name"))


def _read_faults(value: str, outputs: Mapping[str, list[str]], path: FieldPath) -> Iterator[Fault]:
    node, _, output = value.partition(".")
    if (names := outputs.get(node)) and not (output in names if output else len(names) == 1):
        choices = ", ".join(f"{node}.{name}" for name in names)
        yield Fault(path, f"{value!r:.60} is not one output of the node, which gives {choices}")


def _attr_faults(node: GraphNode, callee: Runnable, path: FieldPath) -> Iterator[Fault]:
    attrs = {attr.name: attr for attr in callee.attrs}
    for name, value in node.attrs.items():
        if name not in attrs:
            yield Fault((*path, name), f"{callee.pin} has no such attr", nearest(name, attrs))
        elif not _has_variable(value) and (fault := attrs[name].fault(value)):
            yield Fault((*path, name), fault)


def _has_variable(value: object) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_has_variable, value))
    return isinstance(value, str) and value.startswith("$")
