"""The client's side of a change of an owner's keys."""

from collections.abc import Callable
from typing import Any

import msgspec

from scellis.entities.errors import ScellisError
from scellis.entities.names import fold_owner
from scellis.packs.keys import Key
from scellis.registry.client.credentials import invitation_header
from scellis.registry.client.link import Link
from scellis.registry.client.transport import retrying
from scellis.registry.protocol.ownership import UNCLAIMED, KeyChange, Ownership, unclaimed
from scellis.registry.protocol.signing import KEYS_PATH, sign_request
from scellis.registry.protocol.wire import Query


class Rekeying:
    def __init__(self, owner: str, link: Link) -> None:
        self._owner, self._link, self.url = owner, link, link.url

    def look(self) -> tuple[str, Ownership]:
        """The registry's key, and the owner as its log proves it."""
        registry, owner = self._find()
        if owner is None:
            raise unclaimed(self._owner)
        return registry, owner

    def claim(self, key: Key) -> bool:
        """Bind the owner to `key`, unless somebody has it. Whether that was asked."""

        def attempt() -> bool:
            registry, owner = self._find()
            if owner is None:
                claim = KeyChange(registry, self._owner, UNCLAIMED)
                self._send(claim, key, headers=invitation_header(self.url))
            return owner is None

        return retrying(attempt)

    def change(self, key: Key, done: Callable[[Ownership], bool], **fields: Any) -> bool:
        """Send a `KeyChange` unless its aim is `done`. Whether it was sent."""

        def attempt() -> bool:
            """A signed request counts once, so each attempt looks at the log and signs anew."""
            registry, owner = self.look()
            if done(owner):
                return False
            self._send(KeyChange(registry, owner.name, owner.position, **fields), key)
            return True

        changed, (_, owner) = retrying(attempt), self.look()
        if not done(owner):
            message = f"the registry at {self.url} accepted the request, but its log lacks it"
            raise ScellisError.of("integrity", message, "tell its operator")
        return changed

    def _find(self) -> tuple[str, Ownership | None]:
        folded = fold_owner(self._owner)
        fetched = self._link.updater.fetch(Query(owners=[folded]))
        self._link.updater.remember()
        return fetched.key, fetched.history.owners.get(folded)

    def _send(self, change: KeyChange, key: Key, **request: Any) -> None:
        body = msgspec.json.encode(sign_request(_checked(change), key))
        self._link.send(dict, KEYS_PATH, body=body, **request)


def _checked(change: KeyChange) -> KeyChange:
    """A Struct's limits hold only when it is decoded."""
    try:
        return msgspec.json.decode(msgspec.json.encode(change), type=KeyChange)
    except ValueError as error:
        raise ScellisError.of("input", f"this change can't be signed: {error}") from None
