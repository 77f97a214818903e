"""A registry that signs whatever a test puts into its log, and so can lie in every way."""

import time
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler

import msgspec

from scellis.entities.digests import digest_of
from scellis.entities.names import split_pin
from scellis.packs.keys import Key
from scellis.registry.protocol.checkpoints import Checkpoint, sign_checkpoint
from scellis.registry.protocol.events import (
    OwnerClaimed,
    PackPublished,
    TierGranted,
    YankChanged,
    encode_event,
)
from scellis.registry.protocol.merkle import Tree, leaf_hash, prove_consistency, prove_inclusion
from scellis.registry.protocol.signing import sign_request
from scellis.registry.protocol.wire import (
    LOG_PATH,
    Answer,
    Evidence,
    LogQuery,
    Query,
    files_to_send,
    part,
)
from scellis.registry.protocol.yanks import Yank
from scellis.registry.server.publishing import publish_event
from scellis.resolver.graph import reachable

from support.loopback import serving


class Simulator:
    """It answers with every event, and with the closures that were asked for."""

    def __init__(self):
        self.key = Key.generate()
        self.events, self.manifests, self.entities, self.blobs = [], [], [], {}
        self.age = 0
        self.shown = None  # how many events an ordinary answer shows
        self.queries = []
        self.unasked = []  # entities that every answer holds
        self.copies = []  # an upstream's evidence
        self.headers = b""
        self.edit_evidence = lambda evidence: None
        self.send = lambda body: [body]

    def claim(self, owner, key):
        self.events.append(OwnerClaimed(1, owner, (key.public,)))

    def publish(self, signed, /, **lies):
        event = publish_event(signed, digest_of(b"[]"), 2)
        self.events.append(msgspec.structs.replace(event, **lies))
        self.manifests.append(signed.document)
        self.blobs |= {signed.digest: signed.document, event.receipts: b"[]"}
        self.entities += signed.entities.values()
        self.blobs |= {digest: signed.read(digest) for digest in signed.blobs}

    def grant(self, entity, tier):
        self.events.append(TierGranted(3, tier, {entity.pin: entity.digest}, "a test"))

    def answer(self, query):
        self.queries.append(query)
        leaves = [encode_event(event) for event in self.events]
        tree, size = Tree(map(leaf_hash, leaves)), len(leaves)
        checkpoint = Checkpoint(size, tree.root(size), int(time.time()) - self.age)
        note, positions = sign_checkpoint(checkpoint, self.key), list(range(size))[: self.shown]
        inclusion = prove_inclusion(tree, positions, size)
        evidence = Evidence(
            1, self.key.public, note, positions, leaves[: self.shown], inclusion, self.manifests
        )
        evidence.copies = self.copies
        self.edit_evidence(evidence)
        consistency = prove_consistency(tree, query.since, size) if 0 < query.since <= size else []
        entities = self.closures(query.refs)
        documents = [entity.document for entity in entities]
        head = Answer(msgspec.msgpack.encode(evidence), consistency, documents)
        files = files_to_send(query, (d for each in entities for d in each.files.values()))
        return b"".join(map(part, [msgspec.msgpack.encode(head), *map(self.blobs.get, files)]))

    def closures(self, refs):
        roots = [each.pin for each in self.entities if {each.pin, split_pin(each.pin)[0]} & {*refs}]
        needs = {each.pin: each.needs for each in self.entities}
        pins = set(reachable(roots, lambda pin: needs.get(pin, ())))
        return [each for each in self.entities if each.pin in pins] + self.unasked

    def yank(self, target, key, reason="bad", undo=False):
        signed = sign_request(Yank(self.key.public, len(self.events), target, undo, reason), key)
        self.events.append(YankChanged(3, *msgspec.structs.astuple(signed)))

    def whole_log(self, query):
        manifests = iter(self.manifests)
        for event in self.events:
            yield part(encode_event(event))
            if isinstance(event, PackPublished):
                manifest = next(manifests)
                if event.owner in query.owners:
                    yield part(manifest)

    @contextmanager
    def listening(self):
        simulator = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"]))
                if self.path == LOG_PATH:
                    answer = b"".join(simulator.whole_log(msgspec.json.decode(body, type=LogQuery)))
                else:
                    answer = simulator.answer(msgspec.json.decode(body, type=Query))
                chunks = simulator.send(answer)
                try:
                    self.wfile.write(b"HTTP/1.0 200 OK\r\n" + simulator.headers + b"\r\n")
                    for chunk in chunks:
                        self.wfile.write(chunk)
                except ConnectionError:
                    pass  # The client has heard enough.

        with serving(Handler) as server:
            yield server.url
