"""Edges to pins to digests. There are no version ranges, so there is no solver: one pass."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from itertools import count, pairwise

from msgspec import Struct, structs

from scellis.entities.draft import Draft
from scellis.entities.entity import Use, seal
from scellis.entities.errors import Code, Place, Problem, ScellisError, refuse_if_any
from scellis.entities.names import CORE, Ref, owner_of, split_pin, stem_of
from scellis.entities.schema.fields import few_hints
from scellis.entities.schema.records import Op
from scellis.resolver.closure import Member, Node, add_up
from scellis.resolver.graph import CycleError, dependencies_first, reachable
from scellis.resolver.kernel_links import kernel_problems
from scellis.resolver.links import link_problems
from scellis.resolver.lockfile import Lock, entry_of
from scellis.resolver.pins import Held, Meanings
from scellis.resolver.published import check_against_lock, find_published, members_of
from scellis.resolver.source import Found, Source

_MOST_SEARCHES = 16  # for a misspelt name; each goes through every entity


class Request(Struct, frozen=True):
    drafts: Mapping[str, Draft]  # the workspace's own entities, by id
    requires: Mapping[str, int]
    held: Held
    roots: Collection[str]  # the references to resolve
    place_of: Callable[[str], Place] = lambda _: Place()  # where a root was written
    unpinned: Code | None = None  # refuse with this code, rather than take a registry's new pin
    builtins: Collection[str] = ()  # core's ids, to suggest in place of a misspelt one
    borrowed: Mapping[str, str] = {}  # the Pack of each draft from a path


class Resolution(Struct, frozen=True, dict=True):
    nodes: dict[str, Node]
    roots: dict[str, str]  # the pin of each root
    found: Found

    @cached_property
    def lock(self) -> Lock:
        return {pin: entry_of(node) for pin, node in self.nodes.items()}


@few_hints()
def resolve(request: Request, source: Source) -> Resolution:
    return _Resolver(request).resolve(source)


def seal_drafts(request: Request, source: Source) -> dict[str, Member]:
    """The closure before anything is checked along its edges, where conflicts may still be."""
    return _Resolver(request).members(source)[0]


class _Resolver:
    def __init__(self, request: Request) -> None:
        self._request = request
        self._drafts = request.drafts
        self._meanings = Meanings(request.drafts, request.requires, request.held)
        self._callees: dict[str, list[str]] = {}  # the own ones of each own entity that is needed
        self._foreign: dict[str, None] = {}  # references as written
        self._searches = count()
        self._own = reachable(self._own_among(request.roots), self._own_needs)

    def resolve(self, source: Source) -> Resolution:
        members, roots, found = self.members(source)
        nodes = add_up(members)
        resolution = Resolution(nodes, roots, found)
        check_against_lock(resolution.lock, self._request.held)
        refuse_if_any(self._link_problems(nodes))
        return resolution

    def members(self, source: Source) -> tuple[dict[str, Member], dict[str, str], Found]:
        """The members by pin, the pin of each root, and what the source said."""
        order, request, own = self._sealing_order(), self._request, self._meanings.own
        meant = {text: self._meanings.of(text) for text in self._foreign}
        asked = {ref for ref in meant.values() if self._may_ask(ref)}
        found = find_published(source, asked, request.held)
        pins = {text: found.newest.get(str(ref), str(ref)) for text, ref in meant.items()}
        missing = {
            k for k, ref in meant.items() if ref not in asked or pins[k] not in found.releases
        }
        refuse_if_any(self._unresolved(missing, source) if missing else ())
        own_pins = {self._drafts[name].record.pin for name in self._own} if pins else ()
        members = members_of(found, pins.values(), request.held, own_pins)
        uses = {text: Use(pin, members[pin].entity.digest) for text, pin in pins.items()}
        for name in order:
            draft = self._drafts[name]
            used = {call.ref: uses[own(call.ref) or call.ref] for call in draft.calls}
            member = self._seal(draft, used)
            entity = member.entity
            members[entity.pin], uses[name] = member, Use(entity.pin, entity.digest)
        return members, {root: uses[own(root) or root].pin for root in request.roots}, found

    def _own_among(self, references: Iterable[str]) -> list[str]:
        """The ids of those that are at hand. The others are noted, to be looked for."""
        own = []
        for written in references:
            if name := self._meanings.own(written):
                own.append(name)
            else:
                self._foreign[written] = None
        return own

    def _own_needs(self, name: str) -> list[str]:
        draft = self._drafts[name]
        callees = self._callees[name] = self._own_among([call.ref for call in draft.calls])
        return [*callees, backward.id] if (backward := self._backward(draft)) else callees

    def _backward(self, draft: Draft) -> Ref | None:
        if not isinstance(op := draft.record, Op) or not op.gradients.block:
            return None
        if not (name := self._meanings.own(op.gradients.block)):
            message = f"the backward block {op.gradients.block} is not in this workspace"
            hint = "it ships in the same Pack as its op: write it here"
            place = draft.written.place(("gradients", "block"))
            raise ScellisError.of("unresolved", message, hint, place)
        return Ref(name, self._drafts[name].record.version)

    def _sealing_order(self) -> list[str]:
        try:
            return dependencies_first(self._callees)
        except CycleError as cycle:
            raise self._cycle_refusal(cycle.path) from None

    def _cycle_refusal(self, path: list[str]) -> ScellisError:
        places, steps = [], []
        for caller, callee in pairwise(path):
            draft = self._drafts[caller]
            call = next(each for each in draft.calls if self._meanings.own(each.ref) == callee)
            places.append(draft.place_of(call))
            steps.append(f"\n  {places[-1]}: {caller} calls {callee}")
        message = f"these calls form a cycle: {' -> '.join(path)}{''.join(steps)}"
        hint = "remove one of them; to repeat work, loop inside one body"
        return ScellisError.of("cycle", message, hint, places[0])

    def _may_ask(self, ref: Ref) -> bool:
        request = self._request
        return not request.unpinned or owner_of(ref.id) == CORE or str(ref) in request.held.entries

    def _unresolved(self, missing: set[str], source: Source) -> Iterator[Problem]:
        for written in self._request.roots:
            if written in missing:
                yield self._missing(written, self._request.place_of(written), source)
        for draft in map(self._drafts.__getitem__, self._own):
            for call in draft.calls:
                if call.ref in missing:
                    yield self._missing(call.ref, draft.place_of(call), source)

    def _missing(self, written: str, place: Place, source: Source) -> Problem:
        ref = self._meanings.of(written)
        if owner_of(ref.id) == CORE:
            hint = self._similar(ref) or "check the name; if it is right, it needs a newer Scellis"
            return place.problem("unresolved", f"{ref} is not in the core of this Scellis", hint)
        if str(ref) in self._request.held.entries:
            return self._withheld(ref, place, source)
        code: Code = "unresolved"
        where, hint = (
            "its registry",
            "check the name and [registries]; its versions may all be yanked",
        )
        if self._request.unpinned and not self._may_ask(ref):
            code, where = self._request.unpinned, "the lock"
            hint = "run `scellis lock`" if place.file else "add it to [requires], and lock"
            if ref.version is None and ref.id in self._held_ids:
                message = f"{ref} is in the lock, but no version is pinned for this reference yet"
                return place.problem(code, message, hint)
        if own := self._drafts.get(ref.id):
            hint = f"the workspace has version {own.record.version}; leave the version out for that"
        newest = None if own or self._request.unpinned else self._newest(ref, source)
        message = f"{ref} is neither in this workspace nor in {where}"
        if newest:
            return place.problem(code, message, f"its newest version is {newest}")
        return place.problem(code, message, self._similar(ref) or hint)

    def _withheld(self, ref: Ref, place: Place, source: Source) -> Problem:
        """It existed when it was pinned, so neither its name nor a yank is the cause."""
        message = f"{ref} is in the lock, but its registry has lost it or withholds it"
        hint = "check [registries], or tell its operator"
        if newest := self._newest(ref, source):
            hint += f"; `scellis upgrade {ref.id}@{newest} --rewrite` leaves it"
        return place.problem("unresolved", message, hint)

    @cached_property
    def _held_ids(self) -> dict[str, None]:
        return dict.fromkeys(entry.id for entry in self._request.held.entries.values())

    def _newest(self, ref: Ref, source: Source) -> int | None:
        """For a hint: the version to offer in place of one that doesn't exist."""
        if ref.version is None or next(self._searches) >= _MOST_SEARCHES:
            return None
        with suppress(ScellisError):
            if pin := source.closures({}, [ref.id]).newest.get(ref.id):
                return split_pin(pin)[1]
        return None

    def _similar(self, ref: Ref) -> str | None:
        """A hint that names an entity at hand whose last name is nearly the same."""
        from difflib import get_close_matches

        if next(self._searches) >= _MOST_SEARCHES:
            return None
        known = [*self._request.builtins, *self._held_ids, *self._drafts]
        by_stem = {stem_of(name): name for name in known}
        close = get_close_matches(stem_of(ref.id), by_stem, n=1, cutoff=0.8)
        return f"did you mean {by_stem[close[0]]}?" if close and ref.id not in known else None

    def _seal(self, draft: Draft, uses: Mapping[str, Use]) -> Member:
        record = draft.record
        if isinstance(record, Op) and (backward := self._backward(draft)):
            gradients = structs.replace(record.gradients, block=str(backward))
            record = structs.replace(record, gradients=gradients)
        entity = seal(record, draft.files, uses)
        pack = self._request.borrowed.get(record.name)
        return Member(entity, "path", pack, "unverified") if pack else Member(entity)

    def _link_problems(self, nodes: Mapping[str, Node]) -> Iterator[Problem]:
        drafts = [self._drafts[name] for name in self._own]
        for draft in drafts:
            yield from link_problems(nodes[draft.record.pin].entity, nodes, draft)
        yield from kernel_problems(drafts, nodes)
