"""The authoring check of a signature. What passes here, `bind` can match against any call."""

from collections import Counter
from collections.abc import Iterator, Sequence
from math import isfinite

from msgspec import UNSET

from scellis.entities.calls.size_faults import launch_size_faults, size_faults
from scellis.entities.calls.sized import sized_faults
from scellis.entities.checks.shapes import ShapeCheck
from scellis.entities.grammar.parameters import (
    ABI_NAMES,
    known_names,
    let_order,
    params_of,
    symbols_of,
)
from scellis.entities.grammar.syntax import KEYWORDS
from scellis.entities.schema.kernel_fields import Dispatch
from scellis.entities.schema.records import Op, Runnable, has_body
from scellis.entities.schema.signature import (
    MAX_LIST,
    MAX_RANK,
    NAME,
    Attr,
    Bounds,
    Dim,
    Port,
    dtype_source,
    spell_bounds,
    typed_value,
)
from scellis.entities.schema.struct import Fault, FieldPath

# Each call works through all of these, and the check holds each against all others.
_MOST = {"inputs": 256, "outputs": 256, "attrs": 256, "where": 256, "let": 32}
_MOST_CHOICES = 32
_TAKEN_IN_BODIES = frozenset(
    """ctx attrs arguments await break case catch class const continue debugger default delete do
    else enum eval export extends false finally for function if implements import in instanceof
    interface let new null package private protected public return static super switch this throw
    true try typeof undefined var void while with yield""".split()  # noqa: SIM905
)


def dispatch_faults(dispatch: Dispatch, op: Op) -> Iterator[Fault]:
    """Each path is relative to the `dispatch` list."""
    for position, size in enumerate(dispatch):
        if isinstance(size, int) and size < 1:
            yield Fault((position,), "a count of workgroups is at least 1")
        else:
            yield from launch_size_faults(size, op, (position,))


def bounds_faults(bounds: Bounds, record: Runnable, path: FieldPath) -> Iterator[Fault]:
    numbers = [end for end in bounds if isinstance(end, int | float)]
    if bounds == (None, None) or numbers != sorted(numbers) or not all(map(isfinite, numbers)):
        hint = "write [low, high] with finite numbers, and null for at most one open end"
        yield Fault(path, f"{spell_bounds(bounds):.100} is not a range", hint)
    for end in bounds:
        if isinstance(end, str):
            yield from size_faults(end, known_names(record, optional=False), path)


def signature_faults(record: Runnable) -> Iterator[Fault]:
    faults = list(_excess_faults(record)) or list(_signature_faults(record))
    yield from sized_faults(record) if isinstance(record, Op) and not faults else faults


def _excess_faults(record: Runnable) -> Iterator[Fault]:
    for field, most in _MOST.items():
        if len(getattr(record, field)) > most:
            yield Fault((field,), f"a record has at most {most} entries in `{field}`")
    for field, ports in (("inputs", record.inputs), ("outputs", record.outputs)):
        for position, port in enumerate(ports):
            if len(port.shape or ()) > MAX_RANK:
                message = f"a shape has at most {MAX_RANK} dimensions"
                yield Fault((field, position, "shape"), message)


def _signature_faults(record: Runnable) -> Iterator[Fault]:
    faults = [*_name_faults(record), *_let_faults(record)]
    yield from faults or (_field_faults(record) if isinstance(record, Op) else ())
    for position, attr in enumerate(record.attrs):
        yield from _attr_faults(record, attr, ("attrs", position))
    shapes = ShapeCheck(record)
    for field, ports in (("inputs", record.inputs), ("outputs", record.outputs)):
        for position, port in enumerate(ports):
            yield from _port_faults(record, port, (field, position))
            yield from _domain_faults(record, port, (field, position, "domain"))
            yield from shapes.faults(port, (field, position, "shape"))
    for position, port in enumerate(record.outputs):
        yield from _output_faults(record, port, ("outputs", position))
    known = known_names(record)
    for position, rule in enumerate(record.where):
        yield from size_faults(rule, known, ("where", position), "any")


def _let_faults(record: Runnable) -> Iterator[Fault]:
    known, ordered = known_names(record), let_order(record)
    taken = {port.name for port in (*record.inputs, *record.outputs)}
    taken |= {attr.name for attr in record.attrs}
    for name, text in record.let.items():
        if not NAME.fullmatch(name) or name in taken | KEYWORDS:
            yield Fault(("let", name), f"{name!r:.70} is not a free name", "rename it")
        elif name not in ordered:
            yield Fault(("let", name), f"{name!r} can't be worked out: the `let`s form a cycle")
        else:
            yield from size_faults(text, known, ("let", name), "any")


def _field_faults(op: Op) -> Iterator[Fault]:
    """A list `pads` reaches a kernel as `pads_0` and so on."""
    counts = Counter(name for name, _ in params_of(op))
    for name in sorted(name for name, count in counts.items() if count > 1):
        yield Fault(("attrs",), f"{name!r} also names a part of a list", "rename it")


def _name_faults(record: Runnable) -> Iterator[Fault]:
    is_op = isinstance(record, Op)
    reserved = KEYWORDS | set(ABI_NAMES) if is_op else frozenset()
    in_javascript = has_body(record) or (
        isinstance(record, Op) and record.reference == "javascript"
    )
    symbols = symbols_of(record)
    taken = reserved | _TAKEN_IN_BODIES if is_op and in_javascript else reserved
    for name in sorted(record.let.keys() & taken):
        yield Fault(("let", name), f"{name!r} is a reserved word", "rename it")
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
            if not NAME.fullmatch(name):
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
    if not faults and attr.default is not UNSET and (message := attr.fault(attr.default)):
        yield Fault((*path, "default"), message)


def _attr_limit_faults(record: Runnable, attr: Attr, path: FieldPath) -> Iterator[Fault]:
    if attr.length is not None and (attr.type != "ints" or not 1 <= attr.length <= MAX_LIST):
        yield Fault((*path, "length"), f"`length` is for an `ints` attr, from 1 to {MAX_LIST}")
    if attr.range is None and attr.choices is None:
        return
    dims = (dim for port in (*record.inputs, *record.outputs) for dim in port.dims)
    if any(isinstance(dim, Dim) and dim.axis == attr.name for dim in dims):
        yield Fault(path, f"{attr.name!r} is an axis, so it takes no `range` or `choices`")
    elif attr.range is None:
        yield from _choice_faults(attr, (*path, "choices"))
    elif attr.choices is not None or attr.type not in {"int", "ints", "float"}:
        yield Fault((*path, "range"), "`range` is for an int or float attr without `choices`")
    elif attr.type != "float" and any(end % 1 for end in attr.range if end is not None):
        yield Fault((*path, "range"), "the range of an int attr has integers for ends")
    else:
        yield from bounds_faults(attr.range, record, (*path, "range"))


def _choice_faults(attr: Attr, path: FieldPath) -> Iterator[Fault]:
    if attr.type not in {"int", "float", "string", "dtype"}:
        yield Fault(path, "`choices` is for an int, float, string or dtype attr")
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
    choosers = {attr.name for attr in record.attrs if attr.type == "dtype"}
    if port.dtype_from is not None and (path[0] != "outputs" or port.dtype_from not in choosers):
        yield Fault((*path, "dtype_from"), "only an output has it, to name an attr of type `dtype`")


def _output_faults(record: Runnable, port: Port, path: FieldPath) -> Iterator[Fault]:
    if port.optional:
        yield Fault((*path, "optional"), "only an input can be optional")
    if not isinstance(record, Op) or port.shape is None:
        return
    required = (each for each in record.inputs if not each.optional)
    if len(port.dtypes) > 1 and not (port.dtype_from or dtype_source(port, required)):
        message = f"{port.name!r} lists several dtypes, but no required input chooses among them"
        hint = "list the same dtypes as that input, or just one; or name an attr in `dtype_from`"
        yield Fault((*path, "dtype"), message, hint)
    if port.batched != any(each.batched for each in record.inputs):
        message = 'an op\'s outputs start with "..." exactly when one of its inputs does'
        hint = "to reduce over any axes, use an attr of type `axes`"
        yield Fault((*path, "shape"), message, None if port.batched else hint)
