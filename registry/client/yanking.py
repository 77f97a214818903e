"""The client's side of a yank."""

import msgspec

from scellis.entities.errors import ScellisError
from scellis.packs.keys import Key
from scellis.registry.client.link import Link
from scellis.registry.client.transport import retrying
from scellis.registry.protocol.signing import sign_request
from scellis.registry.protocol.wire import YANKS_PATH, Query
from scellis.registry.protocol.yanks import Yank, is_pack


def send_yank(
    target: str, reason: str, key: Key, link: Link, *, undo: bool
) -> tuple[bool, list[str]]:
    """Whether the log had to change, and the pins of the target's entities."""
    query = Query(packs=[target]) if is_pack(target) else Query([target])

    def attempt() -> bool:
        """A signed request counts once, so each attempt looks at the log and signs anew."""
        before = link.updater.fetch(query)
        if target not in before.history.packs and target not in before.releases:
            message = f"{target} is not in the registry at {link.url}"
            raise ScellisError.of("unresolved", message, "check its spelling and version")
        yank = Yank(before.key, before.size, target, undo, reason)
        if before.history.reasons.get(target) == yank.outcome:
            return False
        link.send(dict, YANKS_PATH, body=msgspec.json.encode(sign_request(yank, key)))
        return True

    changed, history = retrying(attempt), link.updater.fetch(query).history
    if (history.reasons.get(target) is None) != undo:
        message = f"the registry at {link.url} accepted the request, but its log doesn't show it"
        raise ScellisError.of("integrity", message, "tell its operator")
    link.updater.remember()
    pins = [each.pin for each in history.listings.values()] if is_pack(target) else [target]
    return changed, pins
