"""A kernel is given each float attr as an f32. What follows from that for a run."""

from math import isinf

import numpy as np
from msgspec.structs import replace

from scellis.entities.calls.binding import Binding
from scellis.entities.calls.matching import describe
from scellis.entities.calls.references import reference_for
from scellis.entities.errors import ScellisError
from scellis.entities.grammar.formula import INTEGERS
from scellis.entities.schema.records import REDUCER, Op


def as_kernels_see(op: Op, binding: Binding) -> Binding:
    narrow = _narrowed(op, binding)
    return replace(binding, attrs=binding.attrs | narrow, params=binding.params | narrow)


def check_exact(op: Op, text: str, binding: Binding) -> None:
    """Refuse a float attr that overflows, or that changes where it is taken as an integer."""
    narrow = _narrowed(op, binding)
    for name, held in narrow.items():
        if isinf(held) and held != (given := binding.attrs[name]):
            message = f"{describe(op, 'attr', name)} is {given}, which doesn't fit f32"
            raise ScellisError.of("input", message, "give a value within ±3.4e38, or an infinity")
    if not narrow or not op.in_grammar or op.taxonomy == REDUCER:
        return
    nodes = reference_for(op, text, binding).formula.nodes
    for node in nodes:
        if node.op != "cast" or not (span := INTEGERS.get(node.kind)):
            continue
        if (source := nodes[node.args[0]]).op == "param" and source.value in narrow:
            given = binding.attrs[source.value]
            arrived = min(max(narrow[source.value], span[0]), span[-1])
            if arrived != given or not float(given).is_integer():
                what = f"{describe(op, 'attr', source.value)} is {given}"
                message = f"{what}, which doesn't convert exactly to {node.kind}"
                hint = f"give a whole number that both {node.kind} and f32 hold; f32 has 24 bits"
                raise ScellisError.of("input", message, hint)


def _narrowed(op: Op, binding: Binding) -> dict[str, float]:
    names = [attr.name for attr in op.attrs if attr.type == "float"]
    with np.errstate(over="ignore"):
        return {name: float(np.float32(binding.attrs[name])) for name in names}
