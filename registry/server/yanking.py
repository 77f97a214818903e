"""The server's side of a yank."""

import time

from scellis.entities.errors import ScellisError
from scellis.registry.ledger.log import Log
from scellis.registry.ledger.view import View
from scellis.registry.protocol import yanks
from scellis.registry.protocol.events import Event, YankChanged
from scellis.registry.protocol.ownership import ownership_in
from scellis.registry.protocol.signing import Signed, open_request


def commit_yank(signed: Signed, log: Log) -> None:
    yank = open_request(yanks.Yank, signed, log.public_key)
    target, owner = yank.target, yanks.owner_of_target(yank.target)

    def decide(view: View) -> list[Event]:
        if not (view.pack_digest(target) or view.entity_digests([target])):
            message = f"{target} is not in this registry"
            raise ScellisError.of("unresolved", message, "check its spelling and version")
        yanks.check_authority(yank, signed.signer, ownership_in(view, owner))
        last = max((position for _, position, _ in view.yanks([target])), default=-1)
        yanks.check_turn(yank, last, view.size)
        return [YankChanged(int(time.time()), signed.request, signed.signer, signed.signature)]

    log.append(decide)
