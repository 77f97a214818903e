"""The server's side of a publish: read the Pack, let `admission` decide, and commit."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import IO

import msgspec

from scellis.entities.blobs import Content
from scellis.entities.digests import digest_of
from scellis.entities.limits import MIB
from scellis.packs.archive import PackLimits, read_pack
from scellis.packs.envelope import open_envelope
from scellis.packs.manifest import MANIFEST_TYPE
from scellis.packs.pack import Pack
from scellis.registry.ledger.log import Decide, Log
from scellis.registry.ledger.view import View
from scellis.registry.protocol.events import Event, Job, PackPublished
from scellis.registry.protocol.ownership import ownership_in
from scellis.registry.protocol.relay import MOST_JOBS, JobQuery, Trial
from scellis.registry.protocol.wire import Accepted
from scellis.registry.relay.archives import dispatch_candidate
from scellis.registry.server.admission import admit, check_signer
from scellis.registry.server.permits import Permit
from scellis.registry.server.services import Services
from scellis.registry.server.settings import Settings
from scellis.registry.server.upstreams import Upstreams, copying


def publish(archive: IO[bytes], headers: Mapping[str, str], services: Services) -> Accepted:
    pack, log = _read(archive, services), services.log
    permit = Permit(pack, headers, services.access, log.public_key)
    services.reviews.check_room(pack)
    created = commit_pack(pack, log, permit, services.upstreams)
    services.webhooks.wake()
    services.reviews.request(pack.manifest.pin)
    return Accepted(pack.manifest.pin, pack.digest, created)


def try_candidate(archive: IO[bytes], headers: Mapping[str, str], services: Services) -> Trial:
    """It is refused whenever a publish would be, but adds nothing to the log."""
    pack, log, relay = _read(archive, services), services.log, services.relay
    permit = Permit(pack, headers, services.access, log.public_key, candidate=True)
    with _admitting(pack, log, permit, services.upstreams) as (decide, _):
        created = bool(decide(log.view())) and dispatch_candidate(relay, pack, archive)
    services.webhooks.wake()
    jobs = relay.jobs(JobQuery(pack=pack.manifest.pin, digest=pack.digest, limit=MOST_JOBS))
    return Trial(pack.manifest.pin, pack.digest, created, jobs)


def commit_pack(
    pack: Pack, log: Log, permit: Permit | None = None, upstreams: Upstreams | None = None
) -> bool:
    """Whether the Pack was new. Only who holds the registry's own key can do without a permit."""
    with _admitting(pack, log, permit, upstreams) as (decide, blobs):
        return log.append(decide, blobs)


def pack_limits(settings: Settings) -> PackLimits:
    return PackLimits(settings.pack_mib * MIB, settings.pack_files)


def _read(archive: IO[bytes], services: Services) -> Pack:
    # Whoever may publish here may also read, so naming a stored file by its digest gains nothing.
    most = pack_limits(services.settings)
    return read_pack(archive, most, lambda digest: services.log.view().large(digest))


@contextmanager
def _admitting(
    pack: Pack, log: Log, permit: Permit | None, upstreams: Upstreams | None
) -> Iterator[tuple[Decide, Iterator[Content]]]:
    """What decides the Pack's events, and the blobs that go with them."""
    view = log.view()
    job, pack = (permit.check(view), permit.pack) if permit else (None, pack)
    if owner := ownership_in(view, pack.manifest.owner):
        pack = pack.preferring(owner.keys)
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
            permit.spend(job)
        yield decide, chain(_new_blobs(pack, receipts, view), copies.blobs())


def publish_event(pack: Pack, receipts: str, now: int, job: Job | None = None) -> PackPublished:
    signature = open_envelope(pack.envelope, MANIFEST_TYPE).signature
    return PackPublished(now, pack.manifest.pin, pack.digest, pack.signer, signature, receipts, job)


def _new_blobs(pack: Pack, receipts: bytes, view: View) -> Iterator[Content]:
    yield from (pack.document, receipts)
    yield from map(pack.open, sorted(view.absent(pack.blobs)))
