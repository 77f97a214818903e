"""What a new lock changes about the workspace's dependencies, and which of that needs a look."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping

from msgspec import Struct

from scellis.entities.trust import RANK, Effect, Tier, lowest
from scellis.resolver.lockfile import Entry, Lock

Signers = Callable[[Collection[Entry]], Mapping[str, str | None]]
"""The key that signed each of these entries, by pin, as far as that is known."""


class Change(Struct, frozen=True):
    """One entity's pins, before and after. An addition has no `before`, a removal no `after`."""

    id: str
    before: list[int]
    after: list[int]
    trust_before: Tier | None  # the lowest in its closure
    trust_after: Tier | None
    new_effects: list[Effect]
    lower_trust: bool
    new_signer: str | None
    new_content: list[int] = []  # the versions that stay, but with another digest

    @property
    def needs_a_yes(self) -> bool:
        """What an addition brings counts toward the entity that brings it."""
        return bool(self.before and (self.new_effects or self.lower_trust or self.new_signer))

    def __str__(self) -> str:
        before, after = (", ".join(map(str, each)) for each in (self.before, self.after))
        if not after:
            return f"Removed {self.id}@{before}"
        notes = [f"NEW EFFECTS: {', '.join(self.new_effects)}"] if self.new_effects else []
        if not before:
            return f"Added {self.id}@{after} ({'; '.join([str(self.trust_after), *notes])})"
        if self.new_content:
            notes.append(f"DIFFERENT CONTENT under version {', '.join(map(str, self.new_content))}")
        if self.trust_before != self.trust_after:
            label = "LOWER TRUST" if self.lower_trust else "trust"
            notes.append(f"{label}: {self.trust_before} -> {self.trust_after}")
        if self.new_signer:
            notes.append(f"DIFFERENT SIGNER: {self.new_signer}")
        moved = f"@{after}" if before == after else f" {before} -> {after}"
        return f"Updated {self.id}{moved}" + (f" ({'; '.join(notes)})" if notes else "")


def changes_between(
    old: Lock, new: Lock, moves: Iterable[tuple[str, int, int]], signers: tuple[Signers, Signers]
) -> list[Change]:
    """`moves` has each direct reference's id and its two versions, which other pins could mask."""
    pairs = {name: (gone, come) for name, gone, come in _differences(old, new)}
    for name, *versions in moves:
        before, after = (f"{name}@{version}" for version in versions)
        if before in old and after in new and before != after:
            gone, come = pairs.get(name, ([], []))
            pairs[name] = _with(gone, old[before]), _with(come, new[after])
    replaced = [pair for pair in pairs.values() if all(pair)]
    signed = [
        signers[side]([entry for pair in replaced for entry in pair[side]]) if replaced else {}
        for side in (0, 1)
    ]
    found = [_change(name, gone, come, *signed) for name, (gone, come) in pairs.items()]
    return sorted(found, key=lambda change: (not change.needs_a_yes, change.id))


def _differences(old: Lock, new: Lock) -> Iterator[tuple[str, list[Entry], list[Entry]]]:
    """For each id with a difference: the entries that go, and those that take their place."""
    by_id: defaultdict[str, tuple[list[Entry], list[Entry]]] = defaultdict(lambda: ([], []))
    for side, lock in enumerate((old, new)):
        for entry in lock.values():
            if entry.source != "workspace":
                by_id[entry.id][side].append(entry)
    for name, (before, after) in by_id.items():
        if not before:
            yield name, before, after
        elif before != after:
            gone = [each for each in before if _facts(new.get(each.pin)) != _facts(each)]
            come = [each for each in after if _facts(old.get(each.pin)) != _facts(each)]
            if gone and come:
                yield name, gone, come
            elif gone or come:
                yield name, before, after


def _facts(entry: Entry | None) -> object:
    return entry and (entry.digest, entry.source, entry.trust, entry.min_trust, entry.effects)


def _with(entries: list[Entry], entry: Entry) -> list[Entry]:
    return entries if entry in entries else [*entries, entry]


def _change(
    name: str,
    gone: list[Entry],
    come: list[Entry],
    signed_before: Mapping[str, str | None],
    signed_after: Mapping[str, str | None],
) -> Change:
    """Any entry that comes may replace any that goes, so each is held against the best of them."""
    if not gone and len(come) == 1:  # the bulk of a first lock
        (new,) = come
        return Change(name, [], [new.version], None, new.min_trust, [*new.effects], False, None)
    had = set.intersection(*(set(each.effects) for each in gone)) if gone else set()
    before = max(
        filter(None, (each.min_trust for each in gone)), key=RANK.__getitem__, default=None
    )
    after = lowest(each.min_trust for each in come)
    known = {signed_before.get(each.pin) for each in gone} - {None}
    signers = {signer for each in come if (signer := signed_after.get(each.pin))}
    digests = {each.version: each.digest for each in gone}
    return Change(
        name,
        sorted(each.version for each in gone),
        sorted(each.version for each in come),
        before,
        after,
        sorted({effect for each in come for effect in each.effects} - had),
        bool(before and after and RANK[after] < RANK[before]),
        min(signers - known, default=None) if known else None,
        sorted(k.version for k in come if digests.get(k.version, k.digest) != k.digest),
    )
