"""The part of a call that isn't a size: dtypes, which inputs are given, and attrs."""

import math
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

from msgspec import UNSET

from scellis.entities.calls.binding import Binding
from scellis.entities.schema.records import Op
from scellis.entities.schema.signature import Attr, DType, typed_value
from scellis.proofs.cases.calls import Setting, unmoved_axes
from scellis.proofs.cases.list_settings import drawn, has_open_lists, is_open, is_possible

__all__ = [
    "Setting", "kernel_dtypes", "other_settings", "setting_of", "unmoved_axes", "usual_setting",
]  # fmt: skip

_UNROUND = 0.6180339887  # of the way to another value: a kernel that rounds an attr must fail
_USUAL_RANK, _OTHER_RANKS = 3, (1, 3, 4)
_SIDES = (-2.0, -0.5, 0.0, 0.5, 2.0)  # one of each kind that a variant tells apart


def kernel_dtypes(op: Op) -> tuple[DType, ...]:
    """The values that `Binding.dtype` takes."""
    ports = (*op.inputs, *op.outputs)
    return next((port for port in ports if len(port.dtypes) > 1), ports[0]).dtype or ()


def usual_setting(op: Op, dtype: DType) -> Setting:
    """Every input given, attrs at their defaults, and no axis moved."""
    leading = frozenset(kernel_dtypes(op))
    dtypes = {
        port.name: dtype if port.dtypes == leading else _first_listed(op, port.dtypes)
        for port in op.inputs
    }
    attrs = {attr.name: _usual_value(attr, position) for position, attr in enumerate(op.attrs)}
    for port in (port for port in op.outputs if port.dtype_from and port.dtype):
        leads = port.dtypes == leading and all(len(each.dtypes) == 1 for each in op.inputs)
        attrs[port.dtype_from or ""] = dtype if leads else _first_listed(op, port.dtypes)
    setting = Setting(dtypes, attrs | unmoved_axes(op))
    return (has_open_lists(op) and _with_lists(op, setting)) or setting


def _with_lists(op: Op, setting: Setting) -> Setting | None:
    tries = ((rank, defaults) for defaults in (True, False) for rank in (_USUAL_RANK, 2, 1, 4, 5))
    found = (drawn(op, setting, rank, defaults=defaults) for rank, defaults in tries)
    return next(filter(None, found), None)


def setting_of(op: Op, binding: Binding) -> Setting:
    """A call's setting. Kernels see the same layout whatever the axis, so none is moved."""
    dtypes = {name: view.dtype for name, view in binding.inputs.items()}
    unmoved = {name: axis for name, axis in unmoved_axes(op).items() if name not in _dividers(op)}
    lists = {name: each for name, each in binding.lists.items() if name in binding.symbols}
    return Setting(dtypes, binding.attrs | unmoved, "called", lists)


def other_settings(op: Op, usual: Setting) -> Iterator[Setting]:
    """Settings that differ from the usual in one attr, in all floats, by an input left out, or in
    their rank and lists."""
    if not has_open_lists(op):
        yield from _varied(op, usual)
        return
    for setting in _varied(op, usual):
        if is_possible(op, setting):
            yield setting
        elif any(map(is_open, op.attrs)) and (found := _with_lists(op, setting)):
            yield found  # This attr's value needs other lists.
    for rank in _OTHER_RANKS:
        if found := drawn(op, usual, rank, defaults=False):
            changed = (name for name, value in found.attrs.items() if value != usual.attrs[name])
            parts = (f"{name}={_spell(found.attrs[name])}" for name in changed)
            yield found._replace(label=",".join(parts) or f"rank{rank}")


def _dividers(op: Op) -> set[str]:
    return {port.divider for port in op.inputs if port.divider}


def _other_values(op: Op, attr: Attr, usual: Setting) -> list[Any]:
    if is_open(attr) or attr.name in _dividers(op):
        return []
    if attr.type == "dtype":
        chosen = (port for port in op.outputs if port.dtype_from == attr.name)
        return [dtype for port in chosen for dtype in port.dtype or ()]
    return _other_axes(attr) if attr.name in unmoved_axes(op) else _others(attr, usual)


def _varied(op: Op, usual: Setting) -> Iterator[Setting]:
    for attr in op.attrs:
        for value in dict.fromkeys(_other_values(op, attr, usual)):
            if value != usual.attrs[attr.name] and not attr.fault(value):
                label = f"{attr.name}={_spell(value)}"
                yield usual._replace(attrs=usual.attrs | {attr.name: value}, label=label)
    floats = [attr for attr in op.attrs if attr.type == "float"]
    if len(floats) > 1:  # At its default one attr is often neutral, and hides a slip in the other.
        moved = {attr.name: _unround(attr, usual) for attr in floats}
        label = ",".join(f"{name}={_spell(value)}" for name, value in moved.items())
        yield usual._replace(attrs=usual.attrs | moved, label=label)
    for port in op.inputs:
        if port.optional:
            given = {name: dtype for name, dtype in usual.dtypes.items() if name != port.name}
            yield usual._replace(dtypes=given, label=f"no_{port.name}")


def _first_listed(op: Op, dtypes: frozenset[DType]) -> DType:
    """Inputs that list the same dtypes share one, in whatever order they list them."""
    ports = (*op.inputs, *op.outputs)
    return next(port.dtype[0] for port in ports if port.dtype and port.dtypes == dtypes)


def _usual_value(attr: Attr, position: int) -> Any:
    if attr.default is not UNSET:
        return attr.accepted(attr.default)
    if attr.type == "ints":
        element = _usual_value(_element_of(attr), position)
        return (element,) * (attr.length or 1)
    if attr.choices:
        return typed_value(attr.type, attr.choices[0])
    rising = 0.375 * (position + 1)  # so that a lower bound that comes first is the lower
    guess = {"int": 2, "float": rising, "bool": False, "string": "", "dtype": "f32"}.get(attr.type)
    return _across_range(attr)[0] if attr.range and attr.fault(guess) else guess


def _element_of(attr: Attr) -> Attr:
    return Attr(name=attr.name, type="int", range=attr.range)


def _other_lists(attr: Attr, value: Any) -> list[Any]:
    """Unequal elements, rising and then falling, so that a kernel can't mix two of them up."""
    items = value or (_usual_value(_element_of(attr), 0),) * (attr.length or 1)
    rising = tuple(item + step for step, item in enumerate(items, 1))
    falling = tuple(item + len(items) - step for step, item in enumerate(items, 1))
    return [rising, falling, tuple(item - 1 for item in items)]


def _across_range(attr: Attr) -> list[Any]:
    """The middle first, then the ends. An open end is stood in for by a value near the other."""
    ends = [end for end in attr.range or () if end is not None]
    inward = -1 if attr.range and attr.range[0] is None else 1
    middle = sum(ends) / 2 if len(ends) == 2 else ends[0] + inward * max(1, abs(ends[0]))
    if attr.type == "int":
        return [int(value) for value in (middle, *ends)]
    return [float(value) for value in (middle, *ends, *_SIDES)]


def _others(attr: Attr, usual: Setting) -> list[Any]:
    if attr.type == "ints":
        return _other_lists(attr, usual.attrs[attr.name])
    if attr.choices:
        return [typed_value(attr.type, choice) for choice in attr.choices]
    return _near_and_far(attr, usual) + ([_unround(attr, usual)] if attr.type == "float" else [])


def _near_and_far(attr: Attr, usual: Setting) -> list[Any]:
    return _around(attr, usual.attrs[attr.name]) + (_across_range(attr) if attr.range else [])


def _unround(attr: Attr, usual: Setting) -> Any:
    """An allowed float that differs from the usual one, and is no round number if that can be."""
    value = usual.attrs[attr.name]
    others = _others(attr, usual) if attr.choices else _near_and_far(attr, usual)
    tries = [float(f"{value + (other - value) * _UNROUND:.6g}") for other in others] + others
    allowed = (each for each in tries if math.isfinite(each) and not attr.fault(each))
    return next((each for each in allowed if each != value), value)


def _around(attr: Attr, value: Any) -> list[Any]:
    if attr.type == "bool":
        return [not value]
    if attr.type == "int":
        return [value + 1, 2 * value + 3, value - 1 if value > 1 or value < 0 else value]
    if attr.type != "float":
        return []
    if not math.isfinite(value):
        return [math.copysign(0.75, value)]
    return [value * 0.5, value + math.copysign(max(0.25, abs(value) / 2), value)]


def _other_axes(attr: Attr) -> list[Any]:
    default = [] if attr.default is UNSET else [typed_value(attr.type, attr.default)]
    return [*default, 0, 1, *([None, (0, 2)] if attr.type == "axes" else [])]


def _spell(value: Any) -> str:
    if isinstance(value, tuple):
        return "+".join(map(str, value))
    if isinstance(value, str):
        return quote(value, safe="")
    return f"{value:g}" if isinstance(value, float) else str(value).lower()
