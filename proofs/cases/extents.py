"""Where a call lies among those that a kernel may be given."""

import math
from typing import Any

from scellis.entities.calls.binding import Binding
from scellis.entities.grammar.parameters import lists_of
from scellis.entities.kernels.recipes import chosen_overrides
from scellis.entities.schema.kernel_fields import Recipe
from scellis.entities.schema.records import Op
from scellis.entities.schema.signature import Attr, Dim
from scellis.proofs.cases.settings import unmoved_axes
from scellis.proofs.envelope import Extent


def extent_of(op: Op, binding: Binding, recipe: Recipe | None) -> Extent:
    """Int attrs count as sizes, because a kernel may loop over one.

    An authored kernel, which has a `recipe`, may do anything with an attr. So its extent holds
    these values alone, but for an attr that is a dimension.
    """
    ports = (*op.inputs, *op.outputs)
    keeps = {dim.keep for port in ports for dim in port.dims if isinstance(dim, Dim)}
    layout = unmoved_axes(op).keys() | keeps
    attrs = [(attr, binding.attrs[attr.name]) for attr in op.attrs if attr.name not in layout]
    variant = [f"{name}:{view.dtype}" for name, view in binding.inputs.items()]
    variant += [f"{attr.name}:{_kind_of(attr, value)}" for attr, value in attrs]
    variant += [f"{name}[{len(binding.lists.get(name, ()))}]" for name in lists_of(op)]
    sizes = {"batch": math.prod(binding.batch)}
    sizes |= {name: size for name, size in binding.symbols.items() if name not in op.let}
    sizes |= {attr.name: abs(value) for attr, value in attrs if attr.type == "int"}
    # A smaller stride gives a larger output.
    if op.let or binding.lists or any(attr.type == "int" for attr, _ in attrs):
        sizes["outNumel"] = sum(math.prod(view.shape) for view in binding.outputs.values())
    if recipe is None:
        return Extent(" ".join(variant), sizes)
    dimensions = {name for port in ports for name in (*port.sizes, *port.lists)}
    for name in (name for name in lists_of(op) if name in dimensions):
        sizes |= {f"{name}[{at}]": size for at, size in enumerate(binding.lists.get(name, ()))}
    exact = {
        attr.name: value
        for attr, value in attrs
        if attr.type in {"int", "ints"} and attr.name not in dimensions
    }
    ranges = {attr.name: (value, value) for attr, value in attrs if _can_range(attr, value)}
    values = [f"{name} = {value!r}" for name, value in exact.items()]
    spelled = "; ".join(filter(None, [*values, chosen_overrides(recipe, binding)]))
    return Extent(" ".join(variant), sizes, spelled, ranges)


def _can_range(attr: Attr, value: Any) -> bool:
    return attr.type == "float" and not attr.choices and math.isfinite(value) and value != 0


def _kind_of(attr: Attr, value: Any) -> str:
    """Shortcuts such as `max(x, alpha * x)` hold on one side of 0 or 1, so each side is proven."""
    if attr.type == "int" and not attr.choices:
        return "<0" if value < 0 else ">=0"
    if attr.type == "ints":
        return "none" if value is None else "list"
    if not _can_range(attr, value):
        return repr(value)
    return ("<-1", "-1..0", "0..1", ">1")[(value >= -1) + (value > 0) + (value > 1)]
