"""Filling a registry through its HTTP API, with one signed Pack for each entity."""

from contextlib import closing
from pathlib import Path

import msgspec

from benchmarks.workload import Workload
from scellis.entities.digests import digest_of
from scellis.entities.entity import Entity, Use, seal
from scellis.entities.records import FunctionBlock
from scellis.packs.builtins import core
from scellis.packs.keys import Key
from scellis.packs.meta import PackMeta
from scellis.packs.pack import build_pack
from scellis.registry.client import Registries
from scellis.registry.routes import Route
from scellis.resolver.closure import Closure, Node
from scellis.resolver.graph import dependencies_first


def seed(workload: Workload, url: str, home: Path) -> dict[str, str]:
    """Publish every node, and return each id's digest."""
    keys = {owner: Key.generate() for owner in set(map(workload.owner_of, workload.graph))}
    entities: dict[str, Entity] = {}
    with closing(Registries({"default": Route(url)}, home)) as registries:
        for node in dependencies_first(workload.graph):
            body, owner = workload.body(node), workload.owner_of(node)
            entity = entities[node] = _seal(workload, node, digest_of(body), entities)
            closure = Closure({entity.pin: Node(entity)}, {digest_of(body): body}.__getitem__)
            meta = PackMeta(name=f"{owner}/{node}", version=1, summary="A block", license="MIT")
            registries.publish(build_pack(meta, closure, [entity.pin], {}, [], keys[owner]))
    return {workload.id(node): entity.digest for node, entity in entities.items()}


def _seal(workload: Workload, node: str, body: str, sealed: dict[str, Entity]) -> Entity:
    used = {workload.pin(each): sealed[each] for each in workload.graph[node]}
    used["core/add"] = core().releases[core().newest["core/add"]].entity
    uses = {written: Use(entity.pin, entity.digest) for written, entity in used.items()}
    return seal(msgspec.convert(workload.record(node), FunctionBlock), {f"{node}.js": body}, uses)
