"""Every operation of the Studio and of `scellis mcp`: JSON in, JSON out, by name.

A function's docstring and the type of its argument are what an assistant is told of it. None of
them takes or gives consent, reads an owner's key, or edits more of scellis.toml than `[pack]`.
"""

import threading
from collections.abc import Callable
from contextlib import closing, nullcontext
from typing import Annotated, Any, NamedTuple, TypeVar, get_type_hints

import msgspec
from msgspec import Meta, Struct
from msgspec.structs import asdict

from scellis.engine.results import to_document
from scellis.entities.digests import digest_of
from scellis.entities.errors import Place, Problem, ScellisError, collecting
from scellis.entities.json_schema import json_schema
from scellis.entities.names import CORE, pack_name_fault
from scellis.entities.roles.table import TAXONOMIES
from scellis.packs.meta import PackMeta
from scellis.project.config import CONFIG_FILE
from scellis.project.config_edits import configured
from scellis.registry.protocol.routes import Router
from scellis.registry.protocol.run_messages import values_in
from scellis.studio import drafts, picking, releasing
from scellis.studio.records import Records
from scellis.workspace import Workspace

F = TypeVar("F", bound=Callable[[Workspace, Any], object])
_Text = Annotated[str, Meta(max_length=200)]
_SHOWN_VALUES = 1 << 20


class Operation(NamedTuple):
    function: Callable[[Workspace, Any], object]
    arguments: type
    writes: bool  # to the workspace
    for_assistants: bool


OPERATIONS: dict[str, Operation] = {}
_writing = threading.Lock()  # so that nothing of ours comes between a revision's check and a write


def call(workspace: Workspace, operation: Operation, body: bytes) -> bytes:
    try:
        arguments: Any = msgspec.json.decode(body, type=operation.arguments)
    except (ValueError, RecursionError) as error:
        raise ScellisError.of("input", f"the arguments are wrong: {error!s:.300}") from None
    try:
        with _writing if operation.writes else nullcontext():
            return msgspec.json.encode(operation.function(workspace, arguments))
    except RecursionError:
        raise ScellisError.of("limit", "the arguments are nested too deeply") from None
    except OSError as error:
        raise ScellisError.of_system(error) from None


def _operation(*, writes: bool = False, for_assistants: bool = True) -> Callable[[F], F]:
    def add(function: F) -> F:
        _, arguments, _ = get_type_hints(function).values()
        OPERATIONS[function.__name__] = Operation(function, arguments, writes, for_assistants)
        return function

    return add


class _Arguments(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class _Kind(_Arguments, frozen=True):
    taxonomy: Annotated[str, Meta(description="In full, or its last part, like elementwise.")]


class _New(_Kind, frozen=True):
    name: Annotated[str, Meta(description="user/OWNER/NAME, or NAME under the owner of [pack].")]


class _Fork(_Arguments, frozen=True):
    ref: str
    name: str | None = None


class _Id(_Arguments, frozen=True):
    id: str


class _Search(_Arguments, frozen=True):
    q: _Text = ""
    taxonomy: Annotated[_Text, Meta(description="Or its first parts, like webir.train.")] = ""


class _Proof(_Arguments, frozen=True):
    ref: Annotated[str | None, Meta(description="By default, the whole workspace.")] = None


class _Run(_Arguments, frozen=True):
    ref: str
    inputs: Annotated[dict[str, Any], Meta(description="A tensor is nested lists.")] = {}
    attrs: dict[str, Any] = {}


class _PackEdit(PackMeta, frozen=True, kw_only=True):
    revision: str


class _Signer(_Arguments, frozen=True):
    key: releasing.PublicKey


@_operation()
def workspace(place: Workspace, _: _Arguments) -> object:
    """The workspace's Pack, its entities and their problems, and the taxonomies."""
    meta, registry, problems = PackMeta(), None, list[Problem]()
    with place.session() as session:
        snapshot, entities = session.snapshot, Records(session.snapshot).listed()
        revision = digest_of(snapshot.raw(CONFIG_FILE))
        with collecting(problems):
            meta = snapshot.config.pack
            registry = Router(snapshot.config.routes()).route(meta.owner or CORE).url
            snapshot.check()
    return {
        "root": str(place.root),
        "pack": asdict(meta),
        "pack_revision": revision,
        "owner": None if pack_name_fault(meta.name) else meta.name.partition("/")[0],
        "registry": registry,
        "taxonomies": TAXONOMIES,
        "entities": entities,
        "problems": problems,
    }


@_operation()
def schema(_: Workspace, given: _Kind) -> object:
    """The JSON Schema of a taxonomy's records."""
    return json_schema(given.taxonomy)


@_operation()
def search(place: Workspace, given: _Search) -> object:
    """Find entities in the workspace, in core and in the registry."""
    with place.session() as session:
        return picking.search(session, given.q, given.taxonomy)


@_operation()
def read(place: Workspace, given: _Id) -> object:
    """The record and code of one of the workspace's entities, with the revision for `write`."""
    with place.session() as session:
        return drafts.read(session, given.id)


@_operation()
def skeleton(place: Workspace, given: _New) -> object:
    """A working record and code to start from. It writes nothing."""
    with place.session() as session:
        return drafts.skeleton(session, given.taxonomy, given.name)


@_operation(writes=True)
def new(place: Workspace, given: _New) -> object:
    """Write a skeleton, with the further records and data that it needs."""
    return place.new(given.taxonomy, given.name)


@_operation(writes=True)
def fork(place: Workspace, given: _Fork) -> object:
    """Copy any entity into the workspace, with its origin recorded."""
    return place.fork(given.ref, given.name)


@_operation()
def check(place: Workspace, given: drafts.Draft) -> object:
    """Every problem of an unsaved draft, each with its field, or its file and line."""
    with place.session() as session:
        return drafts.check(session, given)


@_operation(writes=True)
def write(place: Workspace, given: drafts.Draft) -> object:
    """Save a draft, and list its problems. Comments stay; an edit by another is never lost."""
    with place.session() as session:
        return drafts.write(session, given)


@_operation(writes=True)
def lock(place: Workspace, _: _Arguments) -> object:
    """Pin all that the workspace uses, in scellis.lock."""
    report = place.lock()
    return asdict(report) | {"entities": [*report.entities.values()]}


@_operation()
def prove(place: Workspace, given: _Proof) -> object:
    """Prove saved kernels and gradients against their references, on this machine's device."""
    with closing(place.suite(given.ref)) as suite:
        problems = suite.problems(report := suite.prove())
    return {"passed": not problems, "problems": problems, **asdict(report)}


@_operation()
def run(place: Workspace, given: _Run) -> object:
    """Run a saved entity, or any that is pinned. One with effects is refused."""
    entity = place.load(given.ref)
    if entity.has_effects:  # Standing consent too was given to the user's own runs, not to these.
        message = f"{entity.pin} has effects, and no consent can be given here"
        raise ScellisError.of("consent", message, "run it with `scellis run --allow`")
    result = entity.execute(given.inputs, given.attrs)
    if values_in(result.outputs.values()) > _SHOWN_VALUES:
        message = f"a result has at most {_SHOWN_VALUES:,} values here"
        raise ScellisError.of("limit", message, "write it to a file with `scellis run -o`")
    return to_document(result)


@_operation()
def gates(place: Workspace, _: _Arguments) -> object:
    """What each of the four gates would say of the workspace's Pack. It sends nothing."""
    with place.session() as session:
        return releasing.gates(session)


@_operation(writes=True, for_assistants=False)
def edit_pack(place: Workspace, given: _PackEdit) -> object:
    with place.session() as session:
        if digest_of(session.snapshot.raw(CONFIG_FILE)) != given.revision:
            message = "it has changed on disk since it was read"
            raise ScellisError.of("conflict", message, "read it again", Place(CONFIG_FILE))
        before = asdict(session.snapshot.config.pack).items()
        edits = {("pack", k): value for k, old in before if (value := getattr(given, k)) != old}
        configured(session, edits).snapshot.write()
    return workspace(place, _Arguments())


@_operation(writes=True, for_assistants=False)
def bump(place: Workspace, _: _Arguments) -> object:
    return place.bump()


@_operation(for_assistants=False)
def wrapping(place: Workspace, _: _Arguments) -> object:
    with place.session() as session:
        return releasing.wrapping(session)


@_operation(for_assistants=False)
def prepare(place: Workspace, given: _Signer) -> object:
    with place.session() as session:
        return releasing.prepare(session, given.key)


@_operation(for_assistants=False)
def publish(place: Workspace, given: releasing.Signatures) -> object:
    with place.session() as session:
        return releasing.publish(session, given)
