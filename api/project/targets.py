"""The closure that a run or a proof of one reference works on."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from scellis.entities.entity import source_name
from scellis.entities.errors import refuse_if_any
from scellis.entities.names import parse_ref
from scellis.entities.schema.records import GradientRule, Kernel, Record
from scellis.project.session import Session
from scellis.resolver.closure import Closure, Node
from scellis.resolver.graph import reachable
from scellis.resolver.pins import Meanings
from scellis.resolver.policy import yanked_pins
from scellis.resolver.resolve import Request, Resolution
from scellis.resolver.staleness import understatement_problems


class Target(NamedTuple):
    pin: str
    closure: Closure  # with the kernels and gradient rules that may serve its ops
    paths: Mapping[str, str]  # where the workspace has a file that the engine knows by name
    yanked: Mapping[str, str]


def target_of(session: Session, ref: str) -> Target:
    snapshot = session.snapshot
    whole = session.resolve_locked() if session.options.locked else None
    ref = meaning_of(session, ref)
    offered = offered_roots(session)
    request = session.request([ref, *offered], "unresolved")
    resolution = (whole and _part_of(whole, request)) or session.resolve(request)
    nodes, pins = resolution.nodes, resolution.roots
    for lock in snapshot.locks:
        refuse_if_any(understatement_problems(lock, nodes))
    overrides = overrides_among(resolution, offered)
    offers = dict.fromkeys(pins[each] for each in offered)
    rules = tuple(pin for pin in offers if isinstance(nodes[pin].entity.record, GradientRule))
    read = session.reader(nodes, [pins[ref], *overrides, *rules])
    closure = Closure(nodes, read, overrides, rules)
    used = set(closure.reachable([pins[ref]]))
    yanked = {pin: reason for pin, reason in yanked_pins(resolution).items() if pin in used}
    return Target(pins[ref], closure, source_paths(session, nodes), yanked)


def _part_of(whole: Resolution, request: Request) -> Resolution | None:
    """What the request would give, unless a root is outside the lock, as a core op may be."""
    meanings = Meanings(request.drafts, request.requires, request.held)
    pins = {
        root: whole.roots.get(meanings.own(root) or root) or str(meanings.of(root))
        for root in request.roots
    }
    if not all(pin in whole.nodes for pin in pins.values()):
        return None
    needed = set(reachable(pins.values(), lambda pin: whole.nodes[pin].entity.needs))
    return Resolution({k: v for k, v in whole.nodes.items() if k in needed}, pins, whole.found)


def offered_roots(session: Session) -> list[str]:
    """The references that may be overrides or gradient rules: its own, then the required."""
    drafts = session.snapshot.authored.drafts if session.snapshot.folder else {}
    own = [
        name
        for name, draft in drafts.items()
        if _overrides(draft.record) or isinstance(draft.record, GradientRule)
    ]
    held = session.held.entries
    return own + [each for each in session.required if each in held or "@" not in each]


def overrides_among(resolution: Resolution, roots: Iterable[str]) -> tuple[str, ...]:
    pins = dict.fromkeys(resolution.roots[each] for each in roots)
    return tuple(pin for pin in pins if _overrides(resolution.nodes[pin].entity.record))


def meaning_of(session: Session, text: str) -> str:
    """What a user's versionless reference means: `[requires]` says what to run, whatever the
    bodies call. One that only a dependency uses means its highest locked version."""
    name, version = parse_ref(text)
    snapshot, held = session.snapshot, session.held
    if version or name in snapshot.drafts:
        return text
    if required := snapshot.config.requires.get(name):
        return f"{name}@{required}"
    locked = [entry.version for entry in held.entries.values() if entry.id == name]
    return f"{name}@{max(locked)}" if locked and name not in held.versions else text


def _overrides(record: Record) -> bool:
    return isinstance(record, Kernel) and record.implements is not None


def source_paths(session: Session, nodes: Mapping[str, Node]) -> dict[str, str]:
    names = Counter(source_name(node.entity.record) for node in nodes.values())
    return {
        name: draft.written.beside(name)
        for draft in session.snapshot.drafts.values()
        if (name := source_name(draft.record)) and draft.record.pin in nodes and names[name] == 1
    }
