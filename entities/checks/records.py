"""The part of the authoring check that needs only the record."""

from collections.abc import Callable, Iterator
from typing import Any, get_args

import msgspec

from scellis.entities.checks.cases import sample_faults, skip_faults
from scellis.entities.checks.graphs import gradient_rule_faults, graph_faults
from scellis.entities.checks.signatures import signature_faults
from scellis.entities.derived.reducers import combine_faults, identity_faults, repeat_faults
from scellis.entities.digests import noncharacter_in, spell_floats
from scellis.entities.entity import source_name
from scellis.entities.names import ref_faults
from scellis.entities.roles.table import TAXONOMIES, Named, role_of, schema_of
from scellis.entities.schema.fields import field_faults, nearest
from scellis.entities.schema.records import (
    LOOSEST_TOLERANCE,
    FunctionBlock,
    GradientRule,
    Kernel,
    Op,
    Record,
    Reducer,
    Runnable,
    ToleranceClass,
    has_graph,
)
from scellis.entities.schema.struct import Fault

_GRADIENT_FIELDS = {"elementwise": "vjp_rule", "graph": "block", "none": "reason"}


def parse_record(value: Any) -> tuple[Record | None, list[Fault]]:
    """The typed record, or every missing, unknown and wrong field of it."""
    if not isinstance(value, dict):
        hint = "a file holds one record, or a list of them"
        return None, [Fault((), "a record is a mapping with a name and a taxonomy", hint)]
    taxonomy = value.get("taxonomy")
    schema = (schema_of(taxonomy) or Record) if isinstance(taxonomy, str) else Record
    if schema is Record:  # Which other fields belong here depends on the taxonomy.
        value = {key: each for key, each in value.items() if key in Record.__struct_fields__}
    faults = list(field_faults(value, schema))
    broken = {str(fault.path[0]) for fault in faults}
    record = _without_fields(value, schema, broken) if faults else msgspec.convert(value, schema)
    faults += record_faults(record, frozenset(broken))
    if not faults and (sealed := spell_floats(value)) != value:  # as a registry will check it
        faults = [each._replace(hint="write 0 for -0.0") for each in parse_record(sealed)[1]]
    return (None if faults else record), faults


def _without_fields(value: dict[str, Any], schema: type[Record], broken: set[str]) -> Record:
    """So that the others can still be checked, a broken field has its default, or else None."""
    fields: dict[str, Any] = {
        field.name: None if field.name in broken else msgspec.convert(value[field.name], field.type)
        for field in msgspec.structs.fields(schema)
        if field.required or (field.name in value and field.name not in broken)
    }
    return schema(**fields)


def record_faults(record: Record, broken: frozenset[str] = frozenset()) -> Iterator[Fault]:
    faults = [
        fault
        for schema, fields, rule in _RULES
        if isinstance(record, schema) and broken.isdisjoint(fields)
        for fault in rule(record)
    ]
    yield from faults
    if not faults and not broken:
        yield from _role_faults(record)


def _role_faults(record: Record) -> Iterator[Fault]:
    if role := role_of(record.taxonomy):
        yield from _path_faults(record, role.files(record), set(record.files))
        for field, ref in role.references(record):
            yield from ref_faults(ref, field)
        yield from role.faults(record)


def _name_faults(record: Record) -> Iterator[Fault]:
    if "@" in record.name or "/" not in record.name:
        yield Fault(("name",), "must be user/<owner>/<name>", "write it like user/ada/mish")
    else:
        yield from ref_faults(record.name, ("name",))


def _summary_faults(record: Record) -> Iterator[Fault]:
    if not record.summary.strip():
        yield Fault(("summary",), "is empty", "say in one line what the entity does")


def _text_faults(record: Record) -> Iterator[Fault]:
    if noncharacter_in(msgspec.json.encode(record).decode()):
        for field, value in msgspec.to_builtins(record).items():
            if found := noncharacter_in(msgspec.json.encode(value).decode()):
                yield Fault((field,), f"has {found}, which is no character", "take it out")


def _taxonomy_faults(record: Record) -> Iterator[Fault]:
    if record.taxonomy not in TAXONOMIES:
        hint = nearest(record.taxonomy, TAXONOMIES) or f"choose from {', '.join(TAXONOMIES)}"
        yield Fault(("taxonomy",), f"{record.taxonomy!r:.60} is not a taxonomy", hint)


def _file_faults(record: Record) -> Iterator[Fault]:
    listed = ((("files", index), name) for index, name in enumerate(record.files))
    return _path_faults(record, listed, set())


def _path_faults(record: Record, files: Named, seen: set[str]) -> Iterator[Fault]:
    seen.add(source_name(record) or "")
    for field, name in files:
        if {"", ".", ".."} & set(name.split("/")) or set(name) & set("\\:\0"):
            hint = "write a path below the record's folder, with `/` between its parts"
            yield Fault(field, f"{name!r:.200} is not a plain relative path", hint)
        elif name in seen:
            yield Fault(field, f"{name!r} is already a file of this entity", "remove it")
        seen.add(name)


def _tolerance_faults(op: Op) -> Iterator[Fault]:
    classes = get_args(ToleranceClass)
    allowed = classes[: classes.index(LOOSEST_TOLERANCE[op.category]) + 1]
    if op.tolerance.level not in allowed:
        message = f"{op.tolerance.level} is too loose for the category {op.category}"
        yield Fault(("tolerance", "class"), message, f"choose from {', '.join(allowed)}")


def _gradient_faults(op: Op) -> Iterator[Fault]:
    kind = op.gradients.kind
    for owner, field in _GRADIENT_FIELDS.items():
        value = getattr(op.gradients, field)
        if owner == kind and not value:
            yield Fault(("gradients", field), f"kind {kind} needs this field", "add it")
        elif owner != kind and value is not None:
            yield Fault(("gradients", field), f"belongs to kind {owner}, not {kind}", "remove it")
    if op.gradients.block:
        yield from ref_faults(op.gradients.block, ("gradients", "block"))


def _listed_kernel_faults(op: Op) -> Iterator[Fault]:
    for index, kernel in enumerate(op.listed_kernels):
        yield from ref_faults(kernel.id, ("kernels", "forward", index, "id"))


def _signature_faults(record: Runnable) -> Iterator[Fault]:
    """The signature, and once that is sound, what is written in its terms."""
    if faults := list(signature_faults(record)):
        yield from faults
    elif has_graph(record):
        yield from graph_faults(record)
    elif isinstance(record, Op):
        yield from sample_faults(record)
        for index, kernel in enumerate(record.listed_kernels):
            path = ("kernels", "forward", index)
            for fault in skip_faults(kernel.skips, record):
                yield fault._replace(path=(*path, *fault.path))


def _body_faults(block: FunctionBlock) -> Iterator[Fault]:
    if block.graph:
        hint = "remove it, or make the taxonomy webir.block.composite"
        yield Fault(("graph",), "a function block has a body, not a graph", hint)


def _override_faults(kernel: Kernel) -> Iterator[Fault]:
    if kernel.implements is not None:
        yield from ref_faults(kernel.implements, ("implements",))
        if kernel.when is None:
            message = "a kernel that overrides must say which calls it takes"
            yield Fault(("when",), message, "add `when: { dtype: f32 }`")


# Each rule, with the schema that it applies to and the fields that it reads.
_RULES: list[tuple[type[Record], set[str], Callable[[Any], Iterator[Fault]]]] = [
    (Record, {"name"}, _name_faults),
    (Record, {"summary"}, _summary_faults),
    (Record, set(), _text_faults),
    (Record, {"taxonomy"}, _taxonomy_faults),
    (Record, {"name", "files"}, _file_faults),
    (Runnable, {"inputs", "outputs", "attrs", "let"}, _signature_faults),
    (FunctionBlock, {"graph"}, _body_faults),
    (Op, {"tolerance"}, _tolerance_faults),
    (Op, {"gradients"}, _gradient_faults),
    (Op, {"kernels"}, _listed_kernel_faults),
    (Kernel, {"implements", "when"}, _override_faults),
    (GradientRule, {"implements", "vjp_rule", "block"}, gradient_rule_faults),
    (Reducer, {"combine"}, combine_faults),
    (Reducer, {"identity", "dtype"}, identity_faults),
    (Reducer, {"dtype", "laws"}, repeat_faults),
]
