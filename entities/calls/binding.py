"""Matches one call to a signature: its attrs, shape symbols, dtypes and output shapes."""

from collections.abc import Collection, Iterable, Mapping
from math import prod
from typing import Any

from msgspec import UNSET, Struct

from scellis.entities.calls.domains import interval
from scellis.entities.calls.matching import I32_RANGE, Matcher, TensorType, describe
from scellis.entities.calls.views import Shape, View
from scellis.entities.errors import Problem, ScellisError, refuse_if_any
from scellis.entities.grammar.parameters import param_values
from scellis.entities.grammar.sizes import spell
from scellis.entities.schema.records import Op, Runnable
from scellis.entities.schema.signature import Attr, DType, Port, dtype_source, typed_value

__all__ = ["Binding", "TensorType", "View", "bind", "check_outputs", "scalar_dtype"]


class Binding(Struct, frozen=True):
    attrs: dict[str, Any]  # typed, with defaults filled in
    symbols: dict[str, int]  # and `let`s that are numbers; a dimension list is its product
    batch: Shape  # the broadcast "..."
    dtype: DType | None  # the one that `when.dtype` is matched against
    inputs: dict[str, View]  # the tensors that were given
    outputs: dict[str, View]  # an op's; a block's are known only once it has run
    values: dict[str, Any]  # the plain inputs that were given, typed
    domains: dict[str, tuple[float, float]] = {}  # of the given inputs that have one
    lists: dict[str, Shape] = {}  # dimension lists, `let`s, and the `ints` attrs that aren't null
    params: dict[str, Any] = {}  # what a kernel is given, by `parameters.params_of`
    integers: dict[str, Any] = {}  # what the names in an integer expression stand for

    def input_types(self) -> dict[str, TensorType]:
        return {name: TensorType(view.dtype, view.shape) for name, view in self.inputs.items()}


def bind(
    record: Runnable, inputs: Mapping[str, Any], attrs: Mapping[str, Any] | None = None
) -> Binding:
    """`inputs` holds a TensorType for each tensor. None leaves an optional input out."""
    typed = _typed_attrs(record, attrs or {})
    tensors, values = _sort_ports(record, record.inputs, inputs, "input")
    matcher = Matcher(record, typed)
    layouts = matcher.match(tensors, "input")
    _check_shared_dtypes(record, tensors)
    views = {port.name: matcher.view(port, each, layouts[port.name]) for port, each in tensors}
    outputs = {}
    for port in record.outputs if isinstance(record, Op) else ():
        outputs[port.name] = matcher.output(port, _output_dtypes(record, port, views, typed)[0])
    dtype = _leading_dtype(record, views | outputs)
    domains = {
        port.name: interval(port.domain, matcher.names) for port, _ in tensors if port.domain
    }
    names = dict(matcher.names)
    lists = {name: value for name, value in names.items() if isinstance(value, tuple)}
    if isinstance(record, Op):
        _check_fit(record, {name: names[name] for name in (*record.let, *lists)})
    params = param_values(record, typed | names)
    return Binding(
        typed, matcher.symbols, matcher.batch, dtype, views, outputs, values, domains,
        lists, params, names,
    )  # fmt: skip


def check_outputs(record: Runnable, binding: Binding, outputs: Mapping[str, Any]) -> None:
    """Refuse what a block returned unless its signature promises it."""
    try:
        tensors, _ = _sort_ports(record, record.outputs, outputs, "output")
        layouts = Matcher(record, binding.attrs, binding.integers).match(tensors, "output")
    except ScellisError as error:
        problems = (Problem("failed", each.message, hint=each.hint) for each in error.problems)
        raise ScellisError(*problems) from None
    has_batch = any(port.batched and port.name in binding.inputs for port in record.inputs)
    for port, (dtype, shape) in tensors:
        what = describe(record, "output", port.name)
        if dtype not in (allowed := _output_dtypes(record, port, binding.inputs, binding.attrs)):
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


def launch_names(binding: Binding, batch: int | None = None) -> dict[str, Any]:
    """What the names in a `dispatch` or a skip stand for; by default, for the whole call."""
    batch = prod(binding.batch) if batch is None else batch
    first = next(iter(binding.outputs.values()))
    return binding.integers | {"batch": batch, "outNumel": batch * prod(first.sizes)}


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
            message = f"{describe(record, 'attr', attr.name)} is {value}, which doesn't fit i32"
            raise ScellisError.of("input", message)
    return typed


def _check_fit(op: Op, names: Mapping[str, Any]) -> None:
    for name, value in names.items():
        if not all(each in I32_RANGE for each in (value if isinstance(value, tuple) else [value])):
            message = f"{name!r} of {op.name} is {spell(value)}, which doesn't fit i32"
            raise ScellisError.of("input", message)


def _typed(record: Runnable, role: str, field: Attr | Port, value: Any) -> Any:
    try:
        if isinstance(value, TensorType):
            raise ValueError(f"must be a plain {field.type} value, not a tensor")
        if isinstance(field, Attr):
            return field.accepted(value)
        return typed_value(field.type or "json", value)
    except ValueError as error:
        raise ScellisError.of("input", f"{describe(record, role, field.name)} {error}") from None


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
            message = f"{describe(record, role, name)} must be {wanted}, not {found}"
            raise ScellisError.of("input", message)
    return tensors, values


def _check_shared_dtypes(record: Runnable, tensors: list[tuple[Port, TensorType]]) -> None:
    leaders: dict[frozenset[DType], tuple[str, DType]] = {}
    for port, tensor in tensors:
        leader, dtype = leaders.setdefault(port.dtypes, (port.name, tensor.dtype))
        if dtype != tensor.dtype:
            what = describe(record, "input", port.name)
            message = f"{what} is {tensor.dtype}, but shares its dtype with {leader!r} ({dtype})"
            hint = f"convert one of them first, so that both are {dtype} or both {tensor.dtype}"
            raise ScellisError.of("input", message, hint)


def _output_dtypes(
    record: Runnable, port: Port, inputs: Mapping[str, View], attrs: Mapping[str, Any]
) -> tuple[DType, ...]:
    if port.dtype_from:
        if (chosen := attrs[port.dtype_from]) not in port.dtypes:
            what = describe(record, "attr", port.dtype_from)
            message = f"{what} must be one of {', '.join(port.dtype or ())}, not {chosen}"
            raise ScellisError.of("input", message)
        return (chosen,)
    source = dtype_source(port, (each for each in record.inputs if each.name in inputs))
    if source and (isinstance(record, Op) or source.dtypes == port.dtypes):
        return (inputs[source.name].dtype,)
    return port.dtype or ()


def _leading_dtype(record: Runnable, views: Mapping[str, View]) -> DType | None:
    ports = [port for port in (*record.inputs, *record.outputs) if port.name in views]
    leader = next((port for port in ports if len(port.dtypes) > 1), ports[0] if ports else None)
    return views[leader.name].dtype if leader else None
