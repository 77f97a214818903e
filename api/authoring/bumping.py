"""`bump`: a new version for exactly what differs from what was published under its version."""

from collections.abc import Iterator, Mapping

from msgspec import Struct, structs

from scellis.authoring.publishing import extras_of
from scellis.dependencies.locking import LockReport, plan
from scellis.entities.digests import canonical, digest_of
from scellis.entities.entity import Entity
from scellis.entities.names import pack_name_fault, split_pin
from scellis.packs.pack import manifest_of
from scellis.project.config_edits import configured
from scellis.project.session import Session
from scellis.project.source_edits import edited_files, literal_edits, version_edit
from scellis.resolver.resolve import seal_drafts


class Bump(Struct, frozen=True):
    name: str  # of an entity, or of the Pack
    before: int
    after: int
    passed: int | None = None  # the newest release between the two, which a stale checkout lacks

    def __str__(self) -> str:
        text = f"Bumped {self.name} {self.before} -> {self.after}"
        passed = (
            f" (PAST THE PUBLISHED VERSION {self.passed}: merge its changes before you publish)"
        )
        return text + passed if self.passed else text


class BumpReport(LockReport, frozen=True):
    bumped: list[Bump]


def bump(session: Session, *, dry_run: bool) -> BumpReport:
    """A caller's digest covers its callees', so callers come by themselves. An op's covers only
    the version of its backward block, so it takes another round."""
    after = session
    while stale := _republished(after, entities := _own_entities(after)):
        after = _raised(after, stale)
    after = _with_pack_raised(after, entities)
    planned = plan(after, before=session)
    report = BumpReport(**structs.asdict(planned.report), bumped=list(_bumps(session, after)))
    if not dry_run:
        planned.write()
    return report


def _own_entities(session: Session) -> dict[str, Entity]:
    members = seal_drafts(session.request(), session.source())
    return {pin: members[pin].entity for pin in session.snapshot.own_pins}


def _republished(session: Session, entities: Mapping[str, Entity]) -> dict[str, int]:
    """The pins that a registry has with other content, each with a version past its newest."""
    names = {pin: entity.record.name for pin, entity in entities.items()}
    found = session.registries.closures({}, [*names, *names.values()])
    highest = dict(sorted(map(split_pin, found.releases)))  # Yanked versions are taken too.
    return {
        pin: highest[names[pin]] + 1
        for pin in entities.keys() & found.releases.keys()
        if found.releases[pin].entity.digest != entities[pin].digest
    }


def _raised(session: Session, wanted: Mapping[str, int]) -> Session:
    snapshot = session.snapshot
    drafts, versions = snapshot.authored.drafts, dict(wanted)
    for pin, version in wanted.items():
        if op := drafts[split_pin(pin)[0]].written.implied_by:  # which gives the kernel its version
            versions[drafts[op].record.pin] = max(version, versions.get(drafts[op].record.pin, 0))
    stated = (draft for draft in drafts.values() if not draft.written.implied_by)
    edits = [version_edit(d, versions[d.record.pin]) for d in stated if d.record.pin in versions]
    edits += literal_edits(drafts.values(), versions)
    return session.edited(edited_files(snapshot, edits))


def _with_pack_raised(session: Session, entities: Mapping[str, Entity]) -> Session:
    meta = session.snapshot.config.pack
    if pack_name_fault(meta.name) or not meta.version:
        return session
    extras, first = extras_of(session.snapshot.root), meta.version
    while published := session.registries.pack_digest(meta.pin):
        if published == digest_of(canonical(manifest_of(meta, entities, extras))):
            break
        meta = structs.replace(meta, version=meta.version + 1)
    return configured(session, {("pack", "version"): meta.version} if meta.version > first else {})


def _bumps(before: Session, after: Session) -> Iterator[Bump]:
    old, new = (each.snapshot.authored.drafts for each in (before, after))
    bumps = [Bump(name, old[name].record.version, new[name].record.version) for name in old]
    gaps = [f"{each.name}@{each.after - 1}" for each in bumps if each.after > each.before + 1]
    taken = {*after.registries.closures({}, gaps).releases}
    old_pack, new_pack = (each.snapshot.config.pack for each in (before, after))
    bumps.append(Bump(old_pack.name, old_pack.version, new_pack.version))
    taken.add(f"{old_pack.name}@{new_pack.version - 1}")  # A Pack steps over taken versions only.
    for each in bumps:
        if (last := each.after - 1) > each.before and f"{each.name}@{last}" in taken:
            yield structs.replace(each, passed=last)
        elif each.after != each.before:
            yield each
