"""The server's side of a change of keys, and the operator's recovery of an owner."""

import time
from collections.abc import Callable

from scellis.registry.ledger.log import Log
from scellis.registry.ledger.view import View
from scellis.registry.protocol.events import Event, KeysChanged, OwnerRecovered
from scellis.registry.protocol.ownership import KeyChange, Ownership, ownership_in, unclaimed
from scellis.registry.protocol.signing import Signed, open_request


def commit_key_change(signed: Signed, log: Log) -> None:
    name = open_request(KeyChange, signed, log.public_key).owner
    fields = signed.request, signed.signer, signed.signature
    _extend(log, name, lambda owner: KeysChanged(int(time.time()), owner.name, *fields))


def recover(log: Log, name: str, key: str, reason: str) -> None:
    now = int(time.time())
    _extend(log, name, lambda owner: OwnerRecovered(now, owner.name, owner.position, key, reason))


def _extend(
    log: Log, name: str, next_event: Callable[[Ownership], KeysChanged | OwnerRecovered]
) -> None:
    def decide(view: View) -> list[Event]:
        if not (owner := ownership_in(view, name)):
            raise unclaimed(name)
        owner.follow(event := next_event(owner), view.size, log.public_key)
        return [event]

    log.append(decide)
