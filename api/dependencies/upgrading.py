"""`upgrade` and `outdated`: the only way in which a pin or its tier moves."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping

from msgspec import Struct, structs

from scellis.dependencies.locking import LockReport, Plan, after_merge, plan
from scellis.entities.errors import Problem, ScellisError, refuse_if_any
from scellis.entities.names import parse_ref, split_pin
from scellis.project.config_edits import configured
from scellis.project.session import Session
from scellis.project.source_edits import edited_files, literal_edits
from scellis.resolver.pins import Held
from scellis.resolver.policy import held_back, too_young_by
from scellis.resolver.resolve import Resolution, resolve
from scellis.resolver.source import LOCAL, Found


class Outdated(Struct, frozen=True):
    id: str
    version: int
    newest: int | None  # None if there is no version to move to
    yanked: str | None
    held_by: list[str]  # what keeps `upgrade` from moving it: literal references and dependencies
    skipped: dict[str, str] = {}  # by pin: the registry's check that holds a later version back
    withheld: bool = False  # whether its registry no longer gives it

    def __str__(self) -> str:
        parts = [f"{self.id}@{self.version}" + (f" -> {self.newest}" if self.newest else "")]
        if self.yanked is not None:
            parts.append(f"yanked: {self.yanked}")
        if self.withheld:
            parts.append("its registry has lost it or withholds it")
        if self.held_by:
            parts.append(f"held by {', '.join(self.held_by)}")
        parts += (f"{pin} is held back: {check}" for pin, check in self.skipped.items())
        return "; ".join(parts)


class UpgradeReport(LockReport, frozen=True):
    held: list[Outdated]


def outdated(session: Session) -> list[Outdated]:
    resolution = resolve(session.request(unpinned="unresolved"), session.source())
    pins = [pin for pin, node in resolution.nodes.items() if node.origin not in LOCAL]
    found = _afresh(session, pins)
    return list(_behind(session, resolution, pins, _targets(session, pins, found), found))


def upgrade(
    session: Session, refs: Collection[str], *, rewrite: bool, dry_run: bool, yes: bool
) -> UpgradeReport:
    """Without `refs`, every pin moves."""
    session = after_merge(session)
    wanted = _wanted(refs)
    pins = _pins_in_scope(session, wanted)
    found = _afresh(session, pins)
    exact = {pin: version for pin in pins if (version := wanted.get(split_pin(pin)[0]))}
    targets = _targets(session, pins, found) | exact
    after = _with_new_versions(session, targets, rewrite)
    planned = plan(after, _moved(session.held, targets, found, pins), before=session)
    held = list(_behind(after, planned.resolution, pins, targets, found))
    if not dry_run:
        if not yes:
            _confirm(planned)
        planned.write()
    return UpgradeReport(**structs.asdict(planned.report), held=held)


def _wanted(refs: Collection[str]) -> dict[str, int | None]:
    wanted: dict[str, int | None] = {}
    for name, version in map(parse_ref, refs):
        if wanted.setdefault(name, version) != version:
            raise ScellisError.of("input", f"{name} is given with two versions", "name it once")
    return wanted


def _pins_in_scope(session: Session, names: Collection[str]) -> list[str]:
    pins = {*session.held.entries, *(each for each in session.required if "@" in each)}
    # A merge can leave a call at a version whose entry the other branch has replaced.
    pins.update(f"{name}@{at}" for name, held in session.held.versions.items() for at in held)
    ids = {pin: split_pin(pin)[0] for pin in sorted(pins)}
    for name in sorted(set(names).difference(ids.values())):
        if name in session.snapshot.drafts:
            message = f"{name} is at hand, so it has no pin"
            raise ScellisError.of("input", message, "`scellis bump` raises its version")
        raise ScellisError.of("unresolved", f"{name} is not in the lock", "`scellis add` pins it")
    return [pin for pin, name in ids.items() if not names or name in names]


def _afresh(session: Session, pins: Collection[str]) -> Found:
    """What the registries say now of these pins, and of the newest of each."""
    return session.source().closures({}, [*pins, *sorted({split_pin(pin)[0] for pin in pins})])


def _targets(session: Session, pins: Collection[str], found: Found) -> dict[str, int]:
    """The version that each pin should move to. It goes down only to leave a yanked one."""
    targets, holds = {}, held_back(found, session.held)
    for pin in pins:
        name, version = split_pin(pin)
        newest = found.releases.get(found.newest.get(name, ""))
        if not newest or newest.entity.pin in holds:
            continue
        if pin in found.releases and not too_young_by(newest, session.latest):
            target = newest.entity.record.version
            if target > version or found.releases[pin].yanked is not None:
                targets[pin] = target
    return targets


def _with_new_versions(session: Session, targets: Mapping[str, int], rewrite: bool) -> Session:
    snapshot = session.snapshot
    moved = {
        ("requires", name): targets[pin] for pin, name in session.required.items() if pin in targets
    }
    edits = literal_edits(snapshot.authored.drafts.values(), targets) if rewrite else ()
    return configured(session, moved).edited(edited_files(snapshot, edits))


def _moved(held: Held, targets: Mapping[str, int], found: Found, scope: Collection[str]) -> Held:
    """The entries stay, at their present tiers, so that a changed digest is still refused."""
    entries = dict(held.entries)
    for pin in entries.keys() & found.releases.keys() & set(scope):
        entries[pin] = structs.replace(entries[pin], trust=found.releases[pin].tiers[-1])
    versions = {
        name: {targets.get(f"{name}@{each}", each) for each in versions}
        for name, versions in held.versions.items()
    }
    return structs.replace(held, entries=entries, versions=versions)


def _behind(
    session: Session,
    resolution: Resolution,
    asked: Collection[str],
    targets: Mapping[str, int],
    found: Found,
) -> Iterator[Outdated]:
    yanked = {pin for pin, release in found.releases.items() if release.yanked is not None}
    moving = {pin for pin, version in targets.items() if split_pin(pin)[1] != version}
    skipped = _skipped(resolution, found, held_back(found, session.held))
    nodes, absent = resolution.nodes, set(asked).difference(found.releases)
    withheld = {pin for pin in absent & nodes.keys() if nodes[pin].origin == "registry"}
    pins = (moving | yanked | withheld | skipped.keys()) & nodes.keys()
    holders = _holders(session, resolution, pins)
    for pin in sorted(pins, key=split_pin):
        reason = found.releases[pin].yanked if pin in yanked else None
        newest = targets[pin] if pin in moving else None
        held_by, later = sorted(set(holders[pin])), skipped.get(pin, {})
        yield Outdated(*split_pin(pin), newest, reason, held_by, later, pin in withheld)


def _skipped(
    resolution: Resolution, found: Found, holds: Mapping[str, str]
) -> dict[str, dict[str, str]]:
    """For each pin, the later versions that a check holds back, with the reasons."""
    held = defaultdict(list)
    for pin in holds.keys() - resolution.nodes.keys():
        if found.releases[pin].yanked is None:
            held[split_pin(pin)[0]].append(pin)
    skipped: dict[str, dict[str, str]] = {}
    for pin in resolution.nodes if held else ():
        name, version = split_pin(pin)
        for later in (each for each in held[name] if split_pin(each)[1] > version):
            skipped.setdefault(pin, {})[later] = holds[later]
    return skipped


def _holders(session: Session, resolution: Resolution, pins: set[str]) -> dict[str, list[str]]:
    holders: defaultdict[str, list[str]] = defaultdict(list)
    for caller, node in resolution.nodes.items():
        if node.origin not in LOCAL:
            for pin in pins.intersection(node.entity.needs):
                holders[pin].append(caller)
            continue
        draft = session.snapshot.drafts[node.entity.record.name]
        for call in draft.calls:
            if "@" in call.ref and (pin := node.entity.uses[call.ref].pin) in pins:
                holders[pin].append(f"{caller} ({draft.place_of(call)})")
    return holders


def _confirm(planned: Plan) -> None:
    risky = [str(change) for change in planned.report.changes if change.needs_a_yes]
    ask = planned.session.options.ask
    answer = risky and ask and ask("\n".join([*risky, "Upgrade all the same? [y/N]"]))
    if (answer or "").strip().lower() not in ("y", "yes"):
        hint = "if you trust that, pass --yes"
        refuse_if_any(Problem("consent", f"this needs a yes: {each}", hint=hint) for each in risky)
