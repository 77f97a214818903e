"""Edits of single values in records and bodies, which leave every other character alone."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from scellis.entities.draft import CallSite, Draft
from scellis.entities.errors import Place, ScellisError
from scellis.entities.names import parse_ref
from scellis.entities.schema.records import Op
from scellis.entities.text import Span, decode_text, encode_like
from scellis.project.snapshot import Snapshot


class Edit(NamedTuple):
    place: Place
    span: Span | None  # None where the value is not plainly written there
    old: str
    new: str


def literals(draft: Draft) -> Iterator[CallSite]:
    """The references that spell out a version."""
    calls = list(draft.calls)
    if isinstance(op := draft.record, Op) and op.gradients.block:
        calls.append(CallSite(op.gradients.block, ("gradients", "block")))
    return (call for call in calls if "@" in call.ref)


def literal_edits(drafts: Iterable[Draft], versions: Mapping[str, int]) -> Iterator[Edit]:
    """Give each literal reference to one of these pins its new version."""
    for draft in drafts:
        for call in literals(draft):
            if version := versions.get(str(parse_ref(call.ref))):
                span = call.literal or draft.written.span_of(call.field)
                new = f"{call.ref.partition('@')[0]}@{version}"
                yield Edit(draft.place_of(call), span, call.ref, new)


def version_edit(draft: Draft, version: int) -> Edit:
    field, written = ("version",), draft.written
    return Edit(written.place(field), written.span_of(field), "", str(version))


def edited_files(snapshot: Snapshot, edits: Iterable[Edit]) -> dict[str, bytes]:
    by_file = defaultdict(list)
    for edit in edits:
        by_file[edit.place.file or ""].append(edit)
    return {name: apply_edits(snapshot.raw(name), name, found) for name, found in by_file.items()}


def apply_edits(raw: bytes, name: str, edits: list[Edit]) -> bytes:
    lines = decode_text(raw, name).split("\n")
    # From the right, so that an edit doesn't move those still to come.
    for edit in sorted(edits, key=lambda each: each.span or (), reverse=True):
        row, column, length = edit.span or (1, 1, 0)
        line, start = "".join(lines[row - 1 : row]), column - 1
        written = line[start : start + length]
        if not written or edit.old not in written:
            message = f"this should become {edit.new}, but is not plainly written here"
            raise ScellisError.of("record", message, "change it by hand", edit.place)
        changed = written.replace(edit.old or written, edit.new)
        lines[row - 1] = line[:start] + changed + line[start + length :]
    return encode_like(raw, "\n".join(lines))
