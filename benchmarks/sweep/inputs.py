"""What the sweep works on. The seed picks the shape as well as the instance."""

import random
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import safetensors.numpy

from benchmarks.seeding import append_pack
from benchmarks.workload import Graph, Workload
from scellis.entities.digests import digest_of
from scellis.entities.entity import Entity, Use, decode_record, seal, source_name
from scellis.entities.schema.records import Op
from scellis.packs.builtins import core
from scellis.packs.keys import Key
from scellis.packs.meta import PackMeta
from scellis.packs.pack import Pack, build_pack
from scellis.registry.ledger.data import open_log
from scellis.registry.protocol.events import TierGranted
from scellis.resolver.closure import Closure, Node

BULK = "user/bulk/points"
ROWS_EACH = 1638  # of the large file for each entity of the graph: 32 KiB
_OP = {
    "taxonomy": "webir.op.elementwise",
    "tolerance": {"class": "standard"},
    "determinism": dict.fromkeys(("debug", "prod", "fast"), "deterministic"),
    "gradients": {"kind": "none", "reason": "Made up"},
}
_DATASET = {
    "name": BULK,
    "version": 1,
    "summary": "Many points",
    "taxonomy": "webir.data.dataset",
    "outputs": [
        {"name": "x", "dtype": ["f32"], "shape": ["...", 4]},
        {"name": "label", "dtype": ["i32"], "shape": ["..."]},
    ],
    "splits": {"train": "bulk.safetensors"},
}


def points(rows: int, seed: int) -> bytes:
    """Three classes that a linear model can tell apart, as a dataset's split."""
    chance = np.random.default_rng(seed)
    label = chance.integers(3, size=rows, dtype=np.int32)
    x = chance.random((rows, 4), np.float32) + 3 * np.eye(4, dtype=np.float32)[label]
    return safetensors.numpy.save({"x": x, "label": label})


def grown_graph(size: int, seed: int) -> Graph:
    """Callers come first. The fan-out has a heavy tail, and the last nodes are hubs."""
    chance = random.Random(seed)
    tail, hubs, leaves = chance.uniform(1, 2), chance.uniform(1, 4), chance.uniform(0.1, 0.4)
    names = [f"n{number:05d}" for number in range(size)]
    graph: Graph = {}
    for number, name in enumerate(names):
        later = size - 1 - number
        inner = later and (number == 0 or chance.random() > leaves)
        count = min(1 + int(chance.paretovariate(tail)), 64) if inner else 0
        graph[name] = sorted(
            {names[-1 - int(later * chance.random() ** hubs)] for _ in range(count)}
        )
    return graph


@dataclass(frozen=True)
class Mixed(Workload):
    """Function blocks, and some ops among the leaves."""

    ops: frozenset[str] = frozenset()

    def record(self, node: str) -> dict[str, Any]:
        record = super().record(node)
        if node in self.ops:
            del record["effects"]
            record |= _OP
        return record

    def body(self, node: str) -> bytes:
        if node in self.ops:
            return f"out = x + {self.added_by(node)}\n".encode()
        return super().body(node)

    def write_author(self, folder: Path, owner: str) -> None:
        super().write_author(folder, owner)
        for node in self.ops:
            (folder / "entities" / f"{node}.js").rename(folder / "entities" / f"{node}.ref")


def own(size: int, seed: int, owner: str, ops: int = 0) -> Mixed:
    graph = grown_graph(size, seed)
    leaves = [node for node in graph if not graph[node]]
    return Mixed(graph, lambda _: owner, frozenset(leaves[::-1][:ops]))


class Library:
    """Seals a workload's entities, callees first, and makes Packs of them."""

    def __init__(self, workload: Mixed) -> None:
        self.workload, self.key = workload, Key.generate()
        self.entities: dict[str, Entity] = {}  # by pin
        self.blobs: dict[str, bytes] = {}

    def add(self, node: str, version: int = 1) -> Entity:
        workload = self.workload
        used = {pin: self.entities[pin] for pin in map(workload.pin, workload.graph[node])}
        for name in () if node in workload.ops else workload.builtins:
            used[name] = core().releases[core().newest[name]].entity
        return self.seal(workload.record(node) | {"version": version}, workload.body(node), used)

    def seal(self, fields: dict[str, Any], file: bytes, used: dict[str, Entity]) -> Entity:
        record = decode_record(msgspec.json.encode(fields))
        self.blobs[digest := digest_of(file)] = file
        uses = {written: Use(each.pin, each.digest) for written, each in used.items()}
        entity = seal(record, {source_name(record) or fields["splits"]["train"]: digest}, uses)
        self.entities[entity.pin] = entity
        return entity

    def pack(self, name: str, entities: list[Entity]) -> Pack:
        closure = Closure({each.pin: Node(each) for each in entities}, self.blobs.__getitem__)
        meta = PackMeta(name=name, version=1, summary="Made up", license="MIT")
        return build_pack(meta, closure, closure.nodes, {}, [], self.key)


class Published(Library):
    """A graph over several owners, second versions of a tenth of its roots, and a large file."""

    def __init__(self, size: int, seed: int, data: Path) -> None:
        chance, graph = random.Random(seed), grown_graph(size, seed)
        count, share = chance.randint(5, 40), chance.uniform(0.2, 0.6)
        owners, ops, owner = {}, set(), "owner0"
        for node in graph:
            owners[node] = owner = (
                f"owner{chance.randrange(count)}" if chance.random() < 0.1 else owner
            )
            if not graph[node] and chance.random() < share:
                ops.add(node)
        super().__init__(Mixed(graph, owners.__getitem__, frozenset(ops)))
        self.renewed, self.bulk = self.workload.roots[::10], points(size * ROWS_EACH, seed)
        with closing(open_log(data)) as log:
            for pack in self._packs():
                append_pack(log, pack)
            # Else the server would prove them all, beside what is being timed.
            proven = {k: v.digest for k, v in self.entities.items() if isinstance(v.record, Op)}
            log.append(lambda _: [TierGranted(int(time.time()), "verified", proven, "made up")])
            self.events, self.registry = log.view().size, log.public_key

    def _packs(self) -> Iterator[Pack]:
        workload = self.workload
        for version, nodes in ((1, list(workload.graph)), (2, self.renewed)):
            for number, (owner, run) in enumerate(groupby(reversed(nodes), workload.owner_of)):
                entities = [self.add(node, version) for node in run]
                yield self.pack(f"{owner}/p{version}x{number}", entities)
        yield self.pack("bulk/data", [self.seal(_DATASET, self.bulk, {})])
