"""Filling a registry with signed Packs of a workload."""

import shutil
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import msgspec

from benchmarks.workload import Workload
from scellis.entities.digests import digest_of
from scellis.entities.entity import Entity, Use, seal
from scellis.entities.schema.records import FunctionBlock
from scellis.packs.builtins import core
from scellis.packs.keys import Key
from scellis.packs.meta import PackMeta
from scellis.packs.pack import Pack, build_pack
from scellis.registry.client.registries import Registries
from scellis.registry.ledger.data import open_log
from scellis.registry.ledger.log import Log
from scellis.registry.protocol.events import OwnerClaimed
from scellis.registry.protocol.routes import Route
from scellis.registry.server.admission import admit
from scellis.registry.server.publishing import publish_event
from scellis.resolver.closure import Closure, Node
from scellis.resolver.graph import dependencies_first

PACK_ENTITIES = 1_000


def seed(workload: Workload, url: str, home: Path) -> dict[str, str]:
    """Publish every node through the HTTP API, one to a Pack, and return each id's digest."""
    with closing(Registries({"default": Route(url)}, home)) as registries:
        return _pack_each(workload, registries.publish)


def _pack_each(workload: Workload, take: Callable[[Pack], object]) -> dict[str, str]:
    keys = {owner: Key.generate() for owner in set(map(workload.owner_of, workload.graph))}
    entities: dict[str, Entity] = {}
    for node in dependencies_first(workload.graph):
        body, owner = workload.body(node), workload.owner_of(node)
        entity = entities[node] = _seal(workload, node, digest_of(body), entities)
        closure = Closure({entity.pin: Node(entity)}, {digest_of(body): body}.__getitem__)
        meta = PackMeta(name=f"{owner}/{node}", version=1, summary="A block", license="MIT")
        take(build_pack(meta, closure, [entity.pin], {}, [], keys[owner]))
    return {workload.id(node): entity.digest for node, entity in entities.items()}


def seeded(workload: Workload, base: Path) -> tuple[Path, dict[str, str]]:
    """The folder of a registry with the same Packs, made now or earlier; and each id's digest.

    They go straight into its log, which skips the gates, and nothing that a client verifies.
    """
    builtins = [core().releases[core().newest[name]].entity.digest for name in workload.builtins]
    sample = workload.roots[0]
    content = [workload.graph, builtins, workload.record(sample), workload.body(sample)]
    folder = base / f"registry-{digest_of(msgspec.json.encode(content))[-12:]}"
    if not (finished := folder / "digests.json").exists():
        shutil.rmtree(folder, ignore_errors=True)
        packs: list[Pack] = []
        digests = _pack_each(workload, packs.append)
        with closing(open_log(folder / "data")) as log:
            _append_together(log, packs)
        finished.write_bytes(msgspec.json.encode(digests))
    return folder, msgspec.json.decode(finished.read_bytes(), type=dict[str, str])


def seed_log(workload: Workload, data: Path) -> dict[str, str]:
    """As `seeded`, for one owner's large workload, in large Packs."""
    key, order = Key.generate(), dependencies_first(workload.graph)
    entities: dict[str, Entity] = {}
    with closing(open_log(data)) as log:
        for start in range(0, len(order), PACK_ENTITIES):
            nodes, bodies = {}, {}
            for node in order[start : start + PACK_ENTITIES]:
                body = workload.body(node)
                bodies[digest := digest_of(body)] = body
                entity = entities[node] = _seal(workload, node, digest, entities)
                nodes[entity.pin] = Node(entity)
            name = f"{workload.owner_of(node)}/from{start}"
            meta = PackMeta(name=name, version=1, summary="Blocks", license="MIT")
            append_pack(
                log, build_pack(meta, Closure(nodes, bodies.__getitem__), nodes, {}, [], key)
            )
    return {workload.id(node): entity.digest for node, entity in entities.items()}


def append_pack(log: Log, pack: Pack) -> None:
    receipts = msgspec.json.encode(pack.receipts)
    event = publish_event(pack, digest_of(receipts), int(time.time()))
    blobs = [pack.document, receipts, *map(pack.read, pack.blobs)]
    log.append(lambda view: admit(pack, event, [], view), blobs)


def _append_together(log: Log, packs: list[Pack]) -> None:
    """The first Packs of new owners, without receipts, in one batch."""
    now, receipts = int(time.time()), b"[]"
    signers = {pack.manifest.owner: pack.signer for pack in packs}
    claims = [OwnerClaimed(now, owner, (key,)) for owner, key in signers.items()]
    events = [publish_event(pack, digest_of(receipts), now) for pack in packs]
    blobs = [blob for pack in packs for blob in (pack.document, *map(pack.read, pack.blobs))]
    log.append(lambda _: [*claims, *events], [receipts, *blobs])


def _seal(workload: Workload, node: str, body: str, sealed: dict[str, Entity]) -> Entity:
    used = {workload.pin(each): sealed[each] for each in workload.graph[node]}
    used |= {name: core().releases[core().newest[name]].entity for name in workload.builtins}
    uses = {written: Use(entity.pin, entity.digest) for written, entity in used.items()}
    return seal(msgspec.convert(workload.record(node), FunctionBlock), {f"{node}.js": body}, uses)
