"""Recognises a call that only renames its input's dimensions, which needs no kernel."""

from scellis.entities.calls.binding import Binding
from scellis.entities.calls.references import reference_for
from scellis.entities.grammar.reference import Reference
from scellis.entities.schema.records import Op


def passes_through(op: Op, text: str, binding: Binding) -> dict[str, str] | None:
    """For each output, the input that has the same elements in the same row-major order."""
    if not op.in_grammar:
        return None
    reference = reference_for(op, text, binding)
    sources = {name: _source(reference, name, binding) for name in binding.outputs}
    found = {name: source for name, source in sources.items() if source}
    return found if len(found) == len(sources) else None


def _source(reference: Reference, name: str, binding: Binding) -> str | None:
    output, nodes = reference.outputs[name], reference.formula.nodes
    node = nodes[output.value]
    if node.op != "read" or node.value not in binding.inputs:
        return None
    given, made = binding.inputs[node.value], binding.outputs[name]
    at = [(nodes[arg].op, nodes[arg].value) for arg in node.args[: len(node.args) // 2]]
    in_order = at == [("index", index) for index in output.indices]
    alike = (given.dtype, given.abi_shape) == (made.dtype, made.abi_shape)
    return str(node.value) if in_order and alike and given.is_plain and made.is_plain else None
