"""The server's side of a publish: read the Pack, let `admission` decide, and commit."""

import base64
import time
from collections.abc import Iterator
from typing import IO

import msgspec

from scellis.entities.digests import digest_of
from scellis.packs.archive import read_pack
from scellis.packs.envelope import signed_bytes
from scellis.packs.gates import gate_problems
from scellis.packs.keys import verify
from scellis.packs.manifest import MANIFEST_TYPE
from scellis.packs.pack import Pack
from scellis.registry.admission import admit, check_signer
from scellis.registry.events import PackPublished
from scellis.registry.log import Log
from scellis.registry.reviews import Reviews
from scellis.registry.view import View
from scellis.registry.wire import Accepted


def publish(archive: IO[bytes], log: Log, reviews: Reviews) -> Accepted:
    pack = read_pack(archive)
    reviews.check_room(pack)
    created = commit_pack(pack, log)
    reviews.request(pack.manifest.pin)
    return Accepted(pack.manifest.pin, pack.digest, created)


def commit_pack(pack: Pack, log: Log) -> bool:
    """Whether the Pack was new."""
    view = log.view()
    check_signer(pack, view)
    # The gates are slow, and see only what never changes, so other publishes needn't wait.
    gates = gate_problems(pack, view.release)
    receipts = msgspec.json.encode(pack.receipts)
    event = publish_event(pack, digest_of(receipts), int(time.time()))
    return log.append(lambda now: admit(pack, event, gates, now), _new_blobs(pack, receipts, view))


def publish_event(pack: Pack, receipts: str, now: int) -> PackPublished:
    signed = signed_bytes(MANIFEST_TYPE, pack.document)
    offered = (base64.urlsafe_b64decode(each.sig + "==") for each in pack.envelope.signatures)
    signature = next(each for each in offered if verify(pack.signer, signed, each))
    return PackPublished(now, pack.manifest.pin, pack.digest, pack.signer, signature, receipts)


def _new_blobs(pack: Pack, receipts: bytes, view: View) -> Iterator[bytes]:
    yield from (pack.document, receipts)
    yield from map(pack.read, sorted(view.absent(pack.blobs)))
