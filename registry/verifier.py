"""Decides what a registry's answer proves. No I/O.

A release is believed when this chain holds: the registry's key signs a checkpoint; the checkpoint
includes an event that binds the owner to keys, and a later one that publishes a manifest; one of
those keys signs the manifest; and the manifest lists the entity's pin with its document's digest.
Bytes are parsed only after the link before them has vouched for them.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple, NoReturn, TypeVar

import msgspec

from scellis.entities.digests import digest_of
from scellis.entities.entity import open_entity
from scellis.entities.errors import ScellisError
from scellis.entities.names import fold_owner
from scellis.entities.trust import Tier
from scellis.packs.envelope import signed_bytes
from scellis.packs.keys import verify
from scellis.packs.manifest import MANIFEST_TYPE, Manifest
from scellis.registry.checkpoints import Checkpoint, open_checkpoint
from scellis.registry.events import Event, OwnerClaimed, PackPublished, TierGranted, decode_event
from scellis.registry.merkle import check_consistency, check_inclusion, leaf_hash
from scellis.registry.wire import Evidence
from scellis.resolver.source import Release

FRESH_SECONDS = 24 * 3600

T = TypeVar("T")


class Proven(NamedTuple):
    key: str
    checkpoint: Checkpoint
    releases: dict[str, Release]  # by pin


class _Listing(NamedTuple):
    """Where a digest was first published, and the tiers that it has held since."""

    pin: str
    event: PackPublished
    tiers: tuple[Tier, ...] = ("community",)


def verify_evidence(encoded: bytes, documents: Sequence[bytes]) -> Proven:
    """What the key named in the evidence vouches for. The caller decides if it trusts that key."""
    evidence = decode_part(encoded, Evidence)
    checkpoint = open_checkpoint(evidence.checkpoint, evidence.key)
    listings = _replay(_included_events(evidence, checkpoint), evidence.manifests)
    releases = {}
    for document in documents:
        digest = digest_of(document)
        listing = listings.get(digest) or _refuse(f"no signed manifest lists the entity {digest}")
        pin, event, tiers = listing
        entity = open_entity(document, digest)
        if entity.pin != pin:
            _refuse(f"{event.pack!r} lists the entity {entity.pin!r:.200} as {pin!r:.200}")
        if pin in releases:
            _refuse(f"{pin} is given twice")
        releases[pin] = Release(entity, "registry", event.pack, tiers, event.signer, event.time)
    return Proven(evidence.key, checkpoint, releases)


def check_growth(size: int, root: bytes, now: Checkpoint, proof: Sequence[bytes]) -> None:
    """Refuse unless the log only grew since it had this size and root."""
    if now.size < size:
        _refuse(f"the log shrank from {size:,} events to {now.size:,}")
    if not (check_consistency(size, root, now.size, now.root, proof) if size else not proof):
        _refuse(f"the log forked: it doesn't begin with the {size:,} events that were seen before")


def check_freshness(checkpoint: Checkpoint, now: float) -> None:
    """A frozen log could hide a newer version, so it is no basis for a new pin."""
    if abs(age := now - checkpoint.time) > FRESH_SECONDS:
        when = f"{abs(age) / 3600:,.0f} hours {'ago' if age > 0 else 'from now'}"
        message = f"the log is stale, so it gives no new pins: its checkpoint is dated {when}"
        raise ScellisError.of("integrity", message, "check this machine's clock and the registry's")


def decode_part(data: bytes, kind: type[T]) -> T:
    try:
        return msgspec.msgpack.decode(data, type=kind)
    except (ValueError, RecursionError) as error:
        _refuse(f"the answer is damaged, or needs a newer Scellis: {str(error)!r:.200}")


def _included_events(evidence: Evidence, checkpoint: Checkpoint) -> list[Event]:
    positions = evidence.positions
    if len(positions) != len(evidence.events) or any(a >= b for a, b in pairwise(positions)):
        _refuse("the events are not in the log's order")
    leaves = dict(zip(positions, map(leaf_hash, evidence.events), strict=True))
    if not check_inclusion(leaves, checkpoint.size, evidence.inclusion, checkpoint.root):
        _refuse("the events are not in the log that the checkpoint signs")
    return [decode_event(leaf) for leaf in evidence.events]


def _replay(events: Sequence[Event], manifests: Sequence[bytes]) -> dict[str, _Listing]:
    """Apply the events in the log's order, giving the listing of each digest."""
    owners: dict[str, OwnerClaimed] = {}
    listings: dict[str, _Listing] = {}
    documents = {digest_of(document): document for document in manifests}
    for event in events:
        match event:
            case OwnerClaimed():
                if owners.setdefault(fold_owner(event.owner), event) is not event:
                    _refuse(f"the owner {event.owner!r} is claimed twice")
            case PackPublished():
                manifest = _signed_manifest(event, documents.get(event.manifest), owners)
                for pin, digest in manifest.entities.items():
                    if digest not in listings and manifest.may_hold(pin):
                        listings[digest] = _Listing(pin, event)
            case TierGranted():
                for pin, digest in event.entities.items():
                    if (listing := listings.get(digest)) and listing.pin == pin:
                        listings[digest] = listing._replace(tiers=(*listing.tiers, event.tier))
    return listings


_decode_manifest = msgspec.json.Decoder(Manifest).decode


def _signed_manifest(
    event: PackPublished, document: bytes | None, owners: dict[str, OwnerClaimed]
) -> Manifest:
    if document is None:
        _refuse(f"the manifest of {event.pack!r} is not the one in the log")
    claim = owners.get(fold_owner(event.pack.partition("/")[0]))
    if claim is None or event.signer not in claim.keys:
        _refuse(f"{event.pack!r} is signed by {event.signer!r}, which is not a key of its owner")
    if not verify(event.signer, signed_bytes(MANIFEST_TYPE, document), event.signature):
        _refuse(f"the signature of {event.pack!r} doesn't hold")
    try:
        manifest = _decode_manifest(document)
    except (ValueError, RecursionError) as error:
        _refuse(f"this Scellis can't read the manifest of {event.pack!r}: {str(error)!r:.200}")
    if manifest.pin != event.pack:
        _refuse(f"the log has the Pack {manifest.pin!r:.200} as {event.pack!r}")
    return manifest


def _refuse(message: str) -> NoReturn:
    raise ScellisError.of("integrity", message) from None
