"""Bringing the lock up to date: decide first, and write only if nothing is refused."""

from collections.abc import Collection, Mapping
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from scellis.entities.errors import ScellisError, refuse_if_any
from scellis.project.config import CONFIG_FILE
from scellis.project.session import Session
from scellis.registry.client.registries import VENDOR_INDEX
from scellis.resolver.changes import Change, changes_between
from scellis.resolver.lockfile import Entry, Lock
from scellis.resolver.pins import DisputeError, Held
from scellis.resolver.policy import new_pin_problems, yanked_pins
from scellis.resolver.resolve import Resolution
from scellis.resolver.source import Source


class LockReport(Struct, frozen=True):
    changed: bool  # whether any file differs from what it was
    entities: Lock
    changes: list[Change]
    yanked: dict[str, str]  # the reason, by pin
    edited: list[str]  # the files other than the lock
    stale_vendor: bool  # whether the changes leave `vendor/` behind


class Plan(Struct, frozen=True):
    session: Session
    resolution: Resolution
    report: LockReport

    def write(self) -> LockReport:
        if self.report.changed and self.session.options.locked:
            raise ScellisError.of("stale-lock", "this would change the lock", "drop --locked")
        self.session.snapshot.write(self.resolution.lock)
        return self.report


def lock(session: Session, rest: Source | None = None, *, check: bool = False) -> LockReport:
    if check or session.options.locked:
        resolution = session.resolve_locked(rest)
        return LockReport(False, resolution.lock, [], yanked_pins(resolution), [], False)
    return plan(after_merge(session), rest=rest).write()


def after_merge(session: Session) -> Session:
    """The session with the conflict markers of `scellis.toml` settled, if it has any."""
    if b"<<<<<<<" not in (raw := session.snapshot.raw(CONFIG_FILE)):
        return session
    from scellis.project.config_merging import merged

    settled, contested = merged(raw, session.snapshot.root)
    if settled == raw:
        return session
    return replace(session.edited({CONFIG_FILE: settled}), contested=contested)


def plan(
    session: Session,
    held: Held | None = None,
    *,
    rest: Source | None = None,
    before: Session | None = None,
) -> Plan:
    """`held` replaces what the lock holds. `before` is the session that `session` edits."""
    before = before or session
    session, resolution = _resolve(session, held or session.held, rest)
    refuse_if_any(new_pin_problems(resolution, session.held, _chosen(before), session.latest))
    snapshot, new = session.snapshot, resolution.lock
    changed = snapshot.locks != [new]
    changes = _changes(before, session, resolution) if changed else []
    yanked = yanked_pins(resolution)
    edited = [*snapshot.edits]
    stale_vendor = bool(changes) and (snapshot.root / VENDOR_INDEX).exists()
    report = LockReport(changed or bool(edited), new, changes, yanked, edited, stale_vendor)
    return Plan(session, resolution, report)


def _chosen(session: Session) -> set[str]:
    """The pins that the workspace itself has asked for so far."""
    own = (entry for lock in session.snapshot.locks for entry in lock.values() if entry.is_local)
    required = session.required.keys() & session.held.entries.keys()
    return required.union(*(entry.uses.values() for entry in own))


def _resolve(session: Session, held: Held, rest: Source | None) -> tuple[Session, Resolution]:
    """The session comes back with `[requires]` at the versions that the user chose."""
    while True:
        try:
            for name in session.contested:  # The resolver meets only those that something calls.
                held.version_of(name)
            return session, session.resolve(replace(session.request(), held=held), rest)
        except DisputeError as dispute:
            ask, choices = session.options.ask, {str(each): each for each in dispute.versions}
            answer = ask and ask(f"{dispute.problems[0].message}. Keep which?")
            if (version := choices.get((answer or "").strip())) is None:
                raise
            held = held.moved({dispute.name: version})
            if session.snapshot.config.requires.get(dispute.name) in dispute.versions:
                from scellis.project.config_edits import configured

                session = configured(session, {("requires", dispute.name): version})


def _changes(before: Session, after: Session, resolution: Resolution) -> list[Change]:
    """After a merge, they are told from our side, which is the one that we knew."""
    old = next(iter(after.snapshot.locks), {})

    def signed_before(entries: Collection[Entry]) -> Mapping[str, str | None]:
        pins = {each.pin: each.claim for each in entries if not each.is_local}
        with suppress(ScellisError):  # What is being dropped needn't be within reach any more.
            releases = before.source().closures(pins, []).releases
            return {pin: releases[pin].signer for pin in pins if pin in releases}
        return {}

    def signed_after(entries: Collection[Entry]) -> Mapping[str, str | None]:
        releases = resolution.found.releases
        return {each.pin: releases[each.pin].signer for each in entries if not each.is_local}

    was, now = _direct(before, Held.by(old)), _direct(after, Held.by(resolution.lock))
    moves = [(key[0], was[key], now[key]) for key in was.keys() & now.keys()]
    return changes_between(old, resolution.lock, moves, (signed_before, signed_after))


def _direct(session: Session, held: Held) -> dict[tuple[str, str], int]:
    """The version that the workspace asks for, by id and by the way in which it asks."""
    called = {(name, "call"): min(versions) for name, versions in held.versions.items()}
    return called | {
        (name, "requires"): at for name, at in session.snapshot.config.requires.items()
    }
