"""The ops that a backward pass needs and nobody writes: each `vjp_rule`, and the plumbing.

They are ordinary ops, so they get generated kernels and proofs. The pin of one says all that it
is made from, and holds characters that no entity's can.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from scellis.entities.backward_blocks import GRAD_OUT
from scellis.entities.calls.binding import Binding
from scellis.entities.grammar.derivative import HANDED_ON, build_rule, rules_of, stand_in
from scellis.entities.grammar.formula import Formula
from scellis.entities.grammar.printing import (
    index_name,
    lets_for,
    name_of,
    needed_for,
    without_unit_factors,
)
from scellis.entities.grammar.reference import Reference
from scellis.entities.names import split_pin
from scellis.entities.schema.records import (
    Determinism,
    Gradients,
    Mode,
    Op,
    Tolerance,
    ToleranceClass,
)
from scellis.entities.schema.signature import BATCH, Attr, Dim, DType, Port

ACCUMULATE, UNBROADCAST = "scellis/accumulate@1", "scellis/unbroadcast@1"
RESULT = "_result"
ZERO, SAME = f"{RESULT} = 0", f"{RESULT} = {GRAD_OUT}"  # the references that need no kernel

_FLOATS: tuple[DType, ...] = ("f32", "f16")
_WITHIN: Determinism = "deterministic_within_tolerance"
_MODES: dict[Mode, Determinism] = {"debug": "deterministic", "prod": _WITHIN, "fast": _WITHIN}
_RULE_PIN = re.compile(r"([^']+)'(\w+)\(([\w,]*)((?:;\w+=\d+)*)\)@(\d+)")
_REORDER_PIN = re.compile(r"scellis/reorder\(([\d,]+)\)@1")
_ABSENT = "_"


class Derived(NamedTuple):
    op: Op
    reference: str


class RuleCall(NamedTuple):
    """One input's rule, for the dtypes of one call."""

    holder: str  # the pin of the op, or of the gradient rule, that states it
    by: str
    dtypes: tuple[str, ...]  # of each input of the op, then of its output
    lengths: dict[str, int]  # of the call's lists

    @classmethod
    def of(cls, holder: str, by: str, op: Op, binding: Binding) -> "RuleCall":
        views = [
            (binding.inputs | binding.outputs).get(each.name) for each in (*op.inputs, *op.outputs)
        ]
        dtypes = tuple(view.dtype if view else _ABSENT for view in views)
        return cls(holder, by, dtypes, {name: len(each) for name, each in binding.lists.items()})

    @classmethod
    def named(cls, pin: str) -> "RuleCall | None":
        if not (match := _RULE_PIN.fullmatch(pin)):
            return None
        name, by, dtypes, lists, version = match.groups()
        lengths = {key: int(length) for key, length in re.findall(r"(\w+)=(\d+)", lists)}
        return cls(f"{name}@{version}", by, tuple(dtypes.split(",")), lengths)

    @property
    def pin(self) -> str:
        """Such as `user/ada/mish'a(f32,f32)@1`."""
        name, version = split_pin(self.holder)
        lists = "".join(f";{key}={length}" for key, length in sorted(self.lengths.items()))
        return f"{name}'{self.by}({','.join(self.dtypes)}{lists})@{version}"


def rule_op(call: RuleCall, op: Op, text: str) -> Derived:
    """Its result has the output's shape as references see it: "...", then each size."""
    named = zip((port.name for port in (*op.inputs, *op.outputs)), call.dtypes, strict=True)
    dtypes: dict[str, DType] = {k: v for k, v in named if v != _ABSENT}  # type: ignore[misc]
    output = op.outputs[0]
    dtypes[GRAD_OUT] = dtypes[HANDED_ON + output.name] = dtypes[output.name]
    basis, text = (op, text) if op.in_grammar else stand_in(op)
    reference = Reference(basis, text, dtypes, None, call.lengths)
    formula = reference.formula
    value, indices = build_rule(reference, rules_of(op)[call.by])
    value = without_unit_factors(formula, value)
    nodes = [formula.nodes[number] for number in needed_for(formula, value)]
    read = {GRAD_OUT, *(node.value for node in nodes if node.op == "read")}
    # An input that isn't read need not be computed, unless the signature takes a symbol from it.
    has_sizes = any(port.dims for port in op.inputs)
    inputs = tuple(
        Port(
            name=port.name,
            dtype=(dtypes.get(port.name, "i32"),),
            shape=port.shape,
            optional=port.name not in dtypes,
            domain=port.domain,
        )
        for port in (*basis.inputs, replace(output, name=GRAD_OUT))
        if port.name in read or has_sizes
    )
    batch = [BATCH] * output.batched
    result = Port(name=RESULT, dtype=(dtypes[call.by],), shape=(*batch, *output.sizes))
    level: ToleranceClass = "loose" if op.tolerance.level == "loose" else "standard"
    where = (*op.where, *(f"len({name}) == {length}" for name, length in call.lengths.items()))
    derived = replace(
        derived_op(call.pin, inputs, result, level), attrs=op.attrs, let=op.let, where=where
    )
    if _is_zero(formula, value):
        return Derived(derived, ZERO)
    is_seed = (nodes[-1].op, nodes[-1].value) == ("read", GRAD_OUT)
    if is_seed and not output.dims and dtypes[call.by] == dtypes[GRAD_OUT]:
        return Derived(derived, SAME)
    at = ", ".join([*batch, *map(index_name, indices)])
    return Derived(derived, f"{lets_for(formula, value)}{RESULT}[{at}] = {name_of(value)}")


def reorder_pin(axes: Sequence[int]) -> str:
    """The op whose result has the axes of `x` in this order."""
    return f"scellis/reorder({','.join(map(str, axes))})@1"


def plumbing(pin: str) -> Derived | None:
    if pin == ACCUMULATE:
        pair = _floats("a", BATCH), _floats("b", BATCH)
        return Derived(derived_op(pin, pair, _floats(RESULT, BATCH), "tight"), f"{RESULT} = a + b")
    if pin == UNBROADCAST:
        x = _floats("x", BATCH, Dim(name="N", axis="axes"))
        op = derived_op(pin, (x,), _floats(RESULT, BATCH), "tight")
        op = replace(op, attrs=(Attr(name="axes", type="axes", default=-1),))
        return Derived(op, f"{RESULT}[...] = sum[k](x[..., k])")
    if match := _REORDER_PIN.fullmatch(pin):
        after = match[1].split(",")
        before = sorted(after, key=int)
        x = _floats("x", *(f"N{axis}" for axis in before))
        op = derived_op(pin, (x,), _floats(RESULT, *(f"N{axis}" for axis in after)), "exact")
        target, source = (", ".join(map(index_name, axes)) for axes in (after, before))
        return Derived(op, f"{RESULT}[{target}] = x[{source}]")
    return None


def _is_zero(formula: Formula, value: int) -> bool:
    node = formula.nodes[value]
    factors = [formula.nodes[arg] for arg in node.args] if node.op == "*" else [node]
    return any(each.op == "const" and each.value == 0 for each in factors)


def _floats(name: str, *shape: str | Dim) -> Port:
    return Port(name=name, dtype=_FLOATS, shape=shape)


def derived_op(pin: str, inputs: tuple[Port, ...], result: Port, level: ToleranceClass) -> Op:
    name, version = split_pin(pin)
    return Op(
        name=name,
        version=version,
        summary="A step of a backward pass",
        taxonomy="webir.op.elementwise",
        inputs=inputs,
        outputs=(result,),
        tolerance=Tolerance(level=level),
        determinism=_MODES,
        gradients=Gradients(kind="none", reason="a gradient is not differentiated again"),
    )
