"""The authoring check: one bar for a workspace's entities, a Pack's and core's.

Each parser is imported only when there is something for it to read.
"""

from scellis.entities import limits
from scellis.entities.blobs import open_blob
from scellis.entities.calls.sized import at_bound
from scellis.entities.draft import CallSite, Draft, Written, record_calls
from scellis.entities.entity import Entity, ReadBlob, source_name
from scellis.entities.errors import Problem, ScellisError, refuse_if_any
from scellis.entities.names import Ref, parse_ref
from scellis.entities.roles.table import data_files, role_of
from scellis.entities.schema.records import Kernel, Op, Record, has_body
from scellis.entities.text import decode_text, refuse_past


def check_source(record: Record, text: str, written: Written) -> list[CallSite]:
    """Check the reference, kernel or body of a sound record, and return the calls that it makes."""
    file = written.beside(source_name(record) or "")
    if has_body(record):
        from scellis.entities.call_sites import find_calls

        return find_calls(text, file, record.effects)
    if isinstance(record, Kernel):
        from scellis.entities.checks.kernels import check_kernel

        check_kernel(text, file)
    elif isinstance(record, Op):
        from scellis.entities.checks.category import category_faults
        from scellis.entities.checks.references import check_reference, vjp_faults

        record = at_bound(record)
        if record.in_grammar:
            check_reference(record, text, file)
        else:
            from scellis.entities.call_sites import check_script

            check_script(text, file)
        refuse_if_any(map(written.problem, category_faults(record, text)))
        refuse_if_any(map(written.problem, vjp_faults(record, text)))
    return []


def check_sealed(entity: Entity, read: ReadBlob) -> Draft:
    """Derive an entity's draft again, and refuse it if `lock` would have sealed that otherwise."""
    from scellis.entities.checks.records import record_faults

    record, written = entity.record, Written()
    refuse_past(len(entity.document), limits.DOCUMENT_BYTES, "its document")
    refuse_if_any(map(written.problem, record_faults(record)))
    source = source_name(record)
    named = {name for _, name in data_files(record)}.union(filter(None, [source]))
    if entity.files.keys() != named:
        message = f"its files are {sorted(entity.files)}, but its record names {sorted(named)}"
        raise ScellisError.of("record", message)
    if role := role_of(record.taxonomy):
        faults = role.file_faults(record, lambda name: open_blob(read, entity.files[name]))
        refuse_if_any(map(written.problem, faults))
    calls = list(record_calls(record))
    text = _clean_text(read(entity.files[source]), source) if source else ""
    if source:
        calls += check_source(record, text, written)
    draft = Draft(record, entity.files, calls, written, text if isinstance(record, Kernel) else "")
    refuse_if_any(_use_problems(entity, draft))
    return draft


def _clean_text(data: bytes, name: str) -> str:
    refuse_past(len(data), limits.SOURCE_BYTES, name)
    if (text := decode_text(data, name)).encode() != data:
        raise ScellisError.of("record", f"{name} was sealed with a BOM or carriage returns")
    return text


def _use_problems(entity: Entity, draft: Draft) -> list[Problem]:
    hint = "`uses` must equal the call sites; build the Pack with `scellis pack`"
    problems = []
    for call in draft.calls:
        if not (use := entity.uses.get(call.ref)):
            message = f"it calls {call.ref}, which its `uses` doesn't pin"
            problems.append(draft.place_of(call).problem("unresolved", message, hint))
        elif not _pins(parse_ref(call.ref), use.pin):
            message = f"its `uses` pins {call.ref} to {use.pin!r}"
            problems.append(draft.place_of(call).problem("unresolved", message, hint))
    for ref in sorted(entity.uses.keys() - {call.ref for call in draft.calls}):
        message = f"its `uses` has {ref!r}, which no call site names"
        problems.append(Problem("record", message, hint=hint))
    return problems


def _pins(ref: Ref, pin: str) -> bool:
    pinned = parse_ref(pin)
    return pinned.version is not None and ref in (pinned, Ref(pinned.id))
