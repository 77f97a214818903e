"""Keeping a candidate, and giving a subscriber the Pack of its job as a whole archive."""

import base64
import tempfile
import time
from collections.abc import Iterator
from hashlib import sha256
from typing import IO, cast

import msgspec

from scellis.entities.blobs import Blob
from scellis.entities.entity import open_entity
from scellis.entities.limits import MIB
from scellis.packs.archive import PackLimits, read_pack, write_pack
from scellis.packs.envelope import Envelope, Signature
from scellis.packs.manifest import MANIFEST_TYPE, open_manifest
from scellis.packs.pack import Pack
from scellis.proofs.receipts import Receipt
from scellis.registry.ledger.objects import RELAY, Objects, blob_key, damaged
from scellis.registry.ledger.view import View
from scellis.registry.protocol.events import PackPublished, decode_event
from scellis.registry.protocol.relay import Subject
from scellis.registry.relay.entries import Dispatched
from scellis.registry.relay.relay import Relay, assign
from scellis.registry.relay.state import RelayState


def dispatch_candidate(relay: Relay, pack: Pack, archive: IO[bytes]) -> bool:
    """False if it has its jobs already, or would have none. Then nothing is stored."""
    subject, blob = Subject(pack.manifest.pin, pack.digest, True), _blob_of(archive)

    def decide(state: RelayState) -> Dispatched | None:
        if subject in state.by_subject or not (assignments := assign(state, subject.pack)):
            return None
        return Dispatched(time.time(), subject, assignments, archive=blob.digest)

    with relay.journal.state() as state:
        if decide(state) is None:
            return False
    relay.log.storage.create(RELAY + blob_key(blob.digest), blob)
    return relay.journal.append(decide)


def write_archive(relay: Relay, subject: Subject, stream: IO[bytes], most: PackLimits) -> None:
    with relay.journal.state() as state:
        digest = state.by_subject[subject].archive
    view = relay.log.view()
    if digest is None:
        write_pack(_published(view, subject.pack), stream, most)
        return
    if (stored := Objects(relay.log.storage).open(digest, prefix=RELAY)) is None:
        raise damaged(digest)("missing")
    # It is kept as it came, without the large files that the registry had.
    with tempfile.SpooledTemporaryFile(4 * MIB) as sent:
        for chunk in stored.chunks():
            sent.write(chunk)
        write_pack(read_pack(sent, most, view.large), stream, most)


def chunks_in(stream: IO[bytes]) -> Iterator[bytes]:
    stream.seek(0)
    return iter(lambda: stream.read(MIB), b"")


def _blob_of(stream: IO[bytes]) -> Blob:
    hashed = sha256()
    for chunk in chunks_in(stream):
        hashed.update(chunk)
    digest = f"sha256:{hashed.hexdigest()}"
    return Blob(digest, stream.tell(), lambda: chunks_in(stream), damaged(digest))


def _published(view: View, pin: str) -> Pack:
    (leaf,) = view.events(view.pack_positions([pin])).values()
    event, read = cast(PackPublished, decode_event(leaf)), view.read
    signature = Signature(base64.b64encode(event.signature).decode(), event.signer)
    payload = base64.b64encode(read(event.manifest)).decode()
    signed = open_manifest(Envelope(payload, MANIFEST_TYPE, (signature,)))
    digests = signed.manifest.entities
    return Pack(
        **msgspec.structs.asdict(signed),
        entities={pin: open_entity(read(digest), digest) for pin, digest in digests.items()},
        receipts=msgspec.json.decode(read(event.receipts), type=tuple[Receipt, ...]),
        read=read,
    )
