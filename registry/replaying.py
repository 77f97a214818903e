"""Reading a whole log, which shows what no inclusion proof can: that nothing was left out."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from typing import IO

from msgspec import Struct

from scellis.entities import progress
from scellis.entities.errors import ScellisError
from scellis.entities.limits import MIB
from scellis.entities.names import fold_owner, owner_of, split_pin
from scellis.entities.trust import Tier
from scellis.registry import wire, yanks
from scellis.registry.events import Event, OwnerClaimed, PackPublished, TierGranted, decode_event
from scellis.registry.history import History, refuse
from scellis.registry.known import Head
from scellis.registry.merkle import Tree, leaf_hash
from scellis.resolver.source import Release

LOG_EVENTS = 10_000_000
PART_BYTES = 64 * MIB


class Standing(Struct, frozen=True):
    """What the whole log says about a pin."""

    newest: str | None  # the newest pin of its id that is not yanked
    yanked: str | None
    tier: Tier
    withheld: list[str]  # in words: what the registry's ordinary answer left out


def read_log(stream: IO[bytes], key: str, head: Head, owners: Collection[str]) -> History:
    """The history of these owners. Of other events, only the hashes are kept."""
    if head.size > LOG_EVENTS:
        raise ScellisError.of("limit", f"a log is replayed up to {LOG_EVENTS:,} events")
    tree, events, manifests, kept = Tree(), dict[int, Event](), list[bytes](), 0
    with progress.task("Replaying the log", head.size) as advance:
        for position in range(head.size):
            tree.extend([leaf_hash(leaf := wire.read_part(stream, PART_BYTES))])
            if _concerns(event := decode_event(leaf), owners):
                events[position] = event
                kept += len(leaf)
                if isinstance(event, PackPublished):
                    manifests.append(wire.read_part(stream, PART_BYTES))
                    kept += len(manifests[-1])
            if kept > wire.ANSWER_BYTES:
                message = f"a replay keeps at most {wire.ANSWER_BYTES // MIB:,} MiB of a log"
                raise ScellisError.of("limit", message)
            advance(1)
    if stream.read(1) or tree.root(head.size) != head.root:
        refuse("its events are not the log that the checkpoint signs")
    return History(key, events, manifests)


def standings(
    pins: Collection[str], history: History, told: Mapping[str, Release]
) -> dict[str, Standing]:
    """`told` is the ordinary answer for the pins and their ids. What the log lacks is left out."""
    digests: dict[str, str] = {}
    for digest, listing in history.listings.items():
        if digests.setdefault(listing.pin, digest) != digest:
            refuse(f"its log has two digests for {listing.pin!r:.200}")
    newest = _newest([pin for pin, digest in digests.items() if history.yanked(digest) is None])
    found = {}
    for pin in filter(digests.__contains__, pins):
        tiers, yanked = history.listings[digests[pin]].tiers, history.yanked(digests[pin])
        latest = newest.get(split_pin(pin)[0])
        withheld = list(_left_out(pin, told.get(pin), tiers, yanked))
        if latest and latest != pin and (latest not in told or told[latest].yanked is not None):
            withheld.append(f"the version {latest}")
        found[pin] = Standing(latest, yanked, tiers[-1], withheld)
    return found


def _concerns(event: Event, owners: Collection[str]) -> bool:
    if isinstance(event, OwnerClaimed | PackPublished):
        return fold_owner(event.owner) in owners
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
