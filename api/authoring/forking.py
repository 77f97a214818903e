"""`fork`: a copy of any entity under your own name, which records where it came from.

An op brings its backward block and its kernels along, since they must ship in one Pack with it.
"""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

from scellis.authoring.scaffolding import Created, creating, folder_for, free_name
from scellis.entities.blobs import Content, open_blob
from scellis.entities.checks.records import record_faults
from scellis.entities.draft import Written, record_calls
from scellis.entities.entity import Entity, ReadBlob, source_name
from scellis.entities.errors import ScellisError, refuse_if_any
from scellis.entities.names import parse_ref, split_pin, stem_of
from scellis.entities.roles.table import data_files
from scellis.entities.schema.records import Op, Origin, has_body
from scellis.entities.text import Span
from scellis.entities.yaml.writing import record_text
from scellis.packs.builtins import core
from scellis.project.session import Session
from scellis.project.snapshot import Snapshot
from scellis.project.source_edits import Edit, apply_edits
from scellis.project.targets import meaning_of
from scellis.resolver.resolve import Resolution

_FIRST = ("name", "version", "summary", "taxonomy", "origin")


class Forked(Created, frozen=True):
    origin: Origin


def fork(session: Session, ref: str, name: str | None) -> Forked:
    root, ref = session.snapshot.root, meaning_of(session, ref)
    resolution = session.resolve(session.request([ref]))
    nodes, pin = resolution.nodes, resolution.roots[ref]
    entity = nodes[pin].entity
    name = free_name(session, name or stem_of(entity.record.name))
    names = {pin: name} | {each: free_name(session, new) for each, new in _kin(entity, name)}
    family = [nodes[each].entity for each in names]
    # A dishonest registry can serve a record that no check has seen, with any file names.
    for each in family:
        refuse_if_any(map(Written().problem, record_faults(each.record)))
    folder = folder_for(session, list(names.values()))
    if any(data_files(each.record) for each in family):  # Their names are not ours to change.
        folder = f"{folder}/{stem_of(name)}"
    copier = _Copier(session, resolution, names, session.reader(nodes, [pin]))
    files = {f"{folder}/{file}": data for each in family for file, data in copier.files(each)}
    with creating(session, files, "give the fork another name, or move that file"):
        drafts = Snapshot(root, session.options.home).drafts
        if extra := drafts.keys() - session.snapshot.drafts.keys() - set(names.values()):
            message = f"a file that {pin} lists would define {min(extra)} in this workspace"
            raise ScellisError.of("record", message, "depend on it instead of forking it")
    return Forked(f"{name}@1", list(files), copier.origin(entity))


def _kin(entity: Entity, name: str) -> Iterator[tuple[str, str]]:
    """The pin and the new name of each entity that comes along."""
    if entity.backward:
        yield entity.backward, f"{name}_backward"
    stem = stem_of(entity.record.name)
    for use in entity.uses.values() if isinstance(entity.record, Op) else ():
        own = stem_of(split_pin(use.pin)[0])
        yield use.pin, f"{name}_{own.removeprefix(f'{stem}_')}"


class _Copier:
    def __init__(
        self, session: Session, resolution: Resolution, names: Mapping[str, str], read: ReadBlob
    ) -> None:
        self._session, self._resolution, self._names, self._read = session, resolution, names, read

    def origin(self, entity: Entity) -> Origin:
        licence = self._session.licence_of(self._resolution, entity.pin)
        return Origin(ref=entity.pin, digest=entity.digest, license=licence)

    def files(self, entity: Entity) -> Iterator[tuple[str, Content]]:
        record, stem = entity.record, stem_of(self._names[entity.pin])
        for _, listed in data_files(record):
            yield listed, open_blob(self._read, entity.files[listed])
        if file := source_name(record):
            source = self._read(entity.files[file])
            if has_body(record):
                source = apply_edits(source, file, list(self._body_edits(entity, source, file)))
            yield stem + file.removeprefix(stem_of(record.name)), source
        yield f"{stem}.yaml", record_text(self._record(entity)).encode()

    def _record(self, entity: Entity) -> dict[str, Any]:
        name = self._names[entity.pin]
        renamed = msgspec.structs.replace(
            entity.record, name=name, version=1, origin=self.origin(entity)
        )
        record = msgspec.json.decode(msgspec.json.encode(renamed), type=dict[str, Any])
        record.pop("reference", None)  # The file beside the record says that.
        for call in record_calls(entity.record):
            holder: Any = record
            for step in call.field[:-1]:
                holder = holder[step]
            holder[call.field[-1]] = self._reference(entity, call.ref)
        gradients = record.get("gradients", {})
        if entity.backward:
            gradients["block"] = self._names[entity.backward]
        if rule := gradients.get("vjp_rule"):
            gradients["vjp_rule"] = _renamed_primes(rule, entity.record.name, name)
        return {key: record[key] for key in _FIRST} | record

    def _reference(self, user: Entity, written: str) -> str:
        """What to write so that the copy calls the fork's family, or else the very same pin."""
        pin = user.uses[written].pin
        return self._names.get(pin) or (written if self._means(written) == pin else pin)

    def _means(self, written: str) -> str | None:
        """The pin that a reference is sure to get in this workspace."""
        name, version = parse_ref(written)
        if version:
            return f"{name}@{version}"
        if draft := self._session.snapshot.drafts.get(name):
            return draft.record.pin
        held = self._session.held.versions.get(name)
        return f"{name}@{max(held)}" if held else core().newest.get(name)

    def _body_edits(self, block: Entity, body: bytes, file: str) -> Iterator[Edit]:
        from scellis.entities.call_sites import find_calls

        for call in find_calls(body.decode(), file, block.effects):
            if (new := self._reference(block, call.ref)) == call.ref:
                continue
            if call.literal:
                yield Edit(Written(file).place(), call.literal, call.ref, new)
            else:
                head = f"ctx.tensor.{stem_of(call.ref)}("  # which can't carry a version
                span = Span(call.line or 1, call.column or 1, len(head))
                yield Edit(Written(file).place(), span, head, f'ctx.op("{new}", ')


def _renamed_primes(rule: Any, old: str, new: str) -> Any:
    if isinstance(rule, dict):
        return {name: _renamed_primes(each, old, new) for name, each in rule.items()}
    return re.sub(rf"(?<!\w){re.escape(stem_of(old))}(?=\s*')", stem_of(new), rule)
