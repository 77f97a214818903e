"""The server's side of a change of keys, and the operator's recovery of an owner."""

import time
from collections.abc import Callable

from scellis.entities.errors import ScellisError
from scellis.entities.names import fold_owner, name_fault
from scellis.registry.ledger.log import Log
from scellis.registry.ledger.view import View
from scellis.registry.protocol.events import Event, KeysChanged, OwnerClaimed, OwnerRecovered
from scellis.registry.protocol.ownership import (
    UNCLAIMED,
    KeyChange,
    Ownership,
    ownership_in,
    unclaimed,
)
from scellis.registry.protocol.signing import Signed, open_request


def commit_key_change(signed: Signed, log: Log, admit: Callable[[str, str], None]) -> None:
    """`admit` refuses an owner and a key that may not make a claim."""
    change = open_request(KeyChange, signed, log.public_key)
    if change.previous == UNCLAIMED:
        _claim(log, change, signed.signer, admit)
        return
    fields = signed.request, signed.signer, signed.signature
    _extend(log, change.owner, lambda owner: KeysChanged(int(time.time()), owner.name, *fields))


def recover(log: Log, name: str, key: str, reason: str) -> None:
    now = int(time.time())
    _extend(log, name, lambda owner: OwnerRecovered(now, owner.name, owner.position, key, reason))


def _claim(log: Log, change: KeyChange, key: str, admit: Callable[[str, str], None]) -> None:
    name = change.owner
    if fault := name_fault(name):
        raise ScellisError.of("input", f"that can't name an owner: {fault}")
    if change != KeyChange(change.registry, name, UNCLAIMED):
        raise ScellisError.of("input", "a claim changes no keys", "claim the owner, then change it")

    def decide(view: View) -> list[Event]:
        if ownership_in(view, name):
            hint = f"see `scellis key list {name}`"
            raise ScellisError.of("conflict", f"the owner {name} is claimed already", hint)
        view.copies.check_free(fold_owner(name))
        return [OwnerClaimed(int(time.time()), name, (key,))]

    decide(log.view())  # A refused claim uses up no invitation.
    admit(fold_owner(name), key)
    log.append(decide)


def _extend(
    log: Log, name: str, next_event: Callable[[Ownership], KeysChanged | OwnerRecovered]
) -> None:
    def decide(view: View) -> list[Event]:
        if not (owner := ownership_in(view, name)):
            raise unclaimed(name)
        owner.follow(event := next_event(owner), view.size, log.public_key)
        return [event]

    log.append(decide)
