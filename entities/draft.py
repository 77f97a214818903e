"""An entity that has passed the authoring check, and whose references are not yet pinned."""

from collections.abc import Callable, Iterator
from posixpath import dirname, join

from msgspec import Struct

from scellis.entities.entity import source_name
from scellis.entities.errors import Code, Place, Problem
from scellis.entities.roles.table import role_of
from scellis.entities.schema.records import Block, GradientRule, Kernel, Op, Record
from scellis.entities.schema.struct import Fault, FieldPath, path_text
from scellis.entities.text import Span


class CallSite(Struct, frozen=True, array_like=True, gc=False):
    """A reference as written: in a field of the record, or at a line of the body."""

    ref: str
    field: FieldPath = ()
    line: int | None = None
    column: int | None = None
    arguments: int | None = None  # how many the call passes, if they can be counted
    literal: Span | None = None  # where a body has the reference, inside its quotes


class Written(Struct, frozen=True):
    """Where a record was written. Lines are looked up only when there is something to report."""

    file: str | None = None
    line_of: Callable[[FieldPath], int | None] = lambda _: None
    span_of: Callable[[FieldPath], Span | None] = lambda _: None
    implied_by: str | None = None  # the op that lists a kernel which has no record

    def place(self, field: FieldPath = ()) -> Place:
        return Place(self.file, self.line_of(field))

    def within(self, op: str, field: FieldPath) -> "Written":
        """Where a record stands that is only implied by this field of an op."""
        return Written(self.file, lambda _: self.line_of(field), implied_by=op)

    def beside(self, name: str) -> str:
        return join(dirname(self.file or ""), name)

    def problem(self, fault: Fault, code: Code = "record") -> Problem:
        field = path_text(fault.path)
        message = f"`{field}`: {fault.message}" if field else fault.message
        return self.place(fault.path).problem(code, message, fault.hint)


class Draft(Struct, frozen=True):
    record: Record
    files: dict[str, str]
    calls: list[CallSite]
    written: Written
    source: str = ""  # a kernel's WGSL, for the checks that need its op

    def place_of(self, call: CallSite) -> Place:
        if call.field:
            return self.written.place(call.field)
        return Place(self.written.beside(source_name(self.record) or ""), call.line, call.column)


def record_calls(record: Record) -> Iterator[CallSite]:
    """The edges that a record itself names."""
    if role := role_of(record.taxonomy):
        yield from (CallSite(ref, field) for field, ref in role.references(record))
    if isinstance(record, Block):
        for index, node in enumerate(record.graph):
            yield CallSite(node.call, ("graph", index, "call"), arguments=len(node.inputs))
    elif isinstance(record, Op):
        for index, kernel in enumerate(record.listed_kernels):
            yield CallSite(kernel.id, ("kernels", "forward", index, "id"))
    elif isinstance(record, Kernel) and record.implements is not None:
        yield CallSite(record.implements, ("implements",))
    elif isinstance(record, GradientRule):
        yield CallSite(record.implements, ("implements",))
        if record.block:
            yield CallSite(record.block, ("block",))
