"""The parts of a record, spelled for people."""

from collections.abc import Iterator
from typing import Any

import msgspec

from scellis.entities.entity import Entity, as_called
from scellis.entities.schema.records import (
    GradientRule,
    Kernel,
    Op,
    Record,
    Reducer,
    Runnable,
    has_graph,
)
from scellis.entities.schema.signature import Attr, Dim, Port, spell_bounds

MOST_ROWS = 100  # of any list that a record's author can make as long as they like

_FIRST = ("name", "version", "summary", "description", "taxonomy", "inputs", "outputs", "attrs")


def compact(value: object) -> str:
    return msgspec.json.format(msgspec.json.encode(value), indent=0).decode()


def port_type(port: Port) -> str:
    if port.type:
        return port.type
    return f"{'|'.join(port.dtype or ())}[{', '.join(map(_dimension, port.shape or ()))}]"


def port_notes(port: Port) -> str:
    axes = (dim for dim in port.dims if isinstance(dim, Dim) and dim.axis and dim.name)
    notes = [
        "optional" * port.optional,
        port.domain and f"values in {spell_bounds(port.domain)}",
        port.dtype_from and f"dtype chosen by {port.dtype_from}",
        *(f"{dim.name} lies along {dim.axis}" for dim in axes),
    ]
    return "; ".join(filter(None, notes))


def attr_notes(attr: Attr) -> str:
    notes = [
        "required" if attr.default is msgspec.UNSET else f"default {compact(attr.default):.200}",
        attr.range and f"in {spell_bounds(attr.range)}",
        attr.choices and f"one of {', '.join(map(compact, attr.choices)):.400}",
        attr.length and f"{attr.length} values",
    ]
    return "; ".join(each for each in notes if isinstance(each, str))


def default_of(attr: Attr) -> str:
    """As it would be typed into a form."""
    return "required" if attr.default is msgspec.UNSET else _text(attr.default)[:100]


def promises(record: Record) -> Iterator[tuple[str, str]]:
    """What a record says besides its ports and attrs, as a label and a text."""
    if isinstance(record, Runnable):
        yield from (("Let", f"{name} = {text}") for name, text in record.let.items())
        yield from (("Where", rule) for rule in record.where)
    if isinstance(record, Op):
        yield "Tolerance", record.tolerance.level
        yield "Determinism", ", ".join(f"{mode}: {how}" for mode, how in record.determinism.items())
        if not record.gradients.block:
            yield "Gradient", _text(record.gradients.vjp_rule or f"none: {record.gradients.reason}")
    if isinstance(record, Kernel) and record.when:
        yield "When", compact(record.when)
    if isinstance(record, GradientRule):
        yield "Gradient", _text(record.vjp_rule or record.block)
    if isinstance(record, Reducer):
        yield "Identity", str(record.identity)
        yield "Laws", ", ".join(record.laws) or "none"


def inline_source(record: Record) -> str | None:
    """The code that lies in a record and not in a file: a graph, or a reducer's `combine`."""
    if isinstance(record, Reducer):
        return f"combine = {record.combine}\n"
    if not has_graph(record):
        return None
    lines = []
    for node in record.graph[: 10 * MOST_ROWS]:
        attrs = (f"{name}={_text(value)}" for name, value in node.attrs.items())
        lines.append(f"{node.id} = {node.call}({', '.join([*map(_text, node.inputs), *attrs])})\n")
    if left := len(record.graph) - len(lines):
        lines.append(f"# and {left:,} more nodes\n")
    return "".join(lines)


def call_line(entity: Entity) -> str | None:
    """How a body calls it."""
    if not isinstance(record := as_called(entity.record), Runnable):
        return None
    arguments = [port.name for port in record.inputs[:MOST_ROWS] if not port.optional]
    if needed := [attr.name for attr in record.attrs[:MOST_ROWS] if attr.default is msgspec.UNSET]:
        arguments.append(f"{{ {', '.join(needed)} }}")
    return f"ctx.call({', '.join([compact(entity.pin), *arguments])})"


def record_text(entity: Entity) -> str:
    """YAML with a line for each field, and for each item of a list of mappings."""
    fields: dict[str, Any] = msgspec.json.decode(entity.document)["record"]
    lines = []
    for name in dict.fromkeys([*filter(fields.__contains__, _FIRST), *fields]):
        if isinstance(value := fields[name], list) and value and isinstance(value[0], dict):
            lines += [f"{name}:", *(f"  - {compact(each)}" for each in value)]
        else:
            lines.append(f"{name}: {compact(value)}")
    return "\n".join(lines) + "\n"


def _dimension(dim: int | str | Dim) -> str:
    if not isinstance(dim, Dim):
        return str(dim)
    if dim.name is None:
        return f"1 if {dim.keep}"
    return dim.name if dim.max is None else f"{dim.name} ≤ {dim.max}"


def _text(value: object) -> str:
    return value if isinstance(value, str) else compact(value)
