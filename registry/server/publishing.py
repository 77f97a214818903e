"""The server's side of a publish: read the Pack, let `admission` decide, and commit."""

import base64
import time
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import IO

import msgspec

from scellis.entities.blobs import Content
from scellis.entities.digests import digest_of
from scellis.entities.limits import MIB
from scellis.packs.archive import PackLimits, read_pack
from scellis.packs.envelope import signed_bytes
from scellis.packs.keys import verify
from scellis.packs.manifest import MANIFEST_TYPE
from scellis.packs.pack import Pack
from scellis.registry.ledger.log import Log
from scellis.registry.ledger.view import View
from scellis.registry.protocol.events import Event, Job, PackPublished
from scellis.registry.protocol.wire import Accepted
from scellis.registry.server.admission import admit, check_signer
from scellis.registry.server.permits import Permit
from scellis.registry.server.services import Services
from scellis.registry.server.upstreams import Upstreams, copying


def publish(archive: IO[bytes], headers: Mapping[str, str], services: Services) -> Accepted:
    settings, log = services.settings, services.log
    most = PackLimits(settings.pack_mib * MIB, settings.pack_files)
    # Whoever may publish here may also read, so naming a stored file by its digest gains nothing.
    pack = read_pack(archive, most, lambda digest: log.view().large(digest))
    permit = Permit(pack, headers, services.access, log.public_key)
    services.reviews.check_room(pack)
    created = commit_pack(pack, log, permit, services.upstreams)
    services.reviews.request(pack.manifest.pin)
    return Accepted(pack.manifest.pin, pack.digest, created)


def commit_pack(
    pack: Pack, log: Log, permit: Permit | None = None, upstreams: Upstreams | None = None
) -> bool:
    """Whether the Pack was new. Only who holds the registry's own key can do without a permit."""
    view = log.view()
    job = permit.check(view) if permit else None
    claiming = check_signer(pack, job, view) is None
    receipts = msgspec.json.encode(pack.receipts)
    event = publish_event(pack, digest_of(receipts), int(time.time()), job)
    with copying(pack, view, upstreams) as copies:
        # The gates are slow, and see only what never changes, so other publishes needn't wait.
        gates = copies.gate_problems()

        def decide(now: View) -> Sequence[Event]:
            if permit:
                permit.check(now)  # A key may have been revoked meanwhile.
            return copies.before(admit(pack, event, gates, now), now)

        if permit and permit.counts_once(claiming=claiming):
            decide(log.view())  # A refused Pack uses up nothing.
            permit.spend()
        return log.append(decide, chain(_new_blobs(pack, receipts, view), copies.blobs()))


def publish_event(pack: Pack, receipts: str, now: int, job: Job | None = None) -> PackPublished:
    signed = signed_bytes(MANIFEST_TYPE, pack.document)
    offered = (base64.urlsafe_b64decode(each.sig + "==") for each in pack.envelope.signatures)
    signature = next(each for each in offered if verify(pack.signer, signed, each))
    return PackPublished(now, pack.manifest.pin, pack.digest, pack.signer, signature, receipts, job)


def _new_blobs(pack: Pack, receipts: bytes, view: View) -> Iterator[Content]:
    yield from (pack.document, receipts)
    yield from map(pack.open, sorted(view.absent(pack.blobs)))
