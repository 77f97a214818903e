"""The lockfile gate: each entity is what `lock` would have sealed, and all that it needs is public.

A published block passed this gate itself, so its declared effects cover whatever lies behind it.
The walk stops there: the work grows with the Pack, and not with the registry.
"""

from collections.abc import Callable, Collection, Iterator, Mapping

from msgspec import structs

from scellis.entities import limits
from scellis.entities.blobs import open_blob
from scellis.entities.checks.authoring import check_sealed
from scellis.entities.draft import Draft
from scellis.entities.entity import Entity, ReadBlob, seal, source_name
from scellis.entities.errors import Place, Problem, ScellisError, collecting
from scellis.entities.schema.records import Block
from scellis.entities.text import refuse_past
from scellis.packs.pack import Pack, foreign_uses
from scellis.resolver.closure import Closure, Member, Node, add_up
from scellis.resolver.graph import CycleError, dependencies_first, reachable
from scellis.resolver.kernel_links import fit_problems
from scellis.resolver.links import link_problems
from scellis.resolver.source import Release

Find = Callable[[str], Release | None]

_REBUILD = "build the Pack with `scellis pack`"


def check_lockfile(pack: Pack, find: Find) -> tuple[list[Problem], Closure]:
    """The problems, and the closure of those entities whose own files and edges are sound."""
    members = _members(pack, find)
    faults = {pin: [*_edge_problems(each, pack, members)] for pin, each in pack.entities.items()}
    drafts: dict[str, Draft] = {}
    for pin, entity in pack.entities.items():
        with collecting(faults[pin]):
            drafts[pin] = _check_entity(entity, pack.read)
    problems = list(_pack_problems(pack))
    nodes: dict[str, Node] = {}
    with collecting(problems):  # Only a wrong digest can close a cycle, so none is left here.
        nodes = add_up(_without(members, [pin for pin, found in faults.items() if found]))
    for pin in drafts.keys() & nodes.keys():
        faults[pin] += link_problems(pack.entities[pin], nodes, drafts[pin])
        faults[pin] += fit_problems(pack.entities[pin], nodes, drafts)
    problems += [_about(pin, problem) for pin, found in faults.items() for problem in found]
    return problems, Closure(nodes, pack.read)


def seal_problems(pack: Pack) -> Iterator[Problem]:
    """The part of the gate that needs nothing outside the Pack."""
    for pin, entity in pack.entities.items():
        try:
            _check_entity(entity, pack.read)
        except ScellisError as error:
            yield from (_about(pin, problem) for problem in error.problems)


def _members(pack: Pack, find: Find) -> dict[str, Member]:
    members = {pin: Member(entity) for pin, entity in pack.entities.items()}

    def needs(pin: str) -> list[str]:
        if pin not in members:
            release = find(pin)
            if release is None or release.origin not in ("core", "registry"):
                return []
            entity = release.entity
            leaf = structs.replace(entity, uses={}) if isinstance(entity.record, Block) else entity
            members[pin] = structs.replace(Member.of(release), entity=leaf)
        return members[pin].entity.needs

    reachable(pack.entities, needs)
    return members


def _without(members: Mapping[str, Member], faulty: Collection[str]) -> dict[str, Member]:
    """The members that don't lead to a faulty one."""
    users: dict[str, list[str]] = {}
    for pin, member in members.items():
        for needed in member.entity.needs:
            users.setdefault(needed, []).append(pin)
    lost = set(reachable(faulty, lambda pin: users.get(pin, ())))
    return {pin: member for pin, member in members.items() if pin not in lost}


def _check_entity(entity: Entity, read: ReadBlob) -> Draft:
    if (source := source_name(entity.record) or "") in entity.files:  # before it is read whole
        refuse_past(open_blob(read, entity.files[source]).size, limits.SOURCE_BYTES, source)
    draft = check_sealed(entity, read)
    if _sealed_again(entity) != entity.document:
        raise ScellisError.of("record", "its document is not in canonical form", _REBUILD)
    return draft


def _sealed_again(entity: Entity) -> bytes | None:
    try:
        return seal(entity.record, entity.files, entity.uses).document
    except ValueError:  # It has an integer that no double holds, and so no canonical form.
        return None


def _edge_problems(entity: Entity, pack: Pack, members: Mapping[str, Member]) -> Iterator[Problem]:
    for pin, digest in entity.uses.values():
        if pin not in members:
            message = f"it uses {pin}, which is not in this Pack, in core or in the registry"
            hint = "publish that first; a Pack file or a local path can't stand in for it"
            yield Problem("unresolved", message, hint=hint)
        elif (found := members[pin].entity.digest) != digest:
            where = "this Pack" if pin in pack.entities else "the published one"
            message = f"it uses {pin} as {digest}, but {where} has {found}"
            yield Problem("conflict", message, hint="run `scellis lock` against this registry")
    if entity.backward and entity.backward not in pack.entities:
        message = f"its backward block {entity.backward} is not in this Pack"
        yield Problem("unresolved", message, hint="an op and its backward block ship together")


def _pack_problems(pack: Pack) -> Iterator[Problem]:
    if pack.manifest.needs != foreign_uses(pack.entities):
        message = "the manifest's `needs` differs from what the entities use"
        yield Problem("record", message, hint=_REBUILD)
    edges = {
        pin: [use.pin for use in entity.uses.values() if use.pin in pack.entities]
        for pin, entity in pack.entities.items()
    }
    try:
        dependencies_first(edges)
    except CycleError as cycle:
        yield Problem("cycle", f"these entities form a cycle: {cycle}")


def _about(pin: str, problem: Problem) -> Problem:
    """Put the entity and the place into the message: a file's name means little in a Pack."""
    place = str(Place(problem.file, problem.line, problem.column))
    subject = f"{pin} ({place})" if problem.file else pin
    return Problem(problem.code, f"{subject}: {problem.message}", hint=problem.hint)
