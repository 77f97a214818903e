"""Decides what a registry's answer proves. No I/O.

A release is believed when this chain holds: the registry's key signs a checkpoint; the checkpoint
includes an event that binds the owner to keys, and a later one that publishes a manifest; one of
those keys signs the manifest; and the manifest lists the entity's pin with its document's digest.
Bytes are parsed only after the link before them has vouched for them. A copy from an upstream has
the same chain under the upstream's key, and an event of this log that names its evidence.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple, TypeVar

import msgspec

from scellis.entities.digests import digest_of, is_canonical
from scellis.entities.entity import Entity, open_entity
from scellis.entities.errors import ScellisError
from scellis.entities.names import fold_owner, owner_of
from scellis.registry.protocol.checkpoints import Checkpoint, open_checkpoint
from scellis.registry.protocol.events import EntitiesCopied, Event, OwnerClaimed, decode_event
from scellis.registry.protocol.history import History, refuse
from scellis.registry.protocol.merkle import check_consistency, check_inclusion, leaf_hash
from scellis.registry.protocol.wire import Evidence
from scellis.resolver.source import Release

FRESH_SECONDS = 24 * 3600

T = TypeVar("T")


class Copy(NamedTuple):
    """Where a copied entity was published, and what that registry answered."""

    url: str
    key: str
    evidence: bytes


class Proven(NamedTuple):
    key: str
    checkpoint: Checkpoint
    releases: dict[str, Release]  # by pin
    history: History
    copies: dict[str, Copy]  # by pin, for those of the releases that are copies


def verify_evidence(
    encoded: bytes, documents: Sequence[bytes], opened: Mapping[str, Entity] | None = None
) -> Proven:
    """What the key named in the evidence vouches for. The caller decides if it trusts that key.

    `opened` has entities by digest, which needn't be parsed again.
    """
    evidence = decode_part(encoded, Evidence)
    checkpoint, events, history = _open(evidence)
    copied = copy_events(events.values())
    holder = {digest: at for at, event in enumerate(copied) for digest in event.entities.values()}
    grouped: defaultdict[int | None, list[bytes]] = defaultdict(list)
    for document in documents:
        grouped[holder.get(digest_of(document)) if holder else None].append(document)
    releases, copies = _releases(history, grouped.pop(None, []), opened or {}), {}
    upstream = {digest_of(each): each for each in evidence.copies}
    for at, event in enumerate(copied):
        copy = Copy(event.url, event.registry, upstream.get(event.evidence, b""))
        for pin, release in verify_copy(event, copy.evidence, grouped[at]).items():
            if pin in releases:
                refuse(f"{pin} is given twice")
            releases[pin], copies[pin] = release, copy
    return Proven(evidence.key, checkpoint, releases, history, copies)


def verify_copy(
    event: EntitiesCopied, encoded: bytes, documents: Sequence[bytes]
) -> dict[str, Release]:
    """All facts about a copy come from its upstream's log, so the copier can add none."""
    if digest_of(encoded) != event.evidence:
        refuse("the evidence for a copy is not the one in the log")
    if (evidence := decode_part(encoded, Evidence)).key != event.registry:
        refuse("the evidence for a copy is from another registry than the log says")
    releases = _releases(_open(evidence)[2], documents, {})
    for pin, release in releases.items():
        if event.entities.get(pin) != release.entity.digest:
            refuse(f"the log has the copy of {pin} under another name")
    return releases


def copy_events(events: Collection[Event]) -> list[EntitiesCopied]:
    """Refuse unless each owner is at home in one registry."""
    copied = [event for event in events if isinstance(event, EntitiesCopied)]
    homes = {fold_owner(event.owner): "" for event in events if isinstance(event, OwnerClaimed)}
    for event in copied:
        for owner in copied_owners(event):
            if homes.setdefault(owner, event.registry) != event.registry:
                refuse(f"the owner {owner!r:.200} is copied from a registry that is not its own")
    return copied


def copied_owners(event: EntitiesCopied) -> set[str]:
    return {fold_owner(owner_of(pin)) for pin in event.entities}


def _open(evidence: Evidence) -> tuple[Checkpoint, dict[int, Event], History]:
    checkpoint = open_checkpoint(evidence.checkpoint, evidence.key)
    events = _included_events(evidence, checkpoint)
    return checkpoint, events, History(evidence.key, events, evidence.manifests)


def _releases(
    history: History, documents: Sequence[bytes], opened: Mapping[str, Entity]
) -> dict[str, Release]:
    releases = {}
    for document in documents:
        digest = digest_of(document)
        if digest not in history.listings:
            refuse(f"no signed manifest lists the entity {digest}")
        pin, event, licence, tiers = history.listings[digest]
        entity = opened.get(digest) or open_entity(document, digest)
        if entity.pin != pin:
            refuse(f"{event.pack!r} lists the entity {entity.pin!r:.200} as {pin!r:.200}")
        if not is_canonical(document):
            refuse(f"the document of {pin} is not canonical JSON")
        if pin in releases:
            refuse(f"{pin} is given twice")
        releases[pin] = Release(
            entity,
            "registry",
            event.pack,
            tiers,
            event.signed_by,
            event.time,
            history.yanked(digest),
            licence,
        )
    return releases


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
        hint = "check both clocks; a mirror needs `mirror = true` in its [registries] entry"
        raise ScellisError.of("integrity", message, hint)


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
