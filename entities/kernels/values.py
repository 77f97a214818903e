"""Matches the values in a kernel's record to the uniforms and overrides that its WGSL declares."""

import math
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from scellis.entities.calls.size_faults import launch_size_faults
from scellis.entities.grammar.real_values import real_fault
from scellis.entities.kernels.default_abi import field_name, params_fields
from scellis.entities.schema.fields import nearest
from scellis.entities.schema.records import Op
from scellis.entities.schema.struct import FieldPath
from scellis.entities.wgsl.module import Declaration
from scellis.entities.wgsl.types import Type

Expression = int | float | str
INTEGER_RANGES = {"u32": range(2**32), "i32": range(-(2**31), 2**31), "bool": range(2)}
_MOST_UNKNOWN = 16  # Each costs a search for the field that was meant.
_FLOAT_LITERAL = re.compile(r"\.|\bf(16|32)\b|\b[0-9]+[efh]")


class Misfit(NamedTuple):
    """A disagreement between a kernel's record, its WGSL and its op."""

    at: FieldPath | int  # a field of the recipe, or a line of the WGSL
    message: str
    hint: str | None = None


class Scalar(NamedTuple):
    """One number that a kernel is told."""

    type: str
    value: Expression


class Values:
    def __init__(self, op: Op) -> None:
        self._op, self._kinds = op, params_fields(op)
        self._by_field = {field_name(name): name for name in self._kinds}

    def scalar_misfits(self, scalar: Scalar, at: FieldPath | int) -> Iterator[Misfit]:
        kind, value = scalar
        if kind not in INTEGER_RANGES:
            if isinstance(value, str) and (fault := real_fault(value, self._kinds)):
                yield Misfit(at, fault)
            elif isinstance(value, float) and not math.isfinite(value):
                yield Misfit(at, f"{value} is not a finite number")
        elif not isinstance(value, str):
            if value % 1 or int(value) not in INTEGER_RANGES[kind]:
                yield Misfit(at, f"{value} doesn't fit {kind}")
        elif self._kinds.get(value) == "f32":
            yield Misfit(at, f"{value!r} is a float, but the WGSL declares {kind}")
        elif value not in self._kinds:
            faults = launch_size_faults(value, self._op, ("uniform",))
            yield from (Misfit(at, fault.message, fault.hint) for fault in faults)

    def uniform(
        self, kind: Type, value: Any, at: FieldPath | int, offset: int = 0
    ) -> Iterator[tuple[int, Scalar] | Misfit]:
        """Each scalar of a uniform with its offset, and what is wrong."""
        if kind.members:
            yield from self._struct(kind, value, at, offset)
        elif kind.element and isinstance(value, list | tuple) and len(value) == kind.count:
            for index, (start, element) in enumerate(kind.items()):
                yield from self.uniform(element, value[index], _within(at, index), offset + start)
        elif kind.element:
            yield Misfit(at, f"the WGSL declares {kind.count} elements here", "write a list")
        elif isinstance(value, int | float | str):
            scalar = Scalar(min(kind.scalars), value)
            yield from self.scalar_misfits(scalar, at)
            yield offset, scalar
        else:
            message = f"the WGSL declares one {min(kind.scalars)} here"
            yield Misfit(at, message, "give a number or an expression under `uniform`")

    def _struct(
        self, kind: Type, value: Any, at: FieldPath | int, offset: int
    ) -> Iterator[tuple[int, Scalar] | Misfit]:
        names = dict.fromkeys(name for name, _, _ in kind.members)
        if not isinstance(value, dict):
            yield Misfit(at, "the WGSL declares a struct here", "write a mapping of its fields")
            return
        for name in [name for name in value if name not in names][:_MOST_UNKNOWN]:
            message = "the uniform's struct has no such field"
            yield Misfit(_within(at, name), message, nearest(name, list(names)[:100]))
        for name, start, member in kind.members:
            given = value.get(name, {} if member.members else self._by_field.get(name))
            if given is not None:
                yield from self.uniform(member, given, _within(at, name), offset + start)
            elif not name.startswith("_"):
                hint = "give it under `uniform`, name it as a symbol or attr, or start it with `_`"
                yield Misfit(at, f"the uniform's field `{name[:60]}` has no value", hint)


def override_type(declared: Declaration, declarations: dict[str, Declaration]) -> str:
    """As declared, or else as the first operand of its default suggests."""
    for _ in range(32):  # Aliases and defaults may name further declarations, or form a cycle.
        tokens = declared.type or declared.value
        first = next((each for each in tokens if each not in "(-+"), "")
        if first not in declarations:
            break
        declared = declarations[first]
    if first in ("bool", "true", "false", "!"):
        return "bool"
    if _FLOAT_LITERAL.search("".join(tokens)):
        return "f32"
    return "u32" if first == "u32" or first.endswith("u") else "i32"


def _within(at: FieldPath | int, step: str | int) -> FieldPath | int:
    return at if isinstance(at, int) else (*at, step)
