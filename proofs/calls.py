"""Makes up calls that a signature accepts, from a setting and the sizes that are wished for."""

from collections.abc import Mapping
from math import isqrt
from typing import Any

from msgspec import UNSET

from scellis.entities.binding import Binding, TensorType, bind
from scellis.entities.errors import ScellisError
from scellis.entities.records import Op
from scellis.entities.signature import Dim, Port, size_of
from scellis.entities.sizes import evaluate_size
from scellis.entities.views import Shape, is_kept, lay_out
from scellis.proofs.settings import Setting, unmoved_axes
from scellis.proofs.sizing import nearest_allowed, rules_of

_MOST_PADDING = 6


class Calls:
    """The calls of one op in one setting."""

    def __init__(self, op: Op, setting: Setting) -> None:
        self.op, self.setting = op, setting
        self.ports = [port for port in op.inputs if port.name in setting.dtypes]
        self.batched = any(port.batched for port in self.ports)
        sizes = (size for port in self.ports for size in port.sizes if isinstance(size, str))
        self.symbols = [
            size
            for size in dict.fromkeys(sizes)
            if size.isidentifier() and size not in setting.attrs
        ]
        self._rules = rules_of(op)

    def near(
        self, batch: Shape, symbols: Mapping[str, int], own: Mapping[str, Shape] | None = None
    ) -> Binding | None:
        """The allowed call nearest to these sizes. `own` gives some inputs their own "..."."""
        attrs = self.setting.attrs
        integers = {name: int(value) for name, value in attrs.items() if isinstance(value, int)}
        names = nearest_allowed(self._rules, integers | dict(symbols), self.symbols)
        if names is None and (free := self._free_attrs()):
            names = nearest_allowed(self._rules, integers | dict(symbols), [*self.symbols, *free])
            attrs = attrs | {name: names[name] for name in free} if names else attrs
        if names is None:
            return None
        for padding in range(
            _MOST_PADDING if unmoved_axes(self.op) else 1
        ):  # An axis needs a rank.
            try:
                inputs = {
                    port.name: self._tensor(
                        port, (1,) * padding + (own or {}).get(port.name, batch), names, attrs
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
        self, port: Port, batch: Shape, names: Mapping[str, int], attrs: Mapping[str, Any]
    ) -> TensorType:
        takes_all = any(_axis_value(dim, attrs) is None for dim in port.dims)
        leading = batch if port.batched and not takes_all else ()
        moved = leading + sum((_span(dim, names, attrs) for dim in port.dims), ())
        permutation = lay_out(port, len(moved), attrs, port.name).permutation
        if len(permutation) != len(moved):
            raise ScellisError.of("input", f"no shape of {port.name} fits these axes")
        shape = tuple(size for _, size in sorted(zip(permutation, moved, strict=True)))
        return TensorType(self.setting.dtypes[port.name], shape)


def _axis_value(dim: int | str | Dim, attrs: Mapping[str, Any]) -> Any:
    return attrs[dim.axis] if isinstance(dim, Dim) and dim.axis else 0


def _span(dim: int | str | Dim, names: Mapping[str, int], attrs: Mapping[str, Any]) -> Shape:
    """The caller's dimensions that make up `dim`: several if an attr names several axes."""
    axes = _axis_value(dim, attrs)
    count = 2 if axes is None else len(axes) if isinstance(axes, tuple) else 1
    if (size := size_of(dim)) is None:
        return (1,) * count if isinstance(dim, Dim) and is_kept(dim, attrs) else ()
    total = evaluate_size(size, names)
    if count < 2:
        return (total,) * count
    factor = next(each for each in range(isqrt(total), 0, -1) if total % each == 0)
    return (factor, *[1] * (count - 2), total // factor)
