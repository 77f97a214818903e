"""Holds the shapes of one call's tensors to a signature, and works out its outputs' shapes."""

from collections.abc import Mapping
from math import prod
from typing import Any, NamedTuple

from scellis.entities.calls.views import (
    Layout,
    Shape,
    View,
    broadcast,
    in_order,
    is_kept,
    lay_out,
    lay_out_lists,
)
from scellis.entities.errors import ScellisError
from scellis.entities.grammar.parameters import symbols_in
from scellis.entities.grammar.sizes import (
    describe_names,
    evaluate,
    evaluate_size,
    holds,
    names_in,
    spell,
)
from scellis.entities.schema.records import Runnable
from scellis.entities.schema.signature import (
    MAX_LIST,
    MAX_RANK,
    Dim,
    DType,
    Port,
    list_name,
    size_of,
)

I32_RANGE = range(-(2**31), 2**31)


class TensorType(NamedTuple):
    dtype: DType
    shape: Shape


def describe(record: Runnable, role: str, name: str) -> str:
    return f"{role} {name!r} of {record.name}"


def integer_attrs(record: Runnable, attrs: Mapping[str, Any]) -> dict[str, Any]:
    """The attrs that an integer expression may use."""
    return {
        attr.name: int(attrs[attr.name]) if attr.type == "bool" else attrs[attr.name]
        for attr in record.attrs
        if attr.type in {"int", "bool", "ints"} or attr.is_choice
    }


class Scope(dict[str, Any]):
    """The names of integer expressions. A `let` is worked out when it is first needed, so a
    `where` rule can refuse a call before a `let` fails on it."""

    def __init__(self, record: Runnable, names: Mapping[str, Any]) -> None:
        super().__init__(names)
        self._record = record

    def __missing__(self, name: str) -> Any:
        record = self._record
        if name in record.let:
            self[name] = evaluate(record.let[name], self)
            return self[name]
        return () if symbols_in(record, record.inputs)[name] == "list" else 0  # an absent input's

    def has(self, name: str) -> bool:
        return name in self or name in self._record.let


class Matcher:
    """Learns the symbols and "..." from tensors, and holds later tensors to them."""

    def __init__(
        self, record: Runnable, attrs: dict[str, Any], known: Mapping[str, Any] | None = None
    ) -> None:
        self.record, self.attrs = record, attrs
        self.names = Scope(record, known or integer_attrs(record, attrs))
        self.symbols: dict[str, int] = {}
        self.batch: Shape = ()
        self.origins: dict[str, str] = {}  # the port that gave each symbol
        self.spans: dict[str, Shape] = {}  # the sizes that each axis attr chose

    def match(self, tensors: list[tuple[Port, TensorType]], role: str) -> dict[str, Layout]:
        layouts = {}
        found: list[tuple[str, int | str | Dim, Shape]] = []
        for port, (_, shape) in tensors:
            what = describe(self.record, role, port.name)
            _check_extent(shape, what)
            if port.lists:
                layout = lay_out_lists(port, len(shape), self.names, what)
            else:
                layout = lay_out(port, len(shape), self.attrs, what)
            layouts[port.name] = layout
            self._widen_batch(tuple(shape[axis] for axis in layout.batch), what)
            for dim, axes in zip(port.dims, layout.dims, strict=True):
                found.append((what, dim, span := tuple(shape[axis] for axis in axes)))
                self._learn(port.name, what, dim, span)
        for what, dim, span in found:  # An expression may use a symbol of a later port.
            self._hold(what, dim, span)
        if role == "input":
            self._apply_rules(tensors)
        return layouts

    def view(self, port: Port, tensor: TensorType, layout: Layout) -> View:
        shape = tensor.shape
        sizes = tuple(
            prod(shape[axis] for axis in axes)
            for dim, axes in zip(port.dims, layout.dims, strict=True)
            if size_of(dim) is not None
        )
        own = tuple(shape[axis] for axis in layout.batch)
        batch = self.batch if port.batched else ()
        return View(tensor.dtype, shape, layout.permutation, own, batch, sizes)

    def output(self, port: Port, dtype: DType) -> View:
        what = describe(self.record, "output", port.name)
        spans = [self._output_span(dim, what) for dim in port.dims]
        leading = self.batch if port.batched else ()
        moved = leading + sum(spans, ())
        _check_extent(moved, what)
        if port.lists:
            layout = in_order(list(map(len, spans)), len(leading))
        else:
            layout = lay_out(port, len(moved), self.attrs, what)
        shape = tuple(size for _, size in sorted(zip(layout.permutation, moved, strict=True)))
        return self.view(port, TensorType(dtype, shape), layout)

    def _apply_rules(self, tensors: list[tuple[Port, TensorType]]) -> None:
        names = self.names
        for rule in self.record.where:
            if all(map(names.has, names_in(rule))) and not holds(rule, names):
                message = f"{self.record.name} needs {rule}, which fails for "
                given = [f"{port.name} of shape {list(each.shape)}" for port, each in tensors]
                given += [f"{name} = {spell(value)}" for name, value in self.attrs.items()]
                hint = f"the call has {', '.join(given)}"
                raise ScellisError.of("input", message + describe_names(rule, names), hint)
        lets = {name: names[name] for name in self.record.let}
        self.symbols |= {name: value for name, value in lets.items() if isinstance(value, int)}

    def _output_span(self, dim: int | str | Dim, what: str) -> Shape:
        size = size_of(dim)
        if isinstance(dim, Dim) and dim.axis:
            if size is None:
                return (1,) * (len(self.spans.get(dim.axis, (1,))) * is_kept(dim, self.attrs))
            if not isinstance(self.attrs[dim.axis], int):
                return self.spans[dim.axis]
        size = list_name(dim) or size
        assert size is not None
        value = evaluate(size, self.names)
        span = value if isinstance(value, tuple) else (value,)
        if min(span, default=0) < 0:
            cause = describe_names(self.record.let.get(str(size), size), self.names)
            message = f"{what} would have {size} = {spell(value)} for {cause}"
            raise ScellisError.of("input", message, "give a larger input")
        return span

    def _widen_batch(self, own: Shape, what: str) -> None:
        if (batch := broadcast(self.batch, own)) is None:
            message = (
                f'{what} has "..." = {list(own)}, which can\'t broadcast with {list(self.batch)}'
            )
            raise ScellisError.of("input", message)
        self.batch = batch

    def _learn(self, port: str, what: str, dim: int | str | Dim, span: Shape) -> None:
        listed = list_name(dim)
        size = listed or size_of(dim)
        if listed and len(span) > MAX_LIST:
            message = f"{what} has {len(span)} dimensions in {dim}; the limit is {MAX_LIST}"
            raise ScellisError.of("limit", message)
        if isinstance(size, str) and size.isidentifier() and not self.names.has(size):
            self.symbols[size] = prod(span)
            self.names[size] = span if listed else prod(span)
            self.origins[size] = port
        if isinstance(dim, Dim) and dim.axis and dim.name:
            self.spans.setdefault(dim.axis, span)

    def _hold(self, what: str, dim: int | str | Dim, span: Shape) -> None:
        listed = list_name(dim)
        size, found = listed or size_of(dim), span if listed else prod(span)
        wanted = 1 if size is None else evaluate(size, self.names)
        if found != wanted:
            origin = f" in {self.origins[size]!r}" if size in self.origins else ""
            need = f"{size} is" if isinstance(size, str) else "it must be"
            has = f"the dimensions {list(span)}" if listed else f"a dimension of {found}"
            raise ScellisError.of("input", f"{what} has {has} where {need} {spell(wanted)}{origin}")
        if not isinstance(dim, Dim):
            return
        if dim.axis and dim.name and len(span) > 1 and span != (first := self.spans[dim.axis]):
            message = f"{what} has {list(span)} along {dim.axis!r}, not {list(first)}"
            raise ScellisError.of("input", message)
        if dim.max is not None and prod(span) > (most := evaluate_size(dim.max, self.names)):
            raise ScellisError.of("input", f"{what} has {size} = {found}, over its max of {most}")


def _check_extent(shape: Shape, what: str) -> None:
    if len(shape) > MAX_RANK:
        raise ScellisError.of("limit", f"{what} has over {MAX_RANK} dimensions")
    if prod(filter(None, shape)) not in I32_RANGE:
        raise ScellisError.of("limit", f"{what} is {list(shape)}; the limit is 2**31 - 1 elements")
