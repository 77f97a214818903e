"""A set of entities that holds all they need, with what adds up along their edges."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache

from msgspec import Struct

from scellis.entities import limits
from scellis.entities.entity import Entity, ReadBlob
from scellis.entities.errors import ScellisError
from scellis.entities.names import CORE, owner_of
from scellis.entities.trust import Effect, Tier, lowest
from scellis.resolver.graph import dependencies_first, reachable
from scellis.resolver.source import Origin, Release


class Member(Struct, frozen=True, gc=False):
    """An entity and where it comes from. The workspace's own have no Pack and no tier."""

    entity: Entity
    origin: Origin = "workspace"
    pack: str | None = None
    trust: Tier | None = None

    @classmethod
    def of(cls, release: Release, trust: Tier | None = None) -> "Member":
        return cls(release.entity, release.origin, release.pack, trust or release.tiers[-1])


class Node(Member, frozen=True, gc=False):
    min_trust: Tier | None = None
    effects: tuple[Effect, ...] = ()


@dataclass(frozen=True)
class Closure:
    nodes: Mapping[str, Node]  # by pin, each after those that it uses
    read: ReadBlob
    overrides: tuple[str, ...] = ()  # kernels that say `implements` and count, the preferred first
    rules: tuple[str, ...] = ()  # likewise, the gradient rules

    def reachable(self, roots: Iterable[str]) -> list[str]:
        return reachable(roots, lambda pin: self.nodes[pin].entity.needs)


def add_up(members: Mapping[str, Member]) -> dict[str, Node]:
    """Compute effects and minimum trust in one pass, checking each edge against its digest."""
    limits.check_closure(len(members))
    edges = {pin: _checked_edges(member.entity, members) for pin, member in members.items()}
    nodes: dict[str, Node] = {}
    for pin in dependencies_first(edges):
        member = members[pin]
        tiers, effects = {member.trust}, {*member.entity.effects}
        for each in edges[pin]:
            tiers.add((used := nodes[each]).min_trust)
            effects.update(used.effects)
        totals = _totals(frozenset(tiers), frozenset(effects))
        nodes[pin] = Node(member.entity, member.origin, member.pack, member.trust, *totals)
    return nodes


@cache  # There are few tiers and few effects.
def _totals(
    tiers: frozenset[Tier | None], effects: frozenset[Effect]
) -> tuple[Tier | None, tuple[Effect, ...]]:
    return lowest(tiers), tuple(sorted(effects))


def _checked_edges(entity: Entity, members: Mapping[str, Member]) -> list[str]:
    edges = []
    for pin, digest in entity.uses.values():
        if (present := members.get(pin)) is None:
            raise _not_found(entity, pin)
        if present.entity.digest != digest:
            raise ScellisError.of(
                "conflict",
                f"{pin} has two digests: {entity.pin} uses {digest}, "
                f"but the {present.origin} has {present.entity.digest}",
                "a published version never changes: `scellis bump` gives the edited one a new one",
            )
        edges.append(pin)
    if (backward := entity.backward) and backward not in members:
        raise _not_found(entity, backward)
    return edges


def _not_found(entity: Entity, pin: str) -> ScellisError:
    hint = "it needs a newer Scellis" if owner_of(pin) == CORE else "check [registries]"
    return ScellisError.of("unresolved", f"{entity.pin} needs {pin}, which was not found", hint)
