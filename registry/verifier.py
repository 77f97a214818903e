"""Decides what a registry's answer proves. No I/O.

A release is believed when this chain holds: the registry's key signs a checkpoint; the checkpoint
includes an event that binds the owner to keys, and a later one that publishes a manifest; one of
those keys signs the manifest; and the manifest lists the entity's pin with its document's digest.
Bytes are parsed only after the link before them has vouched for them.
"""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple, TypeVar

import msgspec

from scellis.entities.digests import digest_of
from scellis.entities.entity import Entity, open_entity
from scellis.entities.errors import ScellisError
from scellis.registry.checkpoints import Checkpoint, open_checkpoint
from scellis.registry.events import Event, decode_event
from scellis.registry.history import History, refuse
from scellis.registry.merkle import check_consistency, check_inclusion, leaf_hash
from scellis.registry.wire import Evidence
from scellis.resolver.source import Release

FRESH_SECONDS = 24 * 3600

T = TypeVar("T")


class Proven(NamedTuple):
    key: str
    checkpoint: Checkpoint
    releases: dict[str, Release]  # by pin
    history: History


def verify_evidence(
    encoded: bytes, documents: Sequence[bytes], opened: Mapping[str, Entity] | None = None
) -> Proven:
    """What the key named in the evidence vouches for. The caller decides if it trusts that key.

    `opened` has entities by digest, which needn't be parsed again.
    """
    evidence = decode_part(encoded, Evidence)
    checkpoint = open_checkpoint(evidence.checkpoint, evidence.key)
    history = History(evidence.key, _included_events(evidence, checkpoint), evidence.manifests)
    releases = {}
    for document in documents:
        digest = digest_of(document)
        if digest not in history.listings:
            refuse(f"no signed manifest lists the entity {digest}")
        pin, event, licence, tiers = history.listings[digest]
        entity = (opened or {}).get(digest) or open_entity(document, digest)
        if entity.pin != pin:
            refuse(f"{event.pack!r} lists the entity {entity.pin!r:.200} as {pin!r:.200}")
        if pin in releases:
            refuse(f"{pin} is given twice")
        releases[pin] = Release(
            entity,
            "registry",
            event.pack,
            tiers,
            event.signer,
            event.time,
            history.yanked(digest),
            licence,
        )
    return Proven(evidence.key, checkpoint, releases, history)


def check_growth(size: int, root: bytes, now: Checkpoint, proof: Sequence[bytes]) -> None:
    """Refuse unless the log only grew since it had this size and root."""
    if now.size < size:
        refuse(f"the log shrank from {size:,} events to {now.size:,}")
    if not (check_consistency(size, root, now.size, now.root, proof) if size else not proof):
        refuse(f"the log forked: it doesn't begin with the {size:,} events that were seen before")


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
        refuse(f"the answer is damaged, or needs a newer Scellis: {str(error)!r:.200}")


def _included_events(evidence: Evidence, checkpoint: Checkpoint) -> dict[int, Event]:
    positions = evidence.positions
    if len(positions) != len(evidence.events) or any(a >= b for a, b in pairwise(positions)):
        refuse("the events are not in the log's order")
    leaves = dict(zip(positions, map(leaf_hash, evidence.events), strict=True))
    if not check_inclusion(leaves, checkpoint.size, evidence.inclusion, checkpoint.root):
        refuse("the events are not in the log that the checkpoint signs")
    return dict(zip(positions, map(decode_event, evidence.events), strict=True))
