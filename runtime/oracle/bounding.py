"""Whether a reference stays within the range of f32, for one call's sizes, attrs and inputs."""

from collections.abc import Iterable, Mapping
from math import prod

from scellis.entities.calls.binding import Binding, View
from scellis.entities.calls.references import reference_for
from scellis.entities.derived.reducers import pair_reference, reducer_in
from scellis.entities.grammar.formula import Formula, Node
from scellis.entities.grammar.reference import Reference
from scellis.entities.schema.records import REDUCER, Op
from scellis.runtime.extremes import ORDINARY
from scellis.runtime.oracle.spreads import (
    OutOfRangeError,
    Spread,
    applied,
    either,
    folded,
    reduced,
    spread,
    squared,
)


def stays_in_range(op: Op, text: str, binding: Binding, inputs: Mapping[str, Spread]) -> bool:
    """It may say no for a call that does, and never the reverse, if the reference is a formula."""
    if op.reference == "javascript":  # Only its proof tells of it.
        most = ORDINARY["f32"]
        return all(1 / most <= size <= most for each in inputs.values() for size in each.sizes)
    try:
        if op.taxonomy == REDUCER:
            _bound_reducer(text, binding.inputs["x"], inputs["x"])
        else:
            _bound_formula(reference_for(op, text, binding), binding, inputs)
    except OutOfRangeError:
        return False
    return True


def _bound_formula(reference: Reference, binding: Binding, inputs: Mapping[str, Spread]) -> None:
    walk = _Walk(reference.formula, binding.params, inputs)
    for name, view in binding.outputs.items():
        output = reference.outputs[name]
        walk.value(output.value, dict(zip(output.indices, view.sizes, strict=True)))


def _bound_reducer(text: str, view: View, terms: Spread) -> None:
    pair = pair_reference(reducer_in(text), view.dtype)

    def combine(a: Spread, b: Spread) -> Spread:
        return _Walk(pair.formula, {}, {"a": a, "b": b}).value(pair.outputs["out"].value, {})

    folded(combine, terms, prod(view.sizes))


class _Walk:
    def __init__(
        self, formula: Formula, params: Mapping[str, float], inputs: Mapping[str, Spread]
    ) -> None:
        self._formula, self._params, self._inputs = formula, params, inputs

    def value(self, root: int, extents: Mapping[str, int]) -> Spread:
        return self._scope(self._formula.schedule(root), {}, extents)[root]

    def _scope(
        self, numbers: Iterable[int], known: Mapping[int, Spread], extents: Mapping[str, int]
    ) -> dict[int, Spread]:
        values = dict(known)
        for number in numbers:
            values[number] = self._compute(number, values, extents)
        return values

    def _compute(
        self, number: int, values: Mapping[int, Spread], extents: Mapping[str, int]
    ) -> Spread:
        match (node := self._formula.nodes[number]).op:
            case "const":
                return spread(node.value)
            case "param":
                return spread(self._params.get(node.value, 0))
            case "index":
                return spread(0, 1, max(extents[node.value] - 1, 0))
            case "read":
                return self._read(node, values)
            case "*" if node.args[0] == node.args[1]:
                return squared(node.kind, values[node.args[0]])
            case "reduce":
                loop = self._formula.loops[number]
                count = max(int(values[loop.extent].most), 1)
                known = {each: values[each] for each in loop.captures}
                term = self._scope(loop.body, known, {**extents, loop.over: count})[loop.term]
                total = reduced(loop.how, node.kind, term, count)
                may_be_empty = values[loop.extent].points.min() <= 0
                return either(total, spread(float(loop.how == "prod"))) if may_be_empty else total
        return applied(node.op, node.kind, *(values[arg] for arg in node.args))

    def _read(self, node: Node, values: Mapping[int, Spread]) -> Spread:
        """A position outside the tensor reads as 0, and so does an absent input."""
        held, rank = self._inputs.get(node.value, spread(0)), len(node.args) // 2
        is_inside = all(
            values[at].points.min() >= 0 and values[at].most < values[size].most
            for at, size in zip(node.args[:rank], node.args[rank:], strict=True)
        )
        return held if is_inside else either(held, spread(0))
