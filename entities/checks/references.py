"""The authoring check of an op's reference and of its gradient rules."""

from collections import Counter
from collections.abc import Iterator, Mapping

from scellis.entities.backward_blocks import GRAD_OUT, differentiable
from scellis.entities.errors import Problem, ScellisError, refuse_if_any
from scellis.entities.grammar.derivative import build_rule, rules_of, stand_in
from scellis.entities.grammar.formula import Formula
from scellis.entities.grammar.reference import Reference
from scellis.entities.schema.records import Op
from scellis.entities.schema.signature import FLOATS, DType
from scellis.entities.schema.struct import Fault

Linear = dict[int, int]
"""A sum of nodes, each with its factor. The key _ONE holds the constant."""

_ONE = -1
_MOST_TERMS = 32
_RULE = ("gradients", "vjp_rule")


def check_reference(op: Op, text: str, file: str | None) -> None:
    reference = some_reference(op, text, file)
    forms = _linear_forms(reference.formula)
    for value, indices in reference.outputs.values():
        refuse_if_any(_stray_reads(reference, forms, value, indices))


def vjp_faults(op: Op, text: str) -> Iterator[Fault]:
    """For an op whose reference has passed its check."""
    if op.gradients.kind != "elementwise" or op.gradients.vjp_rule is None:
        return
    basis, text = (op, text) if op.in_grammar else stand_in(op)
    reference = some_reference(basis, text)
    if cause := _why_not_elementwise(reference):
        hint = "use `kind: graph` with a backward block, or `kind: none` with a reason"
        yield Fault(("gradients", "kind"), f"an elementwise rule won't do: {cause}", hint)
        return
    rules, needed = rules_of(op), [port.name for port in differentiable(op)]
    if not needed or set(rules) != set(needed):
        message = f"each input that can be a float needs one rule: {', '.join(needed) or 'none'}"
        yield Fault(_RULE, message, 'write { a: "grad_out * b", b: "grad_out * a" }')
        return
    for name, rule in rules.items():
        try:
            build_rule(reference, rule)
        except ScellisError as error:
            problem = error.problems[0]
            path = _RULE if isinstance(op.gradients.vjp_rule, str) else (*_RULE, name)
            yield Fault(path, f"in {rule!r:.80}: {problem.message}", problem.hint)


def some_reference(op: Op, text: str, file: str | None = None) -> Reference:
    """A reference to check, for no call in particular."""
    return Reference(op, text, _some_dtypes(op), file)


def _some_dtypes(op: Op) -> dict[str, DType]:
    """No refusal depends on the dtypes, so one choice checks all."""
    ports = (*op.inputs, *op.outputs)
    return {port.name: min(port.dtypes & FLOATS or port.dtypes) for port in ports}


def _why_not_elementwise(reference: Reference) -> str | None:
    op, formula = reference.op, reference.formula
    if len(op.outputs) > 1:
        return "the op has several outputs"
    if GRAD_OUT in reference.inputs:
        return f"an input is named {GRAD_OUT}"
    value, indices = reference.outputs[op.outputs[0].name]
    at, sizes, own_reads = [formula.index(name) for name in indices], op.outputs[0].sizes, set()
    for port in op.inputs:
        skipped = len(sizes) - len(port.sizes)
        if skipped < 0 or port.sizes != sizes[skipped:]:
            return f"the shape of {port.name!r} is not the end of the output's"
        own_reads.add(reference.read(port, at[skipped:]))
    for number in formula.schedule(value):
        if formula.nodes[number].op in {"read", "reduce"} and number not in own_reads:
            return "an element of the output depends on other positions"
    return None


def _stray_reads(
    reference: Reference, forms: Mapping[int, Linear], value: int, extents: Mapping[str, int]
) -> Iterator[Problem]:
    """Reads that no `where` guards and that leave their input at every size."""
    formula = reference.formula
    pending, seen = [(value, tuple(extents.items()))], set()
    while pending:
        number, scope = pending.pop()
        scope = tuple((name, size) for name, size in scope if name in formula.free[number])
        if (number, scope) in seen:
            continue
        seen.add((number, scope))
        node = formula.nodes[number]
        if loop := formula.loops.get(number):
            pending.append((loop.term, (*scope, (loop.over, loop.extent))))
        else:
            pending.extend((arg, scope) for arg in node.args[: 1 if node.op == "where" else None])
        rank = len(node.args) // 2 if node.op == "read" else 0
        ranges = {formula.index(name): forms[size] for name, size in scope} if rank else {}
        for axis in range(rank):
            if _strays(forms[node.args[axis]], forms[node.args[rank + axis]], ranges):
                message = f"index {axis + 1} of {node.value!r} goes out of bounds"
                hint = "guard it, as in where(i > 0, x[i - 1], 0)"
                yield reference.places[number].problem("record", message, hint)


def _strays(position: Linear, size: Linear, ranges: Mapping[int, Linear]) -> bool:
    def extreme(sign: int) -> Linear:
        parts = [({key: 1}, factor) for key, factor in position.items() if key not in ranges]
        for key, factor in position.items():
            if key in ranges and factor * sign > 0:
                parts += [(ranges[key], factor), ({_ONE: -1}, factor)]
        return _combine(*parts)

    below, beyond = extreme(-1), _combine((extreme(1), 1), (size, -1))
    return (below.keys() == {_ONE} and below[_ONE] < 0) or (
        beyond.keys() <= {_ONE} and beyond.get(_ONE, 0) >= 0
    )


def _linear_forms(formula: Formula) -> dict[int, Linear]:
    forms: dict[int, Linear] = {}
    for number, node in enumerate(formula.nodes):
        if node.kind != "i32":
            continue
        form, args = {number: 1}, [forms.get(arg, {arg: 1}) for arg in node.args]
        if node.op == "const":
            form = _combine(({_ONE: node.value}, 1))
        elif node.op in {"+", "-"}:
            form = _combine((args[0], 1), (args[1], 1 if node.op == "+" else -1))
        elif node.op == "neg":
            form = _combine((args[0], -1))
        elif node.op == "*":
            for factor, other in (args, args[::-1]):
                if factor.keys() <= {_ONE}:
                    form = _combine((other, factor.get(_ONE, 0)))
        is_small = len(form) <= _MOST_TERMS and all(abs(each) < 2**31 for each in form.values())
        forms[number] = form if is_small else {number: 1}
    return forms


def _combine(*parts: tuple[Linear, int]) -> Linear:
    total: Counter[int] = Counter()
    for form, scale in parts:
        total.update({key: factor * scale for key, factor in form.items()})
    return {key: factor for key, factor in total.items() if factor}
