"""`tree`, `why` and `info`: views of a verified resolution, which the policy doesn't block."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any, Literal

from msgspec import Struct, field

from scellis.entities.entity import as_called
from scellis.entities.errors import Place, Problem, ScellisError, refuse_if_any
from scellis.entities.names import parse_ref, split_pin
from scellis.entities.schema.records import Kernel, Op
from scellis.entities.trust import EFFECTS, Effect, Tier
from scellis.project.session import Session
from scellis.project.targets import meaning_of, offered_roots, overrides_among
from scellis.resolver.closure import Closure, Node
from scellis.resolver.graph import nearest_parents, reachable
from scellis.resolver.pins import Held
from scellis.resolver.policy import held_back, yanked_pins
from scellis.resolver.resolve import Resolution, resolve
from scellis.resolver.source import LOCAL, Origin
from scellis.resolver.staleness import presence_problems, stale_problems

MOST_CHAINS = 10
STEPS_AT_EACH_END = 10

Kind = Literal["call", "kernel", "implements", "backward"]
Links = Mapping[str, Collection[str]]


class Vertex(Struct, frozen=True, gc=False):
    ref: str
    taxonomy: str
    source: Origin
    trust: Tier | None
    min_trust: Tier | None
    effects: tuple[Effect, ...]
    required: bool  # whether `[requires]` names it
    yanked: str | None


class Edge(Struct, frozen=True, gc=False):
    user: str = field(name="from")
    used: str = field(name="to")
    kind: Kind


class Graph(Struct, frozen=True):
    roots: list[str]
    nodes: list[Vertex]
    edges: list[Edge]  # from the user to the used, also when inverted
    inverted: bool


class Step(Struct, frozen=True, omit_defaults=True):
    """An entity in a chain, and how and where the one before it names it."""

    ref: str
    kind: Kind | Literal["requires"] | None = None
    file: str | None = None
    line: int | None = None
    skipped: int = 0  # how many steps are left out before this one


class Why(Graph, frozen=True):
    """The graph holds every path, and `chains` a few of the shortest."""

    targets: list[str]
    chains: list[list[Step]]
    more: bool  # whether the limit cut `chains` short


class Info(Vertex, frozen=True):
    digest: str
    summary: str
    pinned: bool
    pack: str | None
    signer: str | None
    published: int | None
    newest: str | None  # None unless its registry was asked just now
    present_trust: Tier | None  # where it is known to differ from the pinned `trust`
    holds: dict[str, str]  # by pin, of its id: the checks that keep it from new locks for now
    uses: dict[str, str]
    backward: str | None
    files: dict[str, str]
    record: Any
    kernels: list[Any]  # an op's, as `ranking.Ranked`, in the order in which they are tried


def resolution_of(session: Session) -> Resolution:
    """The whole workspace, whatever its policy says."""
    locked = session.options.locked
    request = session.request(unpinned="stale-lock" if locked else "unresolved")
    resolution = resolve(request, session.source())
    if locked:
        refuse_if_any(lock_problems(session, resolution))
    return resolution


def lock_problems(session: Session, resolution: Resolution) -> list[Problem]:
    locks = session.snapshot.locks
    return [*presence_problems(locks)] or [*stale_problems(locks[0], resolution.lock)]


def tree(session: Session, ref: str | None, *, invert: bool = False) -> Graph:
    view = _View(session, resolution_of(session))
    links = _inverse(view.uses) if invert else view.uses
    if ref is not None:
        roots = view.matching(ref)
    else:
        roots = _cover(links, links) if invert else view.tops(links)
    return Graph(roots, *view.part(reachable(roots, links.__getitem__)), invert)


def why(session: Session, ref: str | None, effect: Effect | None) -> Why:
    if effect not in (*EFFECTS, None) or (ref, effect) == (None, None):
        hint = f"the effects are {', '.join(EFFECTS)}"
        raise ScellisError.of("input", "`why` needs a reference, an effect, or both", hint)
    view = _View(session, resolution_of(session))
    named = [] if ref is None else view.matching(ref)
    if effect is None:
        links, targets = _among(view.uses, reachable(named, _inverse(view.uses).__getitem__)), named
        tops = [pin for pin in view.tops(view.uses) if pin in links]
    else:
        links = _among(view.uses, [k for k, node in view.nodes.items() if effect in node.effects])
        tops = [pin for pin in named if pin in links] if named else view.tops(links)
        links = _among(links, reachable(tops, links.__getitem__))
        targets = sorted(pin for pin, used in links.items() if not used)
    paths: dict[tuple[str, ...], None] = {}
    for path in _paths(tops, targets, links):
        paths[tuple(path)] = None
        if len(paths) > MOST_CHAINS:
            break
    chains = [view.steps(path) for path in sorted([*paths][:MOST_CHAINS])]
    return Why(tops, *view.part(links), False, targets, chains, len(paths) > MOST_CHAINS)


def info(session: Session, ref: str) -> Info:
    if session.options.locked:
        resolution_of(session)
    ref = meaning_of(session, ref)
    offered = offered_roots(session)
    resolution = resolve(session.request([ref, *offered]), session.source())
    node = resolution.nodes[pin := resolution.roots[ref]]
    entity, found, newest = node.entity, resolution.found, None
    pinned = pin in session.held.entries
    if node.origin == "registry" and not session.options.offline:
        with suppress(ScellisError):  # An outage never affects pinned work.
            if pinned or entity.record.name not in found.newest:
                found = session.source().closures({}, [pin, entity.record.name])
            newest = found.newest.get(entity.record.name)
    release = None
    if node.origin not in LOCAL:
        release = found.releases.get(pin) or resolution.found.releases[pin]
    return Info(
        *_facts(node),
        required=pin in session.required or entity.record.name in session.required,
        yanked=release.yanked if release else None,
        digest=entity.digest,
        summary=entity.record.summary,
        pinned=pinned,
        pack=node.pack,
        signer=release.signer if release else None,
        published=release.published if release else None,
        newest=newest,
        present_trust=release.tiers[-1] if release and release.tiers[-1] != node.trust else None,
        holds={
            each: check
            for each, check in sorted(held_back(found, Held()).items())
            if split_pin(each)[0] == entity.record.name
        },
        uses={written: use.pin for written, use in entity.uses.items()},
        backward=entity.backward,
        files=entity.files,
        record=entity.record,
        kernels=_kernels(session, resolution, offered, pin),
    )


def _kernels(session: Session, resolution: Resolution, offered: list[str], pin: str) -> list[Any]:
    if not isinstance(as_called(resolution.nodes[pin].entity.record), Op):
        return []
    from scellis.dependencies.ranking import ranking

    overrides = overrides_among(resolution, offered)
    return ranking(session, Closure(resolution.nodes, session.snapshot.read_blob, overrides), pin)


class _View:
    def __init__(self, session: Session, resolution: Resolution) -> None:
        self._session, self._resolution = session, resolution
        self._required = {resolution.roots[ref]: name for ref, name in session.required.items()}
        self.nodes = resolution.nodes
        self.uses = {pin: sorted(set(node.entity.needs)) for pin, node in self.nodes.items()}

    def matching(self, text: str) -> list[str]:
        """Without a version, every version that the closure holds."""
        name, version = parse_ref(text)
        pins = sorted((pin for pin in self.nodes if pin.startswith(f"{name}@")), key=split_pin)
        if chosen := [pin for pin in pins if version in (None, split_pin(pin)[1])]:
            return chosen
        hint = f"it has {', '.join(pins)}" if pins else "`scellis tree` shows what it uses"
        raise ScellisError.of("unresolved", f"this workspace doesn't use {text}", hint)

    def tops(self, links: Links) -> list[str]:
        """What `[requires]` names, and the workspace's own entities that nothing else leads to."""
        roots = set(self._resolution.roots.values())
        callers_first = [pin for pin in reversed(self.nodes) if pin in roots and pin in links]
        # An op and its backward block may lead to each other; the op is then the way in.
        callers_first.sort(key=lambda pin: not self.nodes[pin].entity.backward)
        return sorted({*_cover(callers_first, links), *(self._required.keys() & links.keys())})

    def part(self, pins: Iterable[str]) -> tuple[list[Vertex], list[Edge]]:
        links, yanked = _among(self.uses, sorted(pins)), yanked_pins(self._resolution)
        nodes = [Vertex(*_facts(self.nodes[k]), k in self._required, yanked.get(k)) for k in links]
        return nodes, [Edge(k, used, self._kind(k, used)) for k in links for used in links[k]]

    def steps(self, path: tuple[str, ...]) -> list[Step]:
        first, end = Step(path[0]), STEPS_AT_EACH_END
        if name := self._required.get(path[0]):
            place = self._session.snapshot.config_file.place(("requires", name))
            first = Step(path[0], "requires", place.file, place.line)
        skipped = max(0, len(path) - 2 * end)
        shown = [*range(1, min(end, len(path))), *range(end + skipped, len(path))]
        steps = (self._step(path[i - 1], path[i], skipped * (i == end + skipped)) for i in shown)
        return [first, *steps]

    def _step(self, user: str, used: str, skipped: int) -> Step:
        node, kind, place = self.nodes[user], self._kind(user, used), Place()
        if node.origin in LOCAL:
            draft, uses = self._session.snapshot.drafts[node.entity.record.name], node.entity.uses
            call = next((each for each in draft.calls if uses[each.ref].pin == used), None)
            place = draft.place_of(call) if call else draft.written.place(("gradients", "block"))
        return Step(used, kind, place.file, place.line, skipped)

    def _kind(self, user: str, used: str) -> Kind:
        entity = self.nodes[user].entity
        if isinstance(entity.record, Op):
            return "backward" if used == entity.backward else "kernel"
        return "implements" if isinstance(entity.record, Kernel) else "call"


def _facts(node: Node) -> tuple[str, str, Origin, Tier | None, Tier | None, tuple[Effect, ...]]:
    entity = node.entity
    return entity.pin, entity.record.taxonomy, node.origin, node.trust, node.min_trust, node.effects


def _inverse(links: Links) -> dict[str, list[str]]:
    users: dict[str, list[str]] = {pin: [] for pin in links}
    for user in sorted(links):
        for used in links[user]:
            users[used].append(user)
    return users


def _among(links: Links, pins: Collection[str]) -> dict[str, list[str]]:
    kept = set(pins)
    return {pin: [used for used in links[pin] if used in kept] for pin in pins}


def _cover(candidates: Iterable[str], links: Links) -> list[str]:
    """The candidates that nothing leads to, and then the first of each cycle that is left."""
    used = {pin for pins in links.values() for pin in pins}
    tops, seen = [], set[str]()
    for pin in sorted(candidates, key=used.__contains__):
        if pin not in seen:
            tops.append(pin)
            seen.update(reachable([pin], lambda at: [k for k in links[at] if k not in seen]))
    return sorted(tops)


def _paths(tops: list[str], targets: list[str], links: Links) -> Iterator[list[str]]:
    """A shortest path to each target, from each top, and through each direct user of a target."""
    users, ends = _inverse(links), set(targets)
    to_top = _trails(nearest_parents(tops, links.__getitem__))
    yield from (to_top(target)[::-1] for target in targets)
    yield from map(_trails(nearest_parents(targets, users.__getitem__)), tops)
    parents = nearest_parents(tops, lambda pin: () if pin in ends else links[pin])
    for target in targets:
        for user in users[target]:
            if user in parents:
                yield [*reversed(_trails(parents)(user)), target]


def _trails(parents: Mapping[str, str | None]) -> Callable[[str], list[str]]:
    return lambda pin: reachable([pin], lambda at: filter(None, [parents[at]]))
