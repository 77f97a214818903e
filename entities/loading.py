"""From a workspace's folder to checked drafts, or to every problem in it at once."""

from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from scellis.entities import limits
from scellis.entities.checks.authoring import check_source
from scellis.entities.checks.cache import CheckCache
from scellis.entities.digests import digest_of
from scellis.entities.draft import CallSite, Draft, Written, record_calls
from scellis.entities.entity import decode_record, source_name
from scellis.entities.errors import Problem, ScellisError, collecting, refuse_if_any
from scellis.entities.names import CORE, owner_of, parse_ref, stem_of
from scellis.entities.progress import task
from scellis.entities.record_file import RecordFile
from scellis.entities.roles.table import data_files, role_of
from scellis.entities.schema.fields import few_hints
from scellis.entities.schema.records import KERNEL, Kernel, Op, Record
from scellis.entities.schema.struct import Fault, FieldPath
from scellis.entities.workspace_files import FOLDER, WorkspaceFiles


class Authored(Struct, frozen=True):
    drafts: dict[str, Draft]  # by id
    files: WorkspaceFiles


@few_hints()
def load_entities(
    root: Path,
    home: Path | None = None,
    *,
    folder: str = FOLDER,
    edits: Mapping[str, bytes] | None = None,
    is_core: bool = False,
) -> Authored:
    """With a `home`, what passed before is not checked again, nor hashed again."""
    files = WorkspaceFiles(root, folder, edits or {}, home)
    loader = _Loader(files, CheckCache(home, root / folder), is_core)
    drafts = loader.drafts()
    loader.cache.save()
    refuse_if_any(sorted(loader.problems, key=lambda each: (each.file or "", each.line or 0)))
    return Authored(drafts, loader.files)


def least_extent(root: Path, home: Path) -> tuple[int, int]:
    """The files and bytes that a Pack of these records holds at least. It reads only records."""
    loader = _Loader(WorkspaceFiles(root, FOLDER, {}), CheckCache(home, root / FOLDER), False)
    listed = [name for name in loader.read_records() if name in loader.files]
    return len(loader.stated) + len(listed), sum(map(loader.files.size, listed))


class _Stated(Struct, frozen=True):
    record: Record
    written: Written
    identity: str  # changes whenever the record does


class _Loader:
    def __init__(self, files: WorkspaceFiles, cache: CheckCache, is_core: bool) -> None:
        self.files = files
        self.cache = cache
        self.problems: list[Problem] = []
        self._is_core = is_core
        self.stated: dict[str, _Stated] = {}

    def read_records(self) -> set[str]:
        """Returns the data files that they list."""
        names = self.files.record_files()
        with task("Reading records", len(names)) as advance:
            for name in names:
                with collecting(self.problems):
                    self._read_records(RecordFile(name, self.files.text(name, limits.RECORD_BYTES)))
                limits.check_closure(len(self.stated))  # without reading all the rest
                advance(1)
        return {
            each.written.beside(name)
            for each in self.stated.values()
            for _, name in data_files(each.record)
        }

    def drafts(self) -> dict[str, Draft]:
        data = self.read_records()  # A YAML file that a record lists is data, not more records.
        self.problems = [problem for problem in self.problems if problem.file not in data]
        recorded = dict(self.stated)
        for stated in recorded.values():
            if isinstance(stated.record, Op):
                self._imply_kernels(stated.record, stated.written, recorded)
        drafts = {}
        with task("Checking entities", len(self.stated)) as advance:
            for name in sorted(self.stated):
                with collecting(self.problems):
                    drafts[name] = self._draft(self.stated[name])
                advance(1)
        return drafts

    def _read_records(self, file: RecordFile) -> None:
        key = digest_of(file.text.encode())
        if (records := self.cache.known.records.get(key)) is None:
            records, problems = file.records()
            self.problems += problems
        if all(records):
            self.cache.used.records[key] = records
        for index, data in enumerate(records):
            if data:
                self._state(_Stated(decode_record(data), file.written(index), digest_of(data)))

    def _state(self, stated: _Stated) -> None:
        name = stated.record.name
        if owner_of(name) == CORE and not self._is_core:
            fault = Fault(("name",), f"{name} would shadow core", "name it user/<owner>/<name>")
            self.problems.append(stated.written.problem(fault))
        elif (first := self.stated.setdefault(name, stated)) is not stated:
            message = f"{name} is already defined at {first.written.place()}"
            hint = "a workspace holds one version of an entity: rename or remove one"
            self.problems.append(stated.written.place().problem("conflict", message, hint))

    def _imply_kernels(self, op: Op, written: Written, recorded: dict[str, _Stated]) -> None:
        """Give a record to each kernel of the op's own that it lists and that has none."""
        for call in {call.ref: call for call in record_calls(op)}.values():
            name, version = parse_ref(call.ref)
            if name in recorded or version or owner_of(name) != owner_of(op.name):
                continue
            summary = f"A kernel of {op.name}"
            kernel = Kernel(name=name, version=op.version, summary=summary, taxonomy=KERNEL)
            self._state(_Stated(kernel, written.within(op.name, call.field), KERNEL))

    def _draft(self, stated: _Stated) -> Draft:
        if isinstance(stated.record, Op):
            stated = self._with_reference(stated, stated.record)
        record, written = stated.record, stated.written
        files = {
            name: self.files.add_other(self._existing(name, written, field))
            for field, name in data_files(record)
        }
        if role := role_of(record.taxonomy):
            faults = role.file_faults(record, lambda name: self.files.open(files[name]))
            refuse_if_any(map(written.problem, faults))
        calls, text = list(record_calls(record)), ""
        if source := source_name(record):
            text, files[source] = self.files.add_source(self._existing(source, written, ()))
            calls += self._source_calls(stated, text, files[source])
        return Draft(record, files, calls, written, text if isinstance(record, Kernel) else "")

    def _with_reference(self, stated: _Stated, op: Op) -> _Stated:
        """The file that lies beside an op decides the language of its reference."""
        formula = stated.written.beside(stem_of(op.name) + ".ref")
        if (script := formula + ".js") not in self.files:
            return stated
        if formula in self.files:
            message = f"{op.name} has two references, {formula} and {script}"
            raise ScellisError.of("record", message, "remove one", stated.written.place())
        from scellis.entities.checks.records import record_faults

        op = replace(op, reference="javascript")
        refuse_if_any(map(stated.written.problem, record_faults(op)))
        return _Stated(op, stated.written, stated.identity + op.reference)

    def _existing(self, name: str, written: Written, field: FieldPath) -> str:
        if (path := written.beside(name)) not in self.files:
            hint = "create it beside the record; names are case-sensitive"
            raise ScellisError.of("record", f"{path} is missing", hint, written.place(field))
        return path

    def _source_calls(self, stated: _Stated, text: str, digest: str) -> list[CallSite]:
        key = stated.identity + digest
        if (calls := self.cache.known.calls.get(key)) is None:
            calls = check_source(stated.record, text, stated.written)
        self.cache.used.calls[key] = calls
        return calls
