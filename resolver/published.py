"""The published part of a closure. The lock says which entities; signed content says the rest."""

from collections.abc import Collection, Iterable

import msgspec

from scellis.entities.errors import Place, Problem, ScellisError, refuse_if_any
from scellis.entities.names import Ref
from scellis.resolver.closure import Member
from scellis.resolver.graph import reachable
from scellis.resolver.lockfile import LOCK_FILE, MEND, Entry, Lock
from scellis.resolver.pins import Held
from scellis.resolver.source import Found, Release, Source


def find_published(source: Source, refs: Iterable[Ref], held: Held) -> Found:
    wanted = sorted(map(str, refs))
    locked = {pin: held.entries[pin].claim for pin in wanted if pin in held.entries}
    found = source.closures(locked, [each for each in wanted if each not in locked])
    # The copy at hand of something deeper may be older than the tier that the lock has for it.
    behind = {
        pin: entry.claim
        for pin, release in found.releases.items()
        if (entry := held.entries.get(pin)) and pin not in locked
        if entry.claim not in release.tiers
    }
    if behind:
        releases = {**found.releases, **source.closures(behind, ()).releases}
        return msgspec.structs.replace(found, releases=releases)
    return found


def members_of(
    found: Found, roots: Iterable[str], held: Held, own: Collection[str]
) -> dict[str, Member]:
    """What the roots lead to, short of the workspace's own entities, each at its pinned tier."""
    members: dict[str, Member] = {}
    problems: list[Problem] = []

    def take(pin: str) -> list[str]:
        if pin in own or (release := found.releases.get(pin)) is None:
            return []
        if (entry := held.entries.get(pin)) and (problem := _claim_problem(entry, release)):
            problems.append(problem)
        members[pin] = Member.of(release, entry.trust if entry else None)
        return release.entity.needs

    reachable(sorted(roots), take)
    refuse_if_any(problems)
    return members


def check_against_lock(resolved: Lock, held: Held) -> None:
    """Refuse a lock whose entries say other than their content does."""
    for pin, true in resolved.items():
        entry = held.entries.get(pin)
        if entry and not true.is_local and entry != true:
            # An entity's own tier is pinned, but its minimum moves with the entries below it.
            for field in ("source", "pack", "effects", "uses"):
                if (said := getattr(entry, field)) != (real := getattr(true, field)):
                    message = f"the lock gives {pin} the {field} {_shown(said)}, not {_shown(real)}"
                    raise ScellisError.of("integrity", message, MEND, Place(LOCK_FILE))


def _shown(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _claim_problem(entry: Entry, release: Release) -> Problem | None:
    if entry.digest != release.entity.digest:
        message = (
            f"the lock pins {entry.pin} to {entry.digest}, but that is {release.entity.digest}"
        )
        return Place(LOCK_FILE).problem("integrity", message, f"check [registries]; else {MEND}")
    if entry.claim not in release.tiers:
        message = f"the lock calls {entry.pin} {entry.claim}, but that is {release.tiers[-1]}"
        return Place(LOCK_FILE).problem("integrity", message, MEND)
    return None
