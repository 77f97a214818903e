"""What a registry asks of those who read, run and claim owners."""

from collections.abc import Collection

from scellis.entities.errors import ScellisError
from scellis.registry.admin.access_tokens import Grants, Scope
from scellis.registry.ledger.storage import Storage
from scellis.registry.server.issuers import Issuers


class UnauthorizedError(ScellisError):
    """The request has no bearer token that lets it in."""


class Access:
    """`exposed` is for a registry that is reached otherwise than on loopback.

    A check reads the storage each time, so a revocation holds at once on every replica.
    """

    def __init__(
        self,
        storage: Storage,
        *,
        exposed: bool = False,
        private: bool = False,
        issuers: Collection[str] = (),
    ) -> None:
        self.grants, self.issuers = Grants(storage), Issuers(issuers)
        self.private = private
        self.guards_runs = self.guards_claims = exposed or private

    def check_read(self, authorization: str | None) -> None:
        if self.private:
            self._check(authorization, "read", "run")

    def check_run(self, authorization: str | None) -> None:
        if self.guards_runs:
            self._check(authorization, "run")

    def _check(self, authorization: str | None, *scopes: Scope) -> None:
        scheme, _, token = (authorization or "").partition(" ")
        grant = self.grants.find(token.strip()) if scheme.lower() == "bearer" else None
        if grant is None or grant.scope not in scopes:
            given = f", and was given a {grant.scope} token" if grant else ""
            message = f"this needs a valid {scopes[0]} token{given}"
            hint = f"its operator makes one with `scellis registry token new {scopes[0]}`"
            raise UnauthorizedError.of("forbidden", message, hint)
