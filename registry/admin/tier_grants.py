"""An operator sets the tier of an entity, or of all that a Pack holds."""

import time

from msgspec import Struct

from scellis.entities.errors import ScellisError
from scellis.entities.trust import TIERS, Tier
from scellis.registry.ledger.log import Log
from scellis.registry.ledger.view import View
from scellis.registry.protocol.events import Event, TierGranted
from scellis.registry.protocol.yanks import REASON_LENGTH, is_pack, owner_of_target

GRANTABLE: dict[str, Tier] = {tier: tier for tier in TIERS if tier != "official"}


class Granted(Struct, frozen=True):
    target: str
    tier: Tier
    entities: list[str]
    changed: bool  # False if that was the last grant of each already


def grant(log: Log, target: str, tier: str, reason: str) -> Granted:
    """The grant stands until the next one: the registry's proofs never replace it."""
    granted = _grantable(tier)
    owner_of_target(target)
    if not reason.strip() or len(reason) > REASON_LENGTH or not reason.isprintable():
        message = f"a reason is one line of 1 to {REASON_LENGTH:,} printable characters"
        raise ScellisError.of("input", message, "give one with --reason")
    digests = _digests(log.view(), target)

    def decide(view: View) -> list[Event]:
        last = {pin: held for pin, _, held in view.grants(digests)}
        entities = {pin: digest for pin, digest in digests.items() if last.get(pin) != granted}
        event = TierGranted(int(time.time()), granted, entities, f"the operator: {reason}")
        return [event] if entities else []

    return Granted(target, granted, sorted(digests), log.append(decide))


def _grantable(tier: str) -> Tier:
    hint = f"choose one of {', '.join(GRANTABLE)}"
    if tier == "official":
        raise ScellisError.of("forbidden", "only core is `official`", hint)
    if tier not in GRANTABLE:
        raise ScellisError.of("input", f"{tier!r:.100} is not a tier", hint)
    return GRANTABLE[tier]


def _digests(view: View, target: str) -> dict[str, str]:
    manifest = view.manifest(target) if is_pack(target) else None
    if digests := manifest.entities if manifest else view.entity_digests([target]):
        return digests
    message = f"{target} is not published in this registry"
    raise ScellisError.of("unresolved", message, "check its spelling and version")
