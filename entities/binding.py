"""Matches one call to a signature: its attrs, shape symbols, dtypes and output shapes."""

from collections.abc import Collection, Iterable, Mapping
from math import prod
from typing import Any, NamedTuple

from msgspec import UNSET, Struct

from scellis.entities.domains import interval
from scellis.entities.errors import Problem, ScellisError, refuse_if_any
from scellis.entities.records import Dispatch, Op, Runnable
from scellis.entities.signature import (
    MAX_RANK,
    Attr,
    Dim,
    DType,
    Port,
    dtype_source,
    size_of,
    typed_value,
)
from scellis.entities.sizes import describe_names, evaluate_size, names_in
from scellis.entities.views import Layout, Shape, View, broadcast, is_kept, lay_out

__all__ = ["Binding", "TensorType", "View", "bind", "check_outputs", "scalar_dtype", "workgroups"]

I32_RANGE = range(-(2**31), 2**31)


class TensorType(NamedTuple):
    dtype: DType
    shape: Shape


class Binding(Struct, frozen=True):
    attrs: dict[str, Any]  # typed, with defaults filled in
    symbols: dict[str, int]
    batch: Shape  # the broadcast "..."
    dtype: DType | None  # the one that `when.dtype` is matched against
    inputs: dict[str, View]  # the tensors that were given
    outputs: dict[str, View]  # an op's; a block's are known only once it has run
    values: dict[str, Any]  # the plain inputs that were given, typed
    domains: dict[str, tuple[float, float]] = {}  # of the given inputs that have one

    @property
    def integers(self) -> dict[str, int]:
        """What the names in an integer expression stand for."""
        return _integers(self.attrs) | self.symbols


def bind(
    record: Runnable, inputs: Mapping[str, Any], attrs: Mapping[str, Any] | None = None
) -> Binding:
    """`inputs` holds a TensorType for each tensor. None leaves an optional input out."""
    typed = _typed_attrs(record, attrs or {})
    tensors, values = _sort_ports(record, record.inputs, inputs, "input")
    matcher = _Matcher(record, typed, {})
    layouts = matcher.match(tensors, "input")
    matcher.check_constraints()
    _check_shared_dtypes(record, tensors)
    views = {port.name: matcher.view(port, each, layouts[port.name]) for port, each in tensors}
    outputs = {}
    for port in record.outputs if isinstance(record, Op) else ():
        outputs[port.name] = matcher.output(port, _output_dtypes(record, port, views)[0])
    dtype = _leading_dtype(record, views | outputs)
    domains = {
        port.name: interval(port.domain, matcher.names) for port, _ in tensors if port.domain
    }
    return Binding(typed, matcher.symbols, matcher.batch, dtype, views, outputs, values, domains)


def check_outputs(record: Runnable, binding: Binding, outputs: Mapping[str, Any]) -> None:
    """Refuse what a block returned unless its signature promises it."""
    try:
        tensors, _ = _sort_ports(record, record.outputs, outputs, "output")
        layouts = _Matcher(record, binding.attrs, dict(binding.symbols)).match(tensors, "output")
    except ScellisError as error:
        problems = (Problem("failed", each.message, hint=each.hint) for each in error.problems)
        raise ScellisError(*problems) from None
    has_batch = any(port.batched and port.name in binding.inputs for port in record.inputs)
    for port, (dtype, shape) in tensors:
        what = _describe(record, "output", port.name)
        if dtype not in (allowed := _output_dtypes(record, port, binding.inputs)):
            raise ScellisError.of("failed", f"{what} is {dtype}, but must be {allowed[0]} here")
        batch = tuple(shape[axis] for axis in layouts[port.name].batch)
        if port.batched and has_batch and batch != binding.batch:
            message = f'{what} has "..." = {list(batch)}, but the inputs have {list(binding.batch)}'
            raise ScellisError.of("failed", message)


def scalar_dtype(record: Runnable, port_name: str, other_inputs: Mapping[str, Any]) -> DType:
    """The dtype that a bare number takes: that of a tensor which shares its dtype, else f32."""
    port = next(port for port in record.inputs if port.name == port_name)
    for other in record.inputs:
        given = other_inputs.get(other.name)
        if other.dtypes == port.dtypes and isinstance(given, TensorType):
            return given.dtype
    return "f32" if not port.dtype or "f32" in port.dtype else port.dtype[0]


def workgroups(dispatch: Dispatch, binding: Binding, batch: int) -> tuple[int, int, int]:
    """Evaluate a `dispatch` for `batch` of the call's leading elements."""
    names = launch_names(binding, batch)
    x, y, z = (max(evaluate_size(size, names), 0) for size in (*dispatch, 1, 1)[:3])
    return x, y, z


def launch_names(binding: Binding, batch: int | None = None) -> dict[str, int]:
    """What the names in a `dispatch` or a skip stand for; by default, for the whole call."""
    batch = prod(binding.batch) if batch is None else batch
    first = next(iter(binding.outputs.values()))
    return binding.integers | {"batch": batch, "outNumel": batch * prod(first.sizes)}


def _describe(record: Runnable, role: str, name: str) -> str:
    return f"{role} {name!r} of {record.name}"


def _integers(attrs: Mapping[str, Any]) -> dict[str, int]:
    return {name: int(value) for name, value in attrs.items() if isinstance(value, int)}


def _check_names(
    record: Runnable,
    role: str,
    known: Collection[str],
    needed: Iterable[str],
    given: Collection[str],
) -> None:
    wrong = [f"has no {role} {name!r:.70}" for name in given if name not in known]
    wrong += [f"needs the {role} {name!r}" for name in needed if name not in given]
    if wrong:
        hint = f"its {role}s are: {', '.join(known) or 'none'}"
        refuse_if_any(Problem("input", f"{record.name} {each}", hint=hint) for each in wrong)


def _typed_attrs(record: Runnable, given: Mapping[str, Any]) -> dict[str, Any]:
    needed = [attr.name for attr in record.attrs if attr.default is UNSET]
    _check_names(record, "attr", dict.fromkeys(attr.name for attr in record.attrs), needed, given)
    typed = {}
    for attr in record.attrs:
        typed[attr.name] = value = _typed(record, "attr", attr, given.get(attr.name, attr.default))
        if attr.type == "int" and isinstance(record, Op) and value not in I32_RANGE:
            message = f"{_describe(record, 'attr', attr.name)} is {value}, which doesn't fit i32"
            raise ScellisError.of("input", message)
    return typed


def _typed(record: Runnable, role: str, field: Attr | Port, value: Any) -> Any:
    try:
        if isinstance(value, TensorType):
            raise ValueError(f"must be a plain {field.type} value, not a tensor")
        if isinstance(field, Attr):
            return field.accepted(value)
        return typed_value(field.type or "json", value)
    except ValueError as error:
        raise ScellisError.of("input", f"{_describe(record, role, field.name)} {error}") from None


def _sort_ports(
    record: Runnable, ports: Iterable[Port], given: Mapping[str, Any], role: str
) -> tuple[list[tuple[Port, TensorType]], dict[str, Any]]:
    """Check what was given against the ports, and part the tensors from the plain values."""
    known = {port.name: port for port in ports}
    _check_names(record, role, known, (name for name in known if not known[name].optional), given)
    tensors, values = [], {}
    for name, port in known.items():
        value = given.get(name)
        if value is None and port.optional:
            continue
        if not port.is_tensor:
            values[name] = _typed(record, role, port, value)
        elif isinstance(value, TensorType) and value.dtype in port.dtypes:
            tensors.append((port, TensorType(value.dtype, tuple(value.shape))))
        else:
            found = value.dtype if isinstance(value, TensorType) else f"{value!r:.60}"
            wanted = f"a tensor of {' or '.join(port.dtype or ())}"
            message = f"{_describe(record, role, name)} must be {wanted}, not {found}"
            raise ScellisError.of("input", message)
    return tensors, values


def _check_shared_dtypes(record: Runnable, tensors: list[tuple[Port, TensorType]]) -> None:
    leaders: dict[frozenset[DType], tuple[str, DType]] = {}
    for port, tensor in tensors:
        leader, dtype = leaders.setdefault(port.dtypes, (port.name, tensor.dtype))
        if dtype != tensor.dtype:
            what = _describe(record, "input", port.name)
            message = f"{what} is {tensor.dtype}, but shares its dtype with {leader!r}, a {dtype}"
            raise ScellisError.of("input", message, "convert one of them")


def _output_dtypes(record: Runnable, port: Port, inputs: Mapping[str, View]) -> tuple[DType, ...]:
    source = dtype_source(port, (each for each in record.inputs if each.name in inputs))
    if source and (isinstance(record, Op) or source.dtypes == port.dtypes):
        return (inputs[source.name].dtype,)
    return port.dtype or ()


def _leading_dtype(record: Runnable, views: Mapping[str, View]) -> DType | None:
    ports = [port for port in (*record.inputs, *record.outputs) if port.name in views]
    leader = next((port for port in ports if len(port.dtypes) > 1), ports[0] if ports else None)
    return views[leader.name].dtype if leader else None


class _Matcher:
    """Learns the symbols and "..." from tensors, and holds later tensors to them."""

    def __init__(self, record: Runnable, attrs: dict[str, Any], symbols: dict[str, int]) -> None:
        self.record, self.attrs, self.symbols = record, attrs, symbols
        self.names = _integers(attrs) | symbols
        self.batch: Shape = ()
        self.origins: dict[str, str] = {}  # the port that gave each symbol
        self.spans: dict[str, Shape] = {}  # the sizes that each axis attr chose

    def match(self, tensors: list[tuple[Port, TensorType]], role: str) -> dict[str, Layout]:
        layouts = {}
        found: list[tuple[str, str, int | str | Dim, Shape]] = []
        for port, (_, shape) in tensors:
            what = _describe(self.record, role, port.name)
            _check_extent(shape, what)
            layouts[port.name] = layout = lay_out(port, len(shape), self.attrs, what)
            self._widen_batch(tuple(shape[axis] for axis in layout.batch), what)
            for dim, axes in zip(port.dims, layout.dims, strict=True):
                found.append((what, port.name, dim, tuple(shape[axis] for axis in axes)))
        for _, name, dim, span in found:  # An expression may use a symbol of a later port.
            self._learn(name, dim, span)
        for what, _, dim, span in found:
            self._hold(what, dim, span)
        return layouts

    def check_constraints(self) -> None:
        for rule in self.record.where:
            applies = all(name in self.names for name in names_in(rule))
            if applies and not evaluate_size(rule, self.names):
                message = f"{self.record.name} needs {rule}, which fails for "
                raise ScellisError.of("input", message + describe_names(rule, self.names))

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
        what = _describe(self.record, "output", port.name)
        spans = [self._output_span(dim, what) for dim in port.dims]
        moved = (self.batch if port.batched else ()) + sum(spans, ())
        _check_extent(moved, what)
        layout = lay_out(port, len(moved), self.attrs, what)
        shape = tuple(size for _, size in sorted(zip(layout.permutation, moved, strict=True)))
        return self.view(port, TensorType(dtype, shape), layout)

    def _output_span(self, dim: int | str | Dim, what: str) -> Shape:
        size = size_of(dim)
        if isinstance(dim, Dim) and dim.axis:
            if size is None:
                return (1,) * (len(self.spans.get(dim.axis, (1,))) * is_kept(dim, self.attrs))
            if not isinstance(self.attrs[dim.axis], int):
                return self.spans[dim.axis]
        assert size is not None
        if (value := evaluate_size(size, self.names)) < 0:
            message = f"{what} would have {size} = {value} for {describe_names(size, self.names)}"
            raise ScellisError.of("input", message, "give a larger input")
        return (value,)

    def _widen_batch(self, own: Shape, what: str) -> None:
        if (batch := broadcast(self.batch, own)) is None:
            message = (
                f'{what} has "..." = {list(own)}, which can\'t broadcast with {list(self.batch)}'
            )
            raise ScellisError.of("input", message)
        self.batch = batch

    def _learn(self, port: str, dim: int | str | Dim, span: Shape) -> None:
        size = size_of(dim)
        if isinstance(size, str) and size.isidentifier() and size not in self.names:
            self.names[size] = self.symbols[size] = prod(span)
            self.origins[size] = port
        if isinstance(dim, Dim) and dim.axis and dim.name:
            self.spans.setdefault(dim.axis, span)

    def _hold(self, what: str, dim: int | str | Dim, span: Shape) -> None:
        size, found = size_of(dim), prod(span)
        wanted = 1 if size is None else evaluate_size(size, self.names)
        if found != wanted:
            origin = f" in {self.origins[size]!r}" if size in self.origins else ""
            need = (
                f"{size} is {wanted}{origin}" if isinstance(size, str) else f"it must be {wanted}"
            )
            raise ScellisError.of("input", f"{what} has a dimension of {found} where {need}")
        if not isinstance(dim, Dim):
            return
        if dim.axis and dim.name and len(span) > 1 and span != (first := self.spans[dim.axis]):
            message = f"{what} has {list(span)} along {dim.axis!r}, not {list(first)}"
            raise ScellisError.of("input", message)
        if dim.max is not None:
            most = evaluate_size(dim.max, self.names)
            if found > most:
                raise ScellisError.of(
                    "input", f"{what} has {size} = {found}, over its max of {most}"
                )


def _check_extent(shape: Shape, what: str) -> None:
    if len(shape) > MAX_RANK:
        raise ScellisError.of("limit", f"{what} has over {MAX_RANK} dimensions")
    if prod(filter(None, shape)) not in I32_RANGE:
        raise ScellisError.of("limit", f"{what} is {list(shape)}; the limit is 2**31 - 1 elements")
