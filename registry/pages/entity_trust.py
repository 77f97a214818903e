"""Why an entity has its tier and its effects, and what was proven of it."""

from collections.abc import Callable, Collection
from typing import NamedTuple

import msgspec
from msgspec import Raw, Struct

from scellis.entities.entity import Entity, is_scripted
from scellis.entities.limits import MIB
from scellis.entities.trust import Effect, Tier
from scellis.proofs.receipts import Receipt
from scellis.registry.ledger.neighbours import callees, effects_of
from scellis.registry.ledger.view import View
from scellis.resolver.source import Release

CHAIN_STEPS, CHAIN_CALLEES = 24, 1_500  # the callees are counted over the whole chain
RECEIPTS_BYTES, MOST_RECEIPTS, MOST_GRANTS = 8 * MIB, 100, 10
_PROOFS = "the registry's proofs on "


class Chain(NamedTuple):
    pins: list[str]
    complete: bool


class Grant(Struct):
    """A tier event, without the entities that it lists."""

    time: int
    tier: Tier
    basis: str

    @property
    def device(self) -> str | None:
        """Where the registry ran its proofs; None for an operator's grant."""
        return self.basis.removeprefix(_PROOFS) if self.basis.startswith(_PROOFS) else None


def effect_chain(view: View, pin: str, effect: Effect) -> Chain:
    """The calls down to an entity that has the effect, and no callee with it."""

    def bringers(_: str, used: list[str]) -> Collection[str]:
        return [each for each, effects in effects_of(view, used).items() if effect in effects]

    return _followed(view, pin, bringers)


def weakest_chain(view: View, pin: str, floor: Tier) -> Chain:
    """The calls down to an entity whose own tier is the lowest in the closure."""

    def weakest(caller: str, used: list[str]) -> Collection[str] | None:
        trust = view.trust([caller, *used])
        return None if trust[caller][0] == floor else [p for p in used if trust[p][1] == floor]

    return _followed(view, pin, weakest)


def _followed(
    view: View, pin: str, leads: Callable[[str, list[str]], Collection[str] | None]
) -> Chain:
    """`leads` gives the callees by which the chain goes on, or None where it is sure to end."""
    pins, left = [pin], CHAIN_CALLEES
    while len(pins) <= CHAIN_STEPS and left:
        used = callees(view, pins[-1], left)
        left -= len(used)
        if not (found := leads(pins[-1], used)):
            return Chain(pins, complete=found is None or left > 0)
        pins.append(min(found))
    return Chain(pins, complete=False)


def grants_of(view: View, pin: str) -> list[Grant]:
    """The latest first."""
    positions = [position for _, position, _ in view.grants([pin])[-MOST_GRANTS:]]
    return [msgspec.json.decode(leaf, type=Grant) for leaf in view.events(positions).values()][::-1]


def why_tier(view: View, release: Release, grants: list[Grant], review: str | None) -> str:
    """`review` is what the registry's proofs said against the entity, if they are over."""
    entity = release.entity
    if release.origin == "core":
        return "It is part of core, which ships with Scellis."
    if grants:
        device = grants[0].device
        proven = f"The registry ran its proofs itself, on {device}, and they passed."
        return proven if device else f"It was granted by {grants[0].basis}"
    if not view.entity_digests([entity.pin]):
        return "It had this tier in the upstream registry, when it was copied from there."
    signed = "Its owner signed it, and it passed the four gates."
    if is_scripted(entity.record):
        return f"{signed} An op with a JavaScript reference goes no higher."
    if not view.provable([entity.pin]):
        return f"{signed} It has no proof for the registry to run, so it goes no higher."
    if review:
        return f"{signed} It is not verified: {review:.2000}"
    return f"{signed} The registry has not proven it yet."


def claimed_receipts(view: View, entity: Entity, digest: str) -> dict[str, list[Receipt]] | None:
    """The publisher's receipts that name the entity, by device. None if there are too many."""
    if (blob := view.read.open(digest)).size > RECEIPTS_BYTES:
        return None
    mark, found = entity.digest.encode(), dict[str, list[Receipt]]()
    raws = [raw for raw in msgspec.json.decode(blob.read(), type=list[Raw]) if mark in bytes(raw)]
    for receipt in (msgspec.json.decode(raw, type=Receipt) for raw in raws[:MOST_RECEIPTS]):
        if entity.digest in (receipt.obligation.op_digest, receipt.obligation.subject_digest):
            on = receipt.device
            name = f"{on.backend}, {on.adapter}, {on.driver}" if on else "No device"
            found.setdefault(name, []).append(receipt)
    return found
