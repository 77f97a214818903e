"""Reading a whole log, which shows what no inclusion proof can: that nothing was left out."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from copy import deepcopy
from typing import IO, NamedTuple

from msgspec import Struct

from scellis.entities import progress
from scellis.entities.errors import ScellisError
from scellis.entities.limits import MIB
from scellis.entities.names import fold_owner, owner_of, split_pin
from scellis.entities.trust import Tier
from scellis.registry.client.known import Head
from scellis.registry.protocol import wire, yanks
from scellis.registry.protocol.events import (
    EntitiesCopied,
    Event,
    OwnerEvent,
    PackPublished,
    TierGranted,
    decode_event,
)
from scellis.registry.protocol.history import History, refuse
from scellis.registry.protocol.merkle import Tree, leaf_hash
from scellis.registry.protocol.verifier import copied_owners, copy_events
from scellis.resolver.source import Release

LOG_EVENTS = 10_000_000
PART_BYTES = 64 * MIB


class Standing(Struct, frozen=True):
    """What the whole log says about a pin."""

    newest: str | None  # the newest pin of its id that is not yanked
    yanked: str | None
    tier: Tier
    withheld: list[str]  # in words: what the registry's ordinary answer left out
    copied: bool = False  # from an upstream, whose later events this log doesn't have
    holds: dict[str, str] = {}  # of it and of `newest`; the registry's word, outside the log


class Replayed(NamedTuple):
    history: History
    copied: set[str]  # pins


def read_log(stream: IO[bytes], key: str, head: Head, owners: Collection[str]) -> Replayed:
    """The history of these owners. Of other events, only the hashes are kept."""
    tree, events, manifests, kept = Tree(), dict[int, Event](), list[bytes](), 0
    for position, leaf in enumerate(_leaves(stream, head, tree)):
        if _concerns(event := decode_event(leaf), owners):
            events[position] = event
            kept += len(leaf)
            if isinstance(event, PackPublished):
                manifests.append(wire.read_part(stream, PART_BYTES))
                kept += len(manifests[-1])
            _check_kept(kept)
    copied = {pin for event in copy_events(events.values()) for pin in event.entities}
    return Replayed(History(key, events, manifests), copied)


def read_leaves(stream: IO[bytes], head: Head, earlier: Tree) -> list[bytes]:
    """The leaves that follow those of `earlier`."""
    leaves, kept = [], 0
    for leaf in _leaves(stream, head, deepcopy(earlier)):
        leaves.append(leaf)
        _check_kept(kept := kept + len(leaf))
    return leaves


def _leaves(stream: IO[bytes], head: Head, tree: Tree) -> Iterator[bytes]:
    """They count only if the iteration ends without a refusal."""
    if head.size > LOG_EVENTS:
        raise ScellisError.of("limit", f"a log is replayed up to {LOG_EVENTS:,} events")
    with progress.task("Replaying the log", count := head.size - len(tree)) as advance:
        for _ in range(count):
            tree.extend([leaf_hash(leaf := wire.read_part(stream, PART_BYTES))])
            yield leaf
            advance(1)
    if stream.read(1) or tree.root(head.size) != head.root:
        refuse("its events are not the log that the checkpoint signs")


def _check_kept(size: int) -> None:
    if size > wire.ANSWER_BYTES:
        message = f"a replay keeps at most {wire.ANSWER_BYTES // MIB:,} MiB of a log"
        raise ScellisError.of("limit", message)


def standings(
    pins: Collection[str],
    replayed: Replayed,
    told: Mapping[str, Release],
    told_owners: Mapping[str, int],
    holds: Mapping[str, str],
) -> dict[str, Standing]:
    """`told` is the ordinary answer for the pins and their ids. What the log lacks is left out."""
    history, digests = replayed.history, dict[str, str]()
    for digest, listing in history.listings.items():
        if digests.setdefault(listing.pin, digest) != digest:
            refuse(f"its log has two digests for {listing.pin!r:.200}")
    newest = _newest([pin for pin, digest in digests.items() if history.yanked(digest) is None])
    found = dict(_copy_standings(pins, replayed.copied, told))
    for pin in filter(digests.__contains__, pins):
        tiers, yanked = history.listings[digests[pin]].tiers, history.yanked(digests[pin])
        latest = newest.get(split_pin(pin)[0])
        withheld = list(_left_out(pin, told.get(pin), tiers, yanked))
        if latest and latest != pin and (latest not in told or told[latest].yanked is not None):
            withheld.append(f"the version {latest}")
        owner = fold_owner(owner_of(pin))
        if owner in told_owners and told_owners[owner] != history.owners[owner].position:
            withheld.append(f"a change of the keys of {owner}")
        held = {each: holds[each] for each in (pin, latest or pin) if each in holds}
        found[pin] = Standing(latest, yanked, tiers[-1], withheld, holds=held)
    return found


def _copy_standings(
    pins: Collection[str], copied: set[str], told: Mapping[str, Release]
) -> Iterator[tuple[str, Standing]]:
    """A copy's facts are fixed by its event, so only a whole copy can be left out."""
    newest = _newest([pin for pin in copied if pin not in told or told[pin].yanked is None])
    for pin in pins:
        if pin in copied and pin in told:
            live = newest.get(split_pin(pin)[0])
            yield pin, Standing(live, told[pin].yanked, told[pin].tiers[-1], [], copied=True)


def _concerns(event: Event, owners: Collection[str]) -> bool:
    if isinstance(event, OwnerEvent | PackPublished):
        return fold_owner(event.owner) in owners
    if isinstance(event, EntitiesCopied):
        return not copied_owners(event).isdisjoint(owners)
    if isinstance(event, TierGranted):
        return any(fold_owner(owner_of(pin)) in owners for pin in event.entities)
    with suppress(ValueError, RecursionError, ScellisError):
        return yanks.owner_of_target(yanks.read_yank(event.request).target) in owners
    return True  # for `History` to refuse


def _newest(pins: list[str]) -> dict[str, str]:
    versions: dict[str, int] = {}
    for pin in pins:
        with suppress(ValueError):  # A manifest that skipped the gates may list anything.
            name, version = split_pin(pin)
            versions[name] = max(version, versions.get(name, 0))
    return {name: f"{name}@{version}" for name, version in versions.items()}


def _left_out(
    pin: str, told: Release | None, tiers: tuple[Tier, ...], yanked: str | None
) -> Iterator[str]:
    if told is None:
        yield f"{pin} itself"
        return
    if told.yanked != yanked:
        yield f"the yank of {pin}" if yanked else f"that {pin} is not yanked"
    if told.tiers != tiers:
        yield f"a tier event of {pin}, which is {tiers[-1]}"
