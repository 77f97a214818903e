"""The authoring check of a composite block's graph, and of a gradient rule on its own."""

import re
from collections.abc import Collection, Iterator
from itertools import chain, islice

from scellis.entities.digests import SPELLED_FLOATS
from scellis.entities.errors import ScellisError
from scellis.entities.grammar.parameters import symbols_of
from scellis.entities.grammar.sizes import names_in
from scellis.entities.names import ref_faults
from scellis.entities.schema.fields import nearest
from scellis.entities.schema.model_records import WEIGHTS, Model
from scellis.entities.schema.records import Block, GradientRule
from scellis.entities.schema.struct import Fault, FieldPath

_NEARBY_NODES = 32  # among which a misspelt input is looked for
_NODE_ID = re.compile(r"[A-Za-z_][A-Za-z0-9_-]*")


def graph_faults(block: Block) -> Iterator[Fault]:
    inputs = {port.name for port in block.inputs}
    variables = {f"${name}" for name in symbols_of(block) | {attr.name for attr in block.attrs}}
    variables |= {f"${name}" for name in block.let}
    variables |= {f"${port.name}.shape" for port in block.inputs if port.is_tensor}
    nodes = dict.fromkeys([WEIGHTS] * isinstance(block, Model))  # Its files have the names.
    for index, node in enumerate(block.graph):
        at = ("graph", index)
        yield from ref_faults(node.call, (*at, "call"))
        for position, value in enumerate(node.inputs):
            path = (*at, "inputs", position)
            if not isinstance(value, str) or value.startswith("$"):
                yield from _variable_faults(value, variables, path)
            elif not (value in inputs or value in SPELLED_FLOATS or value.split(".")[0] in nodes):
                known = chain(inputs, islice(reversed(nodes), _NEARBY_NODES))
                hint = nearest(value, known) or "put each node after those that it reads"
                yield Fault(path, f"{value!r:.60} is neither an input nor an earlier node", hint)
        for name, value in node.attrs.items():
            yield from _variable_faults(value, variables, (*at, "attrs", name))
        if not _NODE_ID.fullmatch(node.id) or node.id in SPELLED_FLOATS:
            yield Fault((*at, "id"), f"{node.id!r:.60} is not a name", "use letters, digits and _")
        elif node.id in nodes or node.id in inputs:
            yield Fault((*at, "id"), f"{node.id!r} already names an input or a node", "rename it")
        nodes[node.id] = None
    for index, port in enumerate(block.outputs):
        if port.name not in nodes:
            message = f"no node gives the output {port.name!r}"
            yield Fault(("outputs", index, "name"), message, f"give a node `id: {port.name}`")


def gradient_rule_faults(rule: GradientRule) -> Iterator[Fault]:
    """What its `vjp_rule` says is checked once its op is pinned."""
    yield from ref_faults(rule.implements, ("implements",))
    if (rule.vjp_rule is None) == (rule.block is None):
        yield Fault((), "a gradient rule has either a `vjp_rule` or a `block`", "give one of them")
    elif rule.block is not None:
        yield from ref_faults(rule.block, ("block",))


def _variable_faults(value: object, known: Collection[str], path: FieldPath) -> Iterator[Fault]:
    if isinstance(value, list | tuple):
        for index, item in enumerate(value):
            yield from _variable_faults(item, known, (*path, index))
    elif isinstance(value, str) and value.startswith("$("):
        try:
            names = names_in(value[1:])
        except ScellisError as error:
            yield Fault(path, f"in {value!r:.60}: {error.problems[0].message}")
            return
        for name in names:
            yield from _variable_faults(f"${name}", known, path)
    elif isinstance(value, str) and value.startswith("$") and value not in known:
        message = f"{value!r:.60} names neither an attr nor a shape symbol of the block"
        yield Fault(path, message, nearest(value, known))
