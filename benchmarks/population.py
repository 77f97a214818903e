"""A registry's worth of made-up entities: many owners, skewed words, and deep dependencies."""

import random
import time
from collections.abc import Iterator
from contextlib import closing
from itertools import accumulate, islice
from pathlib import Path
from typing import Any

import msgspec

from scellis.entities.digests import digest_of
from scellis.entities.entity import Entity, Use, decode_record, seal, source_name
from scellis.entities.schema.records import Op
from scellis.packs.builtins import core
from scellis.packs.keys import Key
from scellis.packs.meta import PackMeta
from scellis.packs.pack import Pack, build_pack
from scellis.registry.ledger.data import open_log
from scellis.registry.ledger.log import Log
from scellis.registry.protocol.events import Event, OwnerClaimed, TierGranted
from scellis.registry.server.publishing import publish_event
from scellis.resolver.closure import Closure, Node

PACK_ENTITIES, OWNER_PACKS, BATCH_PACKS = 20, 10, 50
COMMON = "tensor"  # in every summary
WORDS = [
    a + b + c + d + "x" for a in "bdgklmnprt" for b in "aeiou" for c in "bdgklmnprt" for d in "aiou"
]
LICENCES = {"MIT": 60, "Apache-2.0": 30, "MIT OR Apache-2.0": 9, "MPL-2.0": 1}

_FREQUENCIES = list(accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))  # Zipf's law
_RECEIPTS = b"[]"


class Population:
    """Each Pack has 4 ops and 16 function blocks. Every tenth renews the one before."""

    def __init__(self) -> None:
        self._chance = random.Random(0)
        self._blobs: dict[str, bytes] = {}
        self._callable = [Use(*_builtin("core/softmax")), Use(*_builtin("core/relu"))]
        self._names: list[str] = []

    def pack(self, number: int, key: Key) -> Pack:
        owner, again = f"owner{number // OWNER_PACKS}", number % OWNER_PACKS == OWNER_PACKS - 1
        if not again:
            stems = (f"{self._words(1)}_{number}x{each}" for each in range(PACK_ENTITIES))
            self._names = [f"user/{owner}/{stem}" for stem in stems]
        self._blobs = {}
        entities = [
            (self._block if place % 5 else self._op)(name, 1 + again)
            for place, name in enumerate(self._names)
        ]
        [licence] = self._chance.choices(list(LICENCES), list(LICENCES.values()))
        meta = PackMeta(name=f"{owner}/p{number}", version=1, summary="Made up", license=licence)
        closure = Closure({each.pin: Node(each) for each in entities}, self._blobs.__getitem__)
        return build_pack(meta, closure, closure.nodes, {}, [], key)

    def _op(self, name: str, version: int) -> Entity:
        fields = {
            "taxonomy": "webir.op.elementwise",
            "tolerance": {"class": "tight"},
            "determinism": {"prod": "deterministic"},
            "gradients": {"kind": "none", "reason": "Made up"},
        }
        return self._seal(name, version, "out = 2 * x\n", [], fields)

    def _block(self, name: str, version: int) -> Entity:
        """It calls a recent entity, an early and so popular one, and any one."""
        known, chance = self._callable, self._chance
        early = known[int(len(known) * chance.random() ** 4)]
        callees = [chance.choice(known[-50:]), early, chance.choice(known)]
        body = "".join(f'x = ctx.call("{each.pin}", x);\n' for each in callees) + "return x;\n"
        effects = ["net"] if chance.random() < 0.02 else []
        fields = {"taxonomy": "webir.block.function", "effects": effects}
        return self._seal(name, version, body, callees, fields)

    def _seal(
        self, name: str, version: int, source: str, callees: list[Use], fields: dict[str, Any]
    ) -> Entity:
        tensor = {"dtype": ["f32", "f16"][: 1 + (self._chance.random() < 0.2)], "shape": ["..."]}
        fields |= {"inputs": [{"name": "x", **tensor}], "outputs": [{"name": "out", **tensor}]}
        fields |= {"summary": f"A {COMMON} {self._words(6)}", "description": self._words(25)}
        record = decode_record(msgspec.json.encode({"name": name, "version": version, **fields}))
        self._blobs[digest := digest_of(source.encode())] = source.encode()
        entity = seal(
            record, {source_name(record) or "": digest}, {use.pin: use for use in callees}
        )
        if not entity.effects:
            self._callable.append(Use(entity.pin, entity.digest))
        return entity

    def _words(self, count: int) -> str:
        return " ".join(self._chance.choices(WORDS, cum_weights=_FREQUENCIES, k=count))


def populate(data: Path, entities: int) -> list[str]:
    """Write signed Packs straight into a log, past the gates and proofs, and return their pins."""
    population, key, pins = Population(), Key.generate(), list[str]()
    packs = (population.pack(number, key) for number in range(entities // PACK_ENTITIES))
    with closing(open_log(data)) as log:
        while batch := list(islice(packs, BATCH_PACKS)):
            _append(log, batch)
            pins += [pin for pack in batch for pin in pack.entities]
    return pins


def _append(log: Log, packs: list[Pack]) -> None:
    """A batch holds whole owners."""
    now, signers = int(time.time()), {pack.manifest.owner: pack.signer for pack in packs}
    events: list[Event] = [OwnerClaimed(now, owner, (key,)) for owner, key in signers.items()]
    for pack in packs:
        ops = {pin: e.digest for pin, e in pack.entities.items() if isinstance(e.record, Op)}
        events.append(publish_event(pack, digest_of(_RECEIPTS), now))
        events.append(TierGranted(now, "verified", ops, "made up"))
    log.append(lambda _: events, _blobs(packs))


def _blobs(packs: list[Pack]) -> Iterator[bytes]:
    yield _RECEIPTS
    for pack in packs:
        yield from (pack.document, *map(pack.read, pack.blobs))


def _builtin(name: str) -> tuple[str, str]:
    entity = core().releases[core().newest[name]].entity
    return entity.pin, entity.digest
