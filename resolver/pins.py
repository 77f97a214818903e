"""Which version each reference means: the workspace's own, the one held so far, or the newest."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from msgspec import Struct
from msgspec.structs import replace

from scellis.entities.draft import Draft
from scellis.entities.errors import Place, ScellisError
from scellis.entities.names import CORE, Ref, parse_ref
from scellis.entities.trust import RANK
from scellis.resolver.lockfile import LOCK_FILE, Entry, Lock, damaged


class Held(Struct, frozen=True):
    """What an earlier `lock` decided, and only `upgrade` may change."""

    entries: Lock = {}
    # By id, for references without a version. Where branches were merged there may be several.
    versions: Mapping[str, set[int]] = {}
    disputed: Sequence[str] = ()  # the ids that had several, chosen among since or not

    @classmethod
    def by(cls, *sides: Lock) -> "Held":
        """Versions are held for the whole workspace, so a caller can be renamed or bumped."""
        entries: dict[str, Entry] = {}
        versions: defaultdict[str, set[int]] = defaultdict(set)
        for lock in sides:
            local = {pin for pin, entry in lock.items() if entry.is_local}
            for pin, entry in lock.items():
                if pin not in local:
                    entries[pin] = _later(entries[pin], entry) if pin in entries else entry
            uses = {use for pin in local for use in lock[pin].uses.items() if use[1] not in local}
            for written, pin in uses:
                ref, (name, version) = _parsed(written), _parsed(pin)
                if version is None or ref not in (Ref(name), Ref(name, version)):
                    raise damaged(f"the lock pins {written} to {pin}")
                if ref.version is None:
                    versions[name].add(version)
        return cls(entries, dict(versions)).contested({})

    def contested(self, rivals: Mapping[str, set[int]]) -> "Held":
        """With more versions that merged branches gave these ids."""
        versions = {**self.versions, **{k: v | self.versions.get(k, v) for k, v in rivals.items()}}
        return Held(self.entries, versions, sorted(k for k, v in versions.items() if len(v) > 1))

    def moved(self, versions: Mapping[str, int]) -> "Held":
        return replace(self, versions={**self.versions, **{k: {v} for k, v in versions.items()}})

    def version_of(self, name: str) -> int | None:
        if len(versions := self.versions.get(name, ())) > 1:
            raise DisputeError.over(name, self)
        return min(versions, default=None)


def rival_requirements(
    held: Held, sides: Sequence[Lock], requires: Mapping[str, int]
) -> dict[str, set[int]]:
    """The locked requirements that a merge has set beside calls at another version.

    Git may merge that cleanly. But a lock that was written with both versions has both entries.
    """
    return {
        name: {required}
        for name, required in requires.items()
        for called in held.versions.get(name, ())
        if (having := [lock for lock in sides if f"{name}@{required}" in lock])
        if called != required and not any(f"{name}@{called}" in lock for lock in having)
    }


class DisputeError(ScellisError):
    """Merged branches pin one name to different versions."""

    name: str
    versions: list[int]

    @classmethod
    def over(cls, name: str, held: Held) -> "DisputeError":
        ordered = sorted(held.versions[name])
        message = f"merged branches pin {name} to the versions {' and '.join(map(str, ordered))}"
        # No lock can be written while one is left, so the command has to settle them all.
        choices = " ".join(f"{each}@{max(held.versions[each])}" for each in held.disputed)
        hint = f"choose, as with `scellis upgrade {choices}`"
        error = cls.of("conflict", message, hint, Place(LOCK_FILE))
        error.name, error.versions = name, ordered
        return error


class Meanings:
    def __init__(self, drafts: Mapping[str, Draft], requires: Mapping[str, int], held: Held):
        self._requires, self._held = requires, held
        self._own = {ref: name for name, each in drafts.items() for ref in (name, each.record.pin)}
        self._known: dict[str, Ref] = {}

    def of(self, written: str) -> Ref:
        """A reference to no entity at hand, in full. It lacks a version only for a first pin."""
        if (ref := self._known.get(written)) is None:
            name, version = parse_ref(written)
            ref = self._known[written] = Ref(name, version or self._version(name))
        return ref

    def own(self, written: str) -> str | None:
        """The id of the entity at hand that the reference means, if it means one."""
        return self._own.get(written) or self._own.get(f"{CORE}/{written}")

    def _version(self, name: str) -> int | None:
        return self._held.version_of(name) or self._requires.get(name)


def _parsed(text: str) -> Ref:
    return parse_ref(text, "integrity", Place(LOCK_FILE))


def _later(ours: Entry, theirs: Entry) -> Entry:
    """Of two branches' entries for one pin, the one that an `upgrade` has raised."""
    if ours.digest != theirs.digest:
        raise damaged(f"merged branches give {ours.pin} different digests")
    return max(ours, theirs, key=lambda entry: RANK[entry.claim])
