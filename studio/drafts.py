"""Reading, checking and saving one entity. Only records and code under entities/ are written."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from posixpath import basename
from typing import Annotated, NamedTuple

from msgspec import Meta, Struct

from scellis.authoring.scaffolding import create, full_name
from scellis.entities import limits
from scellis.entities.checks.records import parse_record
from scellis.entities.digests import restore_floats, spell_floats
from scellis.entities.errors import Problem, ScellisError, collecting, refuse_if_any
from scellis.entities.files import replace_many
from scellis.entities.json_schema import full_taxonomy
from scellis.entities.names import owner_of, stem_of
from scellis.entities.roles.skeletons import skeleton_files
from scellis.entities.roles.table import data_files
from scellis.entities.schema.struct import FieldPath
from scellis.entities.text import decode_text, encode_like, refuse_past
from scellis.entities.undoing import all_or_none
from scellis.entities.workspace_files import FOLDER
from scellis.entities.yaml.editing import with_value
from scellis.entities.yaml.values import parse_yaml
from scellis.entities.yaml.writing import inline, record_text
from scellis.project.session import Session
from scellis.studio.picking import published
from scellis.studio.placing import Placed, Placer
from scellis.studio.records import Json, Records, Stored, beside, records_in, valid_id

_CODE_FILE = re.compile(r"[a-z0-9_-]{1,64}\.(ref|ref\.js|js|wgsl)")
_READ_AGAIN = "read it again, and repeat your change"


class Draft(Struct, frozen=True, forbid_unknown_fields=True):
    record: Annotated[Json, Meta(description="The record's fields; `schema` describes them.")]
    files: Annotated[
        dict[str, str],
        Meta(max_length=128, description="Code by file name, like mish.ref or mish_f32.wgsl."),
    ] = {}
    id: Annotated[str | None, Meta(description="To change an entity: its present id.")] = None
    revision: Annotated[str | None, Meta(description="With `id`: what `read` gave.")] = None


class Saved(Draft, frozen=True, kw_only=True):
    file: str
    code_files: list[str]
    other_files: list[str]
    problems: list[Placed] = []


class Skeleton(Draft, frozen=True, kw_only=True):
    complete: bool  # False if it needs further records or data, which `new` writes


class Checked(Struct, frozen=True):
    problems: list[Placed]
    code_files: list[str]


class _Plan(NamedTuple):
    file: str
    path: FieldPath  # of the record in that file
    contents: dict[str, bytes]  # of the record's file and the draft's code
    before: dict[str, bytes]  # what the draft's author has seen
    conflicts: list[Problem]
    moved: str | None  # the code file of the entity's former name


def read(session: Session, name: str) -> Saved:
    records = Records(session.snapshot)
    if (stored := records.stored(name)) is None:
        message = f"no record in this workspace has the name {name!r:.200}"
        raise ScellisError.of("unresolved", message, "give its full id; to edit another's, fork it")
    code = {name: data for name, data in stored.contents.items() if name != stored.file}
    typed, _ = parse_record(stored.record)
    return Saved(
        stored.record,
        {basename(each): decode_text(data, each) for each, data in code.items()},
        name,
        stored.revision,
        file=stored.file,
        code_files=records.code_files(stored.record, stored.file),
        other_files=[each for _, each in data_files(typed)] if typed else [],
    )


def skeleton(session: Session, taxonomy: str, name: str) -> Skeleton:
    name = full_name(name, session.snapshot.config.pack.name)
    files = skeleton_files(full_taxonomy(taxonomy), name)
    file = f"{stem_of(name)}.yaml"
    (_, record), *more = records_in(files.pop(file).decode(), file)
    own = (each for each in files if each.startswith(f"{stem_of(name)}."))
    code = {each: files[each].decode() for each in own if _CODE_FILE.fullmatch(each)}
    return Skeleton(record, code, complete=len(code) == len(files) and not more)


def check(session: Session, draft: Draft) -> Checked:
    """What `check` and `lock` would say if the draft were saved."""
    records = Records(session.snapshot)
    plan = _plan(records, draft)
    problems = [*plan.conflicts, *_problems(session.edited(plan.contents), draft.record)]
    return Checked(_placed(plan, problems), records.code_files(draft.record, plan.file))


def write(session: Session, draft: Draft) -> Saved:
    """A faulty draft is saved too, and its problems come with the answer."""
    records, root = Records(session.snapshot), session.snapshot.root
    if (name := valid_id(draft.record.get("name"))) is None:
        hint = "write it like user/ada/mish"
        raise ScellisError.of("record", "`name`: it can't be saved without a valid id", hint)
    plan = _plan(records, draft)
    refuse_if_any(plan.conflicts)

    def unchanged() -> None:
        """Syncing the new files takes long enough for an editor to save."""
        for file, data in plan.before.items():
            if session.snapshot.raw(file) != data:
                raise ScellisError.of("conflict", f"{file} has just changed on disk", _READ_AGAIN)

    changed = {k: data for k, data in plan.contents.items() if data != plan.before.get(k)}
    with all_or_none(root, session.options.home, {root / k: v for k, v in changed.items()}):
        create(root, {k: v for k, v in changed.items() if k not in plan.before}, _READ_AGAIN)
        replace_many({root / k: [v] for k, v in changed.items() if k in plan.before}, unchanged)
    if plan.moved and not Records(session.snapshot).needs(plan.moved):
        (root / plan.moved).unlink()
    saved = read(session, name)
    saved.problems.extend(_placed(plan, _problems(session, draft.record)))
    return saved


def _plan(records: Records, draft: Draft) -> _Plan:
    # As the file will give it back, which also applies the limits on depth and on integers.
    written = inline(restore_floats(draft.record))
    record = spell_floats(parse_yaml(written, "the record").documents[0])
    stored = None if draft.id is None else records.stored(draft.id)
    path: FieldPath
    if stored:
        file, path, before = stored.file, stored.path, dict(stored.contents)
        text = with_value(decode_text(before[file], file), file, path, record)
    else:
        file, path, before = _new_file(records, record), (0,), {}
        text = record_text(record)
    contents = {file: encode_like(before.get(file, b""), text)}
    refuse_past(len(contents[file]), limits.RECORD_BYTES, file)
    contents |= _code(draft, file, before)
    moved = None
    if stored and (names := _renamed_code(stored, record)):
        moved, renamed = names
        contents.setdefault(renamed, contents.pop(moved, before[moved]))
    conflicts = [*_outdated(draft, stored), *_taken(records, draft)]
    for name in sorted(contents.keys() - before.keys()):
        if name in records.files:
            before[name] = records.raw(name)
            if before[name] != contents[name]:
                message = f"{name} exists, and is not a file of this draft as it was read"
                conflicts.append(Problem("conflict", message, hint="choose another name"))
    return _Plan(file, path, contents, before, conflicts, moved)


def _renamed_code(stored: Stored, record: Json) -> tuple[str, str] | None:
    """The old and the new path of the entity's code, if its name's last part has changed."""
    old, new = (stem_of(valid_id(each.get("name")) or "") for each in (stored.record, record))
    for path in stored.contents.keys() - {stored.file} if new and new != old else ():
        stem, _, suffix = basename(path).partition(".")
        if stem == old:
            return path, beside(path, f"{new}.{suffix}")
    return None


def _new_file(records: Records, record: Json) -> str:
    """Files are named after an id's last part, which another owner's entity may have too."""
    _, owner, stem = (valid_id(record.get("name")) or "user/me/unnamed").split("/")
    shared = any(owner_of(each) != owner for each in records.namesakes(stem))
    return f"{FOLDER}/{owner}/{stem}.yaml" if shared else f"{FOLDER}/{stem}.yaml"


def _code(draft: Draft, file: str, before: dict[str, bytes]) -> Iterator[tuple[str, bytes]]:
    for name, text in draft.files.items():
        if not _CODE_FILE.fullmatch(name):
            hint = "name it after the entity, like mish.ref, mish.js or mish_f32.wgsl"
            raise ScellisError.of("input", f"{name!r:.200} can't name a file of code", hint)
        original, text = (
            before.get(path := beside(file, name), b""),
            decode_text(text.encode(), name),
        )
        data = original if text == decode_text(original, name) else encode_like(original, text)
        refuse_past(len(data), limits.SOURCE_BYTES, name)
        yield path, data


def _outdated(draft: Draft, stored: Stored | None) -> Iterator[Problem]:
    if draft.id is None or (stored and stored.revision == draft.revision):
        return
    change = "has changed on disk" if stored else "has gone from the workspace"
    yield Problem("conflict", f"{draft.id!r:.200} {change} since it was read", hint=_READ_AGAIN)


def _taken(records: Records, draft: Draft) -> Iterator[Problem]:
    name = valid_id(draft.record.get("name"))
    if name and name != draft.id and (file := records.file_of(name)):
        hint = "choose another name, or edit that entity"
        yield Problem("conflict", f"`name`: {name} is already defined in {file}", hint=hint)


def _problems(session: Session, record: Json) -> list[Problem]:
    """A registry is asked only for what isn't at hand, and its silence is no fault of the draft."""
    offline = Session(session.snapshot, replace(session.options, offline=True), session.cleanup)
    problems = _resolving(offline, record)
    if any(each.code == "offline" for each in problems):
        with suppress(ScellisError):
            published(session, record["name"])  # Unlike resolving, this gives up at once.
            problems = _resolving(session, record)
    return [each for each in problems if each.code not in ("failed", "offline")]


def _resolving(session: Session, record: Json) -> list[Problem]:
    problems: list[Problem] = []
    with collecting(problems):
        session.snapshot.check()
        session.resolve(session.request([record["name"]]))
    return problems


def _placed(plan: _Plan, problems: list[Problem]) -> list[Placed]:
    if not problems:
        return []
    placer = Placer(plan.file, decode_text(plan.contents[plan.file], plan.file), plan.path)
    code = {*plan.contents, *plan.before} - {plan.file}
    return [placer.place(each, code) for each in problems]
