"""Packs of entities that are sealed directly, so that a test can make one that `lock` would not."""

import msgspec

from scellis.entities.digests import digest_of
from scellis.entities.entity import Use, decode_record, seal, source_name
from scellis.packs.keys import Key
from scellis.packs.meta import PackMeta
from scellis.packs.pack import build_pack
from scellis.registry.server.admission import admit
from scellis.registry.server.publishing import publish_event
from scellis.resolver.closure import Closure, Node

KEY = Key(bytes(32))
META = {"name": "ada/tools", "version": 1, "summary": "Tools", "license": "MIT"}
TENSOR = {"dtype": ["f32"], "shape": ["..."]}
SIGNATURE = {"inputs": [{"name": "x", **TENSOR}], "outputs": [{"name": "out", **TENSOR}]}


class Workshop:
    def __init__(self):
        self.blobs = {}

    def entity(self, name, source, uses, more_files=None, **fields):
        """`uses` maps each reference as written to an entity."""
        more_files = more_files or {}
        name = name if "/" in name else f"user/ada/{name}"
        fields = {"name": name, "version": 1, "summary": "A test", "files": [*more_files], **fields}
        record = decode_record(msgspec.json.encode(fields))
        files = {source_name(record): source.encode()} if source else {}
        files |= more_files
        self.blobs |= {digest_of(data): data for data in files.values()}
        return seal(
            record,
            {file: digest_of(data) for file, data in files.items()},
            {written: Use(used.pin, used.digest) for written, used in uses.items()},
        )

    def block(self, name, *callees, body=None, **fields):
        calls = "".join(f'x = ctx.call("{callee.pin}", x);\n' for callee in callees)
        uses = {callee.pin: callee for callee in callees}
        fields = {"taxonomy": "webir.block.function", "effects": [], **SIGNATURE, **fields}
        return self.entity(name, body or f"{calls}return x;\n", uses, **fields)

    def op(self, name, uses=None, reference="out = 2 * x\n", **fields):
        defaults = {
            "taxonomy": "webir.op.elementwise",
            "tolerance": {"class": "tight"},
            "determinism": {"prod": "deterministic"},
            "gradients": {"kind": "none", "reason": "A test"},
        }
        return self.entity(name, reference, uses or {}, **(defaults | SIGNATURE | fields))

    def pack(self, *entities, extras=None, receipts=(), key=KEY, **meta):
        closure = Closure({each.pin: Node(each) for each in entities}, self.blobs.__getitem__)
        meta = PackMeta(**(META | meta))
        return build_pack(meta, closure, closure.nodes, extras or {}, receipts, key)


def enter(log, pack):
    """Put a Pack into a log, past the gates."""
    event = publish_event(pack, digest_of(b"[]"), 0)
    blobs = [pack.document, b"[]", *map(pack.read, pack.blobs)]
    log.append(lambda view: admit(pack, event, [], view), blobs)
