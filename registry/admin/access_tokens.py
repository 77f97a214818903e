"""Tokens and invitations: objects in the registry's storage, outside its log.

Each is 256 random bits, of which only the SHA-256 is kept. Objects are written once, so revoking
or spending is another object, and of replicas that race to write it exactly one wins.
"""

import hmac
import re
import secrets
import time
from hashlib import sha256
from typing import Literal

import msgspec
from msgspec import Struct

from scellis.entities.errors import ScellisError
from scellis.registry.ledger.refusals import DamagedDataError
from scellis.registry.ledger.storage import Storage

Scope = Literal["read", "run", "invitation"]
State = Literal["live", "revoked", "expired", "used"]

_GRANTS, _REVOKED, _SPENT = "access/grants/", "access/revoked/", "access/spent/"
_ID_LENGTH = 16


class Grant(Struct, frozen=True):
    format: Literal[1]
    id: str  # the start of `hash`
    hash: str
    scope: Scope
    label: str
    created: int
    expires: int | None


class Grants:
    def __init__(self, storage: Storage) -> None:
        self._storage = storage

    def issue(self, scope: Scope, label: str, seconds: int | None = None) -> tuple[Grant, str]:
        """A new grant, and its secret, which is kept nowhere."""
        if len(label) > 200 or not label.isprintable():
            raise ScellisError.of("input", "a label is one line of at most 200 characters")
        while True:
            secret, now = f"scellis_{scope}_{secrets.token_hex(32)}", int(time.time())
            hashed, expires = _hash(secret), None if seconds is None else now + seconds
            grant = Grant(1, hashed[:_ID_LENGTH], hashed, scope, label, now, expires)
            if self._storage.create(_GRANTS + grant.id, msgspec.json.encode(grant)):
                return grant, secret

    def find(self, secret: str) -> Grant | None:
        """The grant of a secret, unless it is revoked or has expired."""
        grant = self._grant((hashed := _hash(secret))[:_ID_LENGTH])
        genuine = grant and hmac.compare_digest(grant.hash, hashed)
        return grant if grant and genuine and not self._ended(grant) else None

    def revoke(self, id: str) -> bool:
        """False if it was revoked before."""
        if not (re.fullmatch(f"[0-9a-f]{{{_ID_LENGTH}}}", id) and self._grant(id)):
            message = "this registry has no token or invitation with that id"
            raise ScellisError.of("unresolved", message, "see `scellis registry token list`")
        return self._storage.create(_REVOKED + id, b"%d" % time.time())

    def revoke_all(self) -> int:
        """How many were live."""
        return sum(self.revoke(grant.id) for grant, state in self.states() if state == "live")

    def states(self) -> list[tuple[Grant, State]]:
        """Oldest first."""
        found = (
            self._grant(key.removeprefix(_GRANTS))
            for key in self._storage.keys(_GRANTS.rstrip("/"))
        )
        grants = sorted(filter(None, found), key=lambda grant: grant.created)
        return [(grant, self._state(grant)) for grant in grants]

    def spend(self, once: str, purpose: str) -> bool:
        """Bind what counts once to a purpose. The same purpose again passes, for retries."""
        key, mark = _SPENT + _hash(once), purpose.encode()
        return self._storage.create(key, mark) or self._storage.get(key) == mark

    def _state(self, grant: Grant) -> State:
        if self._storage.get(_SPENT + _hash(grant.hash)) is not None:
            return "used"
        return self._ended(grant) or "live"

    def _ended(self, grant: Grant) -> State | None:
        if self._storage.get(_REVOKED + grant.id) is not None:
            return "revoked"
        return "expired" if grant.expires is not None and grant.expires <= time.time() else None

    def _grant(self, id: str) -> Grant | None:
        data = self._storage.get(_GRANTS + id)
        try:
            return None if data is None else msgspec.json.decode(data, type=Grant)
        except ValueError:
            message = f"{_GRANTS}{id} is damaged, or a newer Scellis wrote it"
            hint = "upgrade Scellis; else delete that object"
            raise DamagedDataError.of("integrity", message, hint) from None


def _hash(text: str) -> str:
    return sha256(text.encode(errors="backslashreplace")).hexdigest()
