"""`add` and `remove`: the `[requires]` and `[sources]` tables, and the lock that follows them."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from scellis.dependencies.locking import LockReport, plan
from scellis.entities.errors import Place, ScellisError
from scellis.entities.names import pack_name_fault, parse_ref, split_pin
from scellis.project.config import CONFIG_FILE
from scellis.project.config_edits import Key, configured
from scellis.project.session import Session
from scellis.project.targets import meaning_of

PACKS = "packs"


def add(session: Session, refs: Sequence[str], file: Path | None, path: Path | None) -> LockReport:
    if sum(map(bool, (refs, file, path))) != 1:
        raise ScellisError.of("input", "`add` takes references, one Pack file or one folder")
    if file:
        return _add_file(session, file)
    return _add_path(session, path) if path else _add_refs(session, refs)


def _add_refs(session: Session, texts: Iterable[str]) -> LockReport:
    """A name that is pinned already keeps its version: only `upgrade` moves a pin."""
    refs = [meaning_of(session, str(parse_ref(text))) for text in texts]
    for name, version in map(parse_ref, refs):
        if version and (present := session.snapshot.config.requires.get(name, version)) != version:
            message = f"{name} is already required at version {present}"
            raise ScellisError.of("conflict", message, f"run `scellis upgrade {name}@{version}`")
        if name in session.snapshot.authored.drafts:
            message = f"{name} is one of this workspace's own entities"
            raise ScellisError.of("input", message, "it is in the lock without being added")
    pins = session.resolve(session.request(refs)).roots.values()
    values = {("requires", name): version for name, version in map(split_pin, pins)}
    return _change(session, values)


def _add_file(session: Session, file: Path) -> LockReport:
    """A file from outside is copied in, so that the workspace stays whole when it is cloned."""
    pack, root = session.open_pack(file, str(file)), session.snapshot.root
    meta, inside = pack.manifest, file.resolve().is_relative_to(root)
    name = file.resolve().relative_to(root).as_posix() if inside else f"{PACKS}/{meta.file_name}"
    needed = {pin for entity in pack.entities.values() for pin in entity.needs}
    versions = dict(map(split_pin, sorted(pack.entities, key=split_pin)))
    required = {split_pin(pin)[0] for pin in pack.entities.keys() - needed}
    values = _source(session, meta.name, "file", name) | _requires(session, versions, required)
    after = configured(session, values).edited({} if inside else {name: file})
    kept = {pin: entry for pin, entry in after.held.entries.items() if pin not in pack.entities}
    held = replace(after.held, entries=kept).moved(versions)
    return plan(after, held, before=session).write()


def _add_path(session: Session, folder: Path) -> LockReport:
    path = Path(os.path.relpath(folder.resolve(), session.snapshot.root)).as_posix()
    if path == ".":
        raise ScellisError.of("input", f"{folder} is this workspace", "name another one's folder")
    name = session.snapshot.config_at(path).pack.name
    if pack_name_fault(name):
        place, hint = Place(f"{path}/{CONFIG_FILE}"), "set `name` under its [pack]"
        raise ScellisError.of("record", "that workspace's Pack has no valid name", hint, place)
    values = _source(session, name, "path", path)
    planned = plan(after := configured(session, values), before=session)
    (pack,) = (pin for pin in after.snapshot.borrowed if split_pin(pin)[0] == name)
    if any(entry.pack == pack for entry in planned.report.entities.values()):
        return planned.write()
    # Nothing calls it yet, so it is wanted for its own sake.
    drafts = after.snapshot.borrowed[pack].drafts
    called = {parse_ref(call.ref).id for draft in drafts.values() for call in draft.calls}
    versions = {name: draft.record.version for name, draft in drafts.items()}
    return _change(session, values | _requires(session, versions, drafts.keys() - called))


def remove(session: Session, names: Iterable[str]) -> LockReport:
    """Each name is an entity of `[requires]`, or a Pack of `[sources]`."""
    config, values = session.snapshot.config, dict[Key, Any]()
    for text in names:
        if text in config.sources:
            values["sources", text] = None
            values |= {("requires", name): None for name in _lost_with(session, text)}
        elif (name := parse_ref(text).id) in config.requires:
            values["requires", name] = None
        else:
            hint = f"if something calls it, `scellis why {name}` shows what"
            raise ScellisError.of("unresolved", f"{name} is not under [requires]", hint)
    return _change(session, values)


def _lost_with(session: Session, pack: str) -> list[str]:
    """The requirements that a local Pack meets, and that no registry is known to meet too."""
    entries = (entry for lock in session.snapshot.locks for entry in lock.values())
    local = (each for each in entries if each.source in ("file", "path"))
    names = {each.id for each in local if (each.pack or "").partition("@")[0] == pack}
    requires = session.snapshot.config.requires
    pins = {f"{name}@{requires[name]}": name for name in sorted(names & requires.keys())}
    with suppress(ScellisError):  # Whoever works from local Packs may have no registry.
        published = session.registries.closures({}, pins).releases
        return [name for pin, name in pins.items() if pin not in published]
    return list(pins.values())


def _source(session: Session, pack: str, kind: str, location: str) -> dict[Key, Any]:
    present = session.snapshot.config.sources.get(pack)
    if present and not getattr(present, kind):
        message = f"{pack} already comes from {present.file or present.path}"
        raise ScellisError.of("conflict", message, f"run `scellis remove {pack}` first")
    return {("sources", pack): {kind: location}}


def _requires(session: Session, versions: Mapping[str, int], new: set[str]) -> dict[Key, Any]:
    names = new | (versions.keys() & session.snapshot.config.requires.keys())
    return {("requires", name): versions[name] for name in sorted(names)}


def _change(session: Session, values: Mapping[Key, Any]) -> LockReport:
    return plan(configured(session, values), before=session).write()
