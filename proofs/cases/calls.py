"""Makes up calls that a signature accepts, from a setting and the sizes that are wished for."""

from collections.abc import Iterator, Mapping
from math import isqrt, prod
from typing import Any, NamedTuple

from msgspec import UNSET

from scellis.entities.calls.binding import Binding, TensorType, bind
from scellis.entities.calls.matching import Scope, integer_attrs
from scellis.entities.calls.views import Shape, is_kept, lay_out
from scellis.entities.errors import ScellisError
from scellis.entities.grammar.parameters import symbols_in
from scellis.entities.grammar.sizes import evaluate_size
from scellis.entities.schema.records import Op
from scellis.entities.schema.signature import Dim, DType, Port, list_name, size_of
from scellis.proofs.cases.sizing import Sizing

_MOST_PADDING = 6


class Setting(NamedTuple):
    dtypes: dict[str, DType]  # of the inputs that are given
    attrs: dict[str, Any]
    label: str = ""  # how it differs from the usual one, for a case's name
    lists: Mapping[str, Shape] = {}  # a shape for each dimension list, which calls stretch


def unmoved_axes(op: Op) -> dict[str, int]:
    """For each axis attr, the value that leaves its dimension where the signature lists it."""
    axes: dict[str, int] = {}
    for port in (*op.inputs, *op.outputs):
        for position, dim in enumerate(port.dims, -len(port.dims)):
            if isinstance(dim, Dim) and dim.axis:
                axes.setdefault(dim.axis, position)
    return axes


class Calls:
    """The calls of one op in one setting."""

    def __init__(self, op: Op, setting: Setting) -> None:
        self.op, self.setting = op, setting
        self.ports = [port for port in op.inputs if port.name in setting.dtypes]
        self.batched = any(port.batched for port in self.ports)
        self.symbols = _ordered_symbols(op, self.ports)
        self._numbers = [name for name in self.symbols if name not in setting.lists]
        self._sizing = Sizing(op)

    def near(
        self, batch: Shape, symbols: Mapping[str, int], own: Mapping[str, Shape] | None = None
    ) -> Binding | None:
        """The allowed call nearest to these sizes. `own` gives some inputs their own "..."."""
        if any(name not in self.setting.lists for port in self.ports for name in self._own(port)):
            return None
        numbers = {name: symbols[name] for name in self._numbers}
        for lists in _stretched(self.setting.lists, symbols):
            if binding := self._near(batch, numbers | lists, own):
                return binding
        return None

    def _own(self, port: Port) -> list[str]:
        return [name for name in port.lists if name in self.symbols]

    def _near(
        self, batch: Shape, symbols: Mapping[str, Any], own: Mapping[str, Shape] | None
    ) -> Binding | None:
        attrs = self.setting.attrs
        wanted = integer_attrs(self.op, attrs) | dict(symbols)
        names = self._sizing.nearest_allowed(wanted, self._numbers)
        if names is None and (free := self._free_attrs()):
            names = self._sizing.nearest_allowed(wanted, [*self._numbers, *free])
            attrs = attrs | {name: names[name] for name in free} if names else attrs
        if names is None:
            return None
        scope = Scope(self.op, names)
        moves_axes = unmoved_axes(self.op) and not self.setting.lists
        for padding in range(_MOST_PADDING if moves_axes else 1):  # An axis needs a rank.
            try:
                inputs = {
                    port.name: self._tensor(
                        port, (1,) * padding + (own or {}).get(port.name, batch), scope, attrs
                    )
                    for port in self.ports
                }
                return bind(self.op, inputs, attrs)
            except ScellisError:
                continue
        return None

    def _free_attrs(self) -> list[str]:
        """Int attrs without a default, whose usual value is only a guess."""
        return [
            attr.name
            for attr in self.op.attrs
            if attr.type == "int"
            and attr.default is UNSET
            and not attr.choices
            and attr.name not in unmoved_axes(self.op)
            and not self.setting.label
        ]

    def _tensor(
        self, port: Port, batch: Shape, names: Mapping[str, Any], attrs: Mapping[str, Any]
    ) -> TensorType:
        takes_all = any(_axis_value(dim, attrs) is None for dim in port.dims)
        leading = batch if port.batched and not takes_all else ()
        moved = leading + sum((_span(dim, names, attrs) for dim in port.dims), ())
        if port.lists:
            return TensorType(self.setting.dtypes[port.name], moved)
        permutation = lay_out(port, len(moved), attrs, port.name).permutation
        if len(permutation) != len(moved):
            raise ScellisError.of("input", f"no shape of {port.name} fits these axes")
        shape = tuple(size for _, size in sorted(zip(permutation, moved, strict=True)))
        return TensorType(self.setting.dtypes[port.name], shape)


def _ordered_symbols(op: Op, ports: list[Port]) -> list[str]:
    symbols = symbols_in(op, ports)
    named = (list_name(dim) or size_of(dim) for port in ports for dim in port.dims)
    return [name for name in dict.fromkeys(named) if isinstance(name, str) and name in symbols]


def _stretched(lists: Mapping[str, Shape], wanted: Mapping[str, int]) -> Iterator[dict[str, Shape]]:
    """Shapes with about the wanted numbers of elements: each list on its own, all alike, all
    along one axis, and at last as they are. A dimension of 1 may be a broadcast one, and stays."""
    growth = {name: wanted.get(name, 1) / max(prod(shape), 1) for name, shape in lists.items()}
    free = {name: sum(size > 1 for size in shape) or 1 for name, shape in lists.items()}
    rates = {name: growth[name] ** (1 / free[name]) for name in lists}
    first = next(iter(lists), "")

    def scaled(name: str, rate: float, axis: int | None = None) -> Shape:
        return tuple(
            max(round(size * rate), 1) if size > 1 and axis in {None, at} else size
            for at, size in enumerate(lists[name])
        )

    yield {name: scaled(name, rates[name]) for name in lists}
    if any(each != 1 for each in growth.values()):
        yield {name: scaled(name, rates[first]) for name in lists}
        for axis in range(len(lists[first])):
            yield {name: scaled(name, growth[first], axis) for name in lists}
        yield dict(lists)


def _axis_value(dim: int | str | Dim, attrs: Mapping[str, Any]) -> Any:
    return attrs[dim.axis] if isinstance(dim, Dim) and dim.axis else 0


def _span(dim: int | str | Dim, names: Mapping[str, Any], attrs: Mapping[str, Any]) -> Shape:
    """The caller's dimensions that make up `dim`: several if an attr names several axes."""
    if (name := list_name(dim)) is not None:
        return names[name] or ()
    axes = _axis_value(dim, attrs)
    count = 2 if axes is None else len(axes) if isinstance(axes, tuple) else 1
    if (size := size_of(dim)) is None:
        return (1,) * count if isinstance(dim, Dim) and is_kept(dim, attrs) else ()
    total = evaluate_size(size, names)
    if count < 2:
        return (total,) * count
    factor = next(each for each in range(isqrt(total), 0, -1) if total % each == 0)
    return (factor, *[1] * (count - 2), total // factor)
