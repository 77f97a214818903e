"""Which version each reference means: the workspace's own, the one held so far, or the newest."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from scellis.entities.draft import Draft
from scellis.entities.names import Ref, parse_ref
from scellis.resolver.lockfile import Lock, damaged


@dataclass(frozen=True)
class Held:
    """What an earlier `lock` decided, and only `upgrade` may change."""

    entries: Lock = field(default_factory=dict)
    versions: Mapping[str, int] = field(default_factory=dict)  # by id, for versionless references

    @classmethod
    def by(cls, lock: Lock) -> "Held":
        """Versions are held for the whole workspace, so a caller can be renamed or bumped."""
        own = {pin for pin, entry in lock.items() if entry.source == "workspace"}
        uses = {use for pin in own for use in lock[pin].uses.items() if use[1] not in own}
        versions: dict[str, int] = {}
        for written, pin in sorted(uses):
            ref, (name, version) = parse_ref(written, "integrity"), parse_ref(pin, "integrity")
            if version is None or ref not in (Ref(name), Ref(name, version)):
                raise damaged(f"it pins {written} to {pin}")
            if ref.version is None and versions.setdefault(name, version) != version:
                raise damaged(f"it pins {name} to both version {versions[name]} and {version}")
        return cls({pin: entry for pin, entry in lock.items() if pin not in own}, versions)


class Meanings:
    def __init__(self, drafts: Mapping[str, Draft], requires: Mapping[str, int], held: Held):
        self._drafts = drafts
        own = {name: draft.record.version for name, draft in drafts.items()}
        self._versions = {**requires, **held.versions, **own}
        self._known: dict[str, Ref] = {}

    def of(self, written: str) -> Ref:
        """The reference in full. It lacks a version only if the newest is yet to be found."""
        if (ref := self._known.get(written)) is None:
            name, version = parse_ref(written)
            ref = self._known[written] = Ref(name, version or self._versions.get(name))
        return ref

    def is_own(self, ref: Ref) -> bool:
        return ref.id in self._drafts and self._drafts[ref.id].record.version == ref.version
