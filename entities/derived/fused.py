"""A chain of elementwise calls as one derived op, whose reference is their composition."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, get_args

import msgspec
from msgspec.structs import replace

from scellis.entities.derived.ops import RESULT, Derived, derived_op
from scellis.entities.grammar.formula import Node
from scellis.entities.grammar.printing import name_of, spelled
from scellis.entities.grammar.reference import Reference
from scellis.entities.schema.records import Op, ToleranceClass
from scellis.entities.schema.signature import BATCH, DType, Port

_BEFORE, _AFTER = "scellis/fused", "@1"
# A formula computes `like(a * b, 0.0)` in floats, and the reverse. Past these it can't look, so a
# value between two calls wraps or rounds as a stored one does.
_AS_STORED = {"f32": "{0} * 1.0", "i32": "max({0}, {0})", "u32": "max({0}, {0})"}


class Part(NamedTuple):
    """One call. An operand is `x0` for the chain's first input, or `y0` for its first result."""

    pin: str
    operands: dict[str, str]  # by the op's input
    dtype: DType  # of its result
    choices: dict[str, int]  # for each attr that chooses, the position of its choice


class Chain(NamedTuple):
    dtypes: tuple[DType, ...]  # of its inputs
    parts: tuple[Part, ...]  # each after those that it reads

    @classmethod
    def named(cls, pin: str) -> "Chain | None":
        if not pin.startswith(f"{_BEFORE}["):
            return None
        return msgspec.json.decode(pin[len(_BEFORE) : -len(_AFTER)], type=cls)

    @property
    def pin(self) -> str:
        return f"{_BEFORE}{msgspec.json.encode(self).decode()}{_AFTER}"


def is_pointwise(reference: Reference) -> bool:
    """Whether each element of a result is a formula of the inputs' elements in the same place."""
    op = reference.op
    plain = all(port.shape == (BATCH,) for port in (*op.inputs, *op.outputs))
    return plain and not reference.formula.loops


def attr_name(position: int, name: str) -> str:
    return f"a{position}_{name}"


def fused_op(chain: Chain, source_of: Callable[[str], tuple[Op, str]]) -> Derived:
    """Numeric attrs stay attrs, so a value that changes from call to call needs no new kernel."""
    dtypes = {f"x{at}": dtype for at, dtype in enumerate(chain.dtypes)}
    inputs = tuple(_port(name, dtype) for name, dtype in dtypes.items())
    ops, lines = [], list[str]()
    for position, part in enumerate(chain.parts):
        op, text = source_of(part.pin)
        given = {name: dtypes[operand] for name, operand in part.operands.items()}
        reference = Reference(op, text, given | {op.outputs[0].name: part.dtype})
        lines += _lets(position, part, reference)
        dtypes[f"y{position}"] = part.dtype
        ops.append(op)
    level = max((op.tolerance.level for op in ops), key=get_args(ToleranceClass).index)
    attrs = tuple(
        replace(attr, name=attr_name(position, attr.name))
        for position, op in enumerate(ops)
        for attr in op.attrs
        if attr.is_numeric
    )
    fused = derived_op(chain.pin, inputs, _port(RESULT, chain.parts[-1].dtype), level)
    text = "\n".join([*lines, f"{RESULT} = y{len(ops) - 1}"])
    return Derived(replace(fused, summary="A chain of elementwise calls", attrs=attrs), text)


def _lets(position: int, part: Part, reference: Reference) -> Iterator[str]:
    """A later `let` hides an earlier one of the same name, so parts need no names of their own."""
    formula = reference.formula
    value = reference.outputs[reference.op.outputs[0].name].value
    for number in formula.schedule(value):
        text = _given(position, part, formula.nodes[number]) or spelled(formula, number)
        yield f"let {name_of(number)} = {text}"
    yield f"let y{position} = " + _AS_STORED.get(part.dtype, "{0}").format(name_of(value))


def _given(position: int, part: Part, node: Node) -> str | None:
    """What the chain puts in place of an input or an attr. An absent input reads as 0."""
    if node.op == "read":
        return part.operands.get(node.value, "0")
    if node.op == "param":
        return str(part.choices.get(node.value, attr_name(position, node.value)))
    return None


def _port(name: str, dtype: DType) -> Port:
    return Port(name=name, dtype=(dtype,), shape=(BATCH,))
