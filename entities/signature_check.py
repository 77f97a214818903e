"""The authoring check of a signature. What passes here, `bind` can match against any call."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from math import isfinite
from typing import Any

from msgspec import UNSET

from scellis.entities.errors import ScellisError
from scellis.entities.records import Dispatch, FunctionBlock, Op, Runnable
from scellis.entities.schema import Fault, FieldPath
from scellis.entities.signature import (
    BATCH,
    MAX_RANK,
    Attr,
    Bounds,
    Dim,
    Port,
    dtype_source,
    spell_bounds,
    typed_value,
)
from scellis.entities.sizes import names_in
from scellis.entities.syntax import KEYWORDS

ABI_NAMES = ("outNumel", "batch")

_LONGEST_SIZE = 1000
_MOST_CHOICES = 32
_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,63}")
_TAKEN_IN_BODIES = frozenset(
    """ctx attrs arguments await break case catch class const continue debugger default delete do
    else enum eval export extends false finally for function if implements import in instanceof
    interface let new null package private protected public return static super switch this throw
    true try typeof undefined var void while with yield""".split()  # noqa: SIM905
)


def symbols_of(record: Runnable) -> set[str]:
    """The shape symbols that the inputs give."""
    return _symbols(record, record.inputs)


def attr_fault(attr: Attr, value: Any) -> str | None:
    try:
        attr.accepted(value)
    except ValueError as error:
        return f"attr {attr.name!r} {error}"
    return None


def dispatch_faults(dispatch: Dispatch, op: Op) -> Iterator[Fault]:
    """Each path is relative to the `dispatch` list."""
    for position, size in enumerate(dispatch):
        if isinstance(size, int) and size < 1:
            yield Fault((position,), "a count of workgroups is at least 1")
        else:
            yield from launch_size_faults(size, op, (position,))


def launch_size_faults(size: int | str, op: Op, path: FieldPath) -> Iterator[Fault]:
    return _size_faults(size, _required_symbols(op) | _integer_attrs(op) | set(ABI_NAMES), path)


def bounds_faults(bounds: Bounds, record: Runnable, path: FieldPath) -> Iterator[Fault]:
    numbers = [end for end in bounds if isinstance(end, int | float)]
    if bounds == (None, None) or numbers != sorted(numbers) or not all(map(isfinite, numbers)):
        hint = "write [low, high] with finite numbers, and null for at most one open end"
        yield Fault(path, f"{spell_bounds(bounds):.100} is not a range", hint)
    for end in bounds:
        if isinstance(end, str):
            yield from _size_faults(end, _required_symbols(record) | _integer_attrs(record), path)


def signature_faults(record: Runnable) -> Iterator[Fault]:
    yield from _name_faults(record)
    for position, attr in enumerate(record.attrs):
        yield from _attr_faults(record, attr, ("attrs", position))
    shapes = _ShapeCheck(record)
    for field, ports in (("inputs", record.inputs), ("outputs", record.outputs)):
        for position, port in enumerate(ports):
            yield from _port_faults(record, port, (field, position))
            yield from _domain_faults(record, port, (field, position, "domain"))
            yield from shapes.faults(port, (field, position, "shape"))
    for position, port in enumerate(record.outputs):
        yield from _output_faults(record, port, ("outputs", position))
    known = symbols_of(record) | _integer_attrs(record)
    for position, rule in enumerate(record.where):
        yield from _size_faults(rule, known, ("where", position))


def _symbols(record: Runnable, ports: Sequence[Port]) -> set[str]:
    sizes = {size for port in ports for size in port.sizes if isinstance(size, str)}
    return set(filter(_NAME.fullmatch, sizes)) - {attr.name for attr in record.attrs}


def _required_symbols(record: Runnable) -> set[str]:
    return _symbols(record, [port for port in record.inputs if not port.optional])


def _integer_attrs(record: Runnable) -> set[str]:
    return {attr.name for attr in record.attrs if attr.type in {"int", "bool"}}


def _name_faults(record: Runnable) -> Iterator[Fault]:
    is_op = isinstance(record, Op)
    reserved = KEYWORDS | set(ABI_NAMES) if is_op else frozenset()
    in_javascript = isinstance(record, FunctionBlock) or (
        isinstance(record, Op) and record.reference == "javascript"
    )
    symbols = symbols_of(record)
    taken = reserved | _TAKEN_IN_BODIES if is_op and in_javascript else reserved
    for symbol in sorted(symbols & taken):
        yield Fault(("inputs",), f"the symbol {symbol!r} is reserved in an op", "rename it")
    # A reference sees all of an op's names at once; a block keeps each list apart.
    shared = set(symbols)
    fields: dict[str, Sequence[Port | Attr]]
    fields = {"inputs": record.inputs, "attrs": record.attrs, "outputs": record.outputs}
    for field, members in fields.items():
        seen = shared if is_op else set()
        in_body = field == "inputs" and in_javascript
        for position, member in enumerate(members):
            name, path = member.name, (field, position, "name")
            if not _NAME.fullmatch(name):
                rule = "an ASCII letter, then up to 63 letters, digits and `_`"
                yield Fault(path, f"{name!r:.70} is not a name", f"a name is {rule}")
            elif name in reserved or (in_body and name in _TAKEN_IN_BODIES):
                yield Fault(path, f"{name!r} is a reserved word", "rename it")
            elif name in seen:
                yield Fault(path, f"the name {name!r} is used twice", "rename one")
            seen.add(name)


def _attr_faults(record: Runnable, attr: Attr, path: FieldPath) -> Iterator[Fault]:
    faults = list(_attr_limit_faults(record, attr, path))
    yield from faults
    if not faults and attr.default is not UNSET and (message := attr_fault(attr, attr.default)):
        yield Fault((*path, "default"), message)


def _attr_limit_faults(record: Runnable, attr: Attr, path: FieldPath) -> Iterator[Fault]:
    if attr.range is None and attr.choices is None:
        return
    dims = (dim for port in (*record.inputs, *record.outputs) for dim in port.dims)
    if any(isinstance(dim, Dim) and dim.axis == attr.name for dim in dims):
        yield Fault(path, f"{attr.name!r} is an axis, so it takes no `range` or `choices`")
    elif attr.range is None:
        yield from _choice_faults(attr, (*path, "choices"))
    elif attr.choices is not None or attr.type not in {"int", "float"}:
        yield Fault((*path, "range"), "`range` is for an int or float attr without `choices`")
    elif attr.type == "int" and any(end % 1 for end in attr.range if end is not None):
        yield Fault((*path, "range"), "the range of an int attr has integers for ends")
    else:
        yield from bounds_faults(attr.range, record, (*path, "range"))


def _choice_faults(attr: Attr, path: FieldPath) -> Iterator[Fault]:
    if attr.type not in {"int", "float", "string"}:
        yield Fault(path, "`choices` is for an int, float or string attr")
    elif not 1 <= len(attr.choices or ()) <= _MOST_CHOICES:
        yield Fault(path, f"`choices` lists 1 to {_MOST_CHOICES} values")
    else:
        for position, choice in enumerate(attr.choices or ()):
            try:
                typed_value(attr.type, choice)
            except ValueError as error:
                yield Fault((*path, position), f"a choice of {attr.name!r} {error}")


def _domain_faults(record: Runnable, port: Port, path: FieldPath) -> Iterator[Fault]:
    if port.domain is None:
        return
    if path[0] != "inputs" or not isinstance(record, Op) or "bool" in port.dtypes:
        yield Fault(path, "only an op's input of numbers has a `domain`")
    else:
        yield from bounds_faults(port.domain, record, path)


def _port_faults(record: Runnable, port: Port, path: FieldPath) -> Iterator[Fault]:
    if port.type is None:
        if not port.dtype:
            yield Fault(path, f"{port.name!r} needs `dtype`", "a plain value needs `type` instead")
        if port.shape is None:
            yield Fault(path, f"{port.name!r} needs `shape`", "a scalar's is []")
    elif port.dtype is not None or port.shape is not None:
        yield Fault(path, f"{port.name!r} has a `type`, so it takes no `dtype` or `shape`")
    elif isinstance(record, Op):
        hint = "make it an attr, or a tensor of shape []"
        yield Fault((*path, "type"), "an op takes and gives only tensors", hint)
    if len(port.dtypes) < len(port.dtype or ()):
        yield Fault((*path, "dtype"), "a dtype is listed twice")


def _output_faults(record: Runnable, port: Port, path: FieldPath) -> Iterator[Fault]:
    if port.optional:
        yield Fault((*path, "optional"), "only an input can be optional")
    if not isinstance(record, Op) or port.shape is None:
        return
    required = (each for each in record.inputs if not each.optional)
    if len(port.dtypes) > 1 and not dtype_source(port, required):
        message = f"{port.name!r} lists several dtypes, but no required input chooses among them"
        yield Fault((*path, "dtype"), message, "list the same dtypes as that input, or just one")
    if port.batched != any(each.batched for each in record.inputs):
        message = 'an op\'s outputs start with "..." exactly when one of its inputs does'
        hint = "to reduce over any axes, use an attr of type `axes`"
        yield Fault((*path, "shape"), message, None if port.batched else hint)


def _size_faults(size: int | str, known: Collection[str], path: FieldPath) -> Iterator[Fault]:
    if len(str(size)) > _LONGEST_SIZE:  # Every call evaluates it.
        yield Fault(path, f"an integer expression has at most {_LONGEST_SIZE} characters")
        return
    try:
        unknown = [name for name in names_in(size) if name not in known]
    except ScellisError as error:
        problem = error.problems[0]
        yield Fault(path, f"in {size!r:.80}: {problem.message}", problem.hint)
        return
    for name in unknown:
        message = f"{name!r:.70} is neither an int attr nor a dimension of a required input"
        hint = "a block's output may depend on the data: { name: K, max: 4096 }"
        yield Fault(path, message, hint if path[0] == "outputs" else None)


class _ShapeCheck:
    def __init__(self, record: Runnable) -> None:
        self.record = record
        self.types = {attr.name: attr.type for attr in record.attrs}
        self.known = _required_symbols(record) | _integer_attrs(record)
        self.merged = {  # the symbol that each `axes` attr stands for
            dim.axis: dim.name
            for port in reversed(record.inputs)
            for dim in port.dims
            if isinstance(dim, Dim) and dim.name and not port.optional
        }

    def faults(self, port: Port, path: FieldPath) -> Iterator[Fault]:
        shape = port.shape or ()
        if len(shape) > MAX_RANK:
            yield Fault(path, f"a shape has at most {MAX_RANK} dimensions")
            return
        axes = Counter(dim.axis for dim in shape if isinstance(dim, Dim) and dim.axis)
        if axes.total() > 1 and any(
            axes[axis] > 1 or self.types.get(axis) == "axes" for axis in axes
        ):
            yield Fault(path, "dimensions of one shape need different `int` attrs as their axes")
        own = self._own_symbols(port, is_input=path[0] == "inputs")
        for position, dim in enumerate(shape):
            at = (*path, position)
            if isinstance(dim, Dim):
                yield from self._dim_faults(dim, own, at)
            elif dim == BATCH:
                if position:
                    yield Fault(at, '"..." can only come first')
            elif isinstance(dim, int) and not 0 <= dim < 2**31:
                yield Fault(
                    at, f"a dimension can't be {dim}", "use a symbol for a size that varies"
                )
            elif dim not in own:
                yield from _size_faults(dim, self.known | own if own else self.known, at)

    def _own_symbols(self, port: Port, *, is_input: bool) -> set[str]:
        """The symbols that this port can give a value."""
        if is_input:
            sizes = [size for size in port.sizes if isinstance(size, str)]
        elif isinstance(self.record, Op):
            sizes = []
        else:
            dims = (dim for dim in port.dims if isinstance(dim, Dim) and dim.max is not None)
            sizes = [dim.name for dim in dims if dim.name]
        return {size for size in sizes if _NAME.fullmatch(size) and size not in self.types}

    def _dim_faults(self, dim: Dim, own: set[str], path: FieldPath) -> Iterator[Fault]:
        if dim.name is None:
            well_formed = dim.axis is not None and dim.keep is not None and dim.max is None
        else:
            well_formed = dim.keep is None
        if not well_formed:
            yield Fault(path, "a dimension is { name, max }, { name, axis } or { axis, keep }")
            return
        if dim.name is not None and dim.name not in own:
            yield from _size_faults(dim.name, self.known, (*path, "name"))
        if dim.max is not None:
            yield from _size_faults(dim.max, self.known, (*path, "max"))
        if isinstance(dim.keep, str) and self.types.get(dim.keep) != "bool":
            yield Fault((*path, "keep"), f"{dim.keep!r:.70} is not an attr of type `bool`")
        if dim.axis is not None:
            yield from self._axis_faults(dim.axis, dim.name, (*path, "axis"))

    def _axis_faults(self, axis: str, name: str | None, path: FieldPath) -> Iterator[Fault]:
        kind = self.types.get(axis)
        if kind not in {"int", "axes"}:
            yield Fault(path, f"{axis!r:.70} is not an attr of type `int` or `axes`")
        elif kind == "axes" and (axis not in self.merged or name not in {None, self.merged[axis]}):
            yield Fault(path, f"{axis!r} must stand for one symbol, which a required input has")
