"""The server's check of a publisher's credentials."""

import base64
import time
from collections.abc import Mapping
from typing import Any, NoReturn

import msgspec

from scellis.entities.errors import ScellisError
from scellis.packs.pack import Pack
from scellis.registry.admin.access_tokens import Grant
from scellis.registry.ledger.view import View
from scellis.registry.protocol.events import Job
from scellis.registry.protocol.ownership import Ownership, ownership_in
from scellis.registry.protocol.permits import (
    IDENTITY_HEADER,
    INVITATION_HEADER,
    REQUEST_HEADER,
    PublishRequest,
    audience_of,
)
from scellis.registry.protocol.relay import CandidateRequest, candidate_purpose
from scellis.registry.protocol.signing import Signed, open_request
from scellis.registry.server.access import Access
from scellis.registry.server.issuers import REPOSITORY_IDS, repository_in

_INVITE = "ask its operator for `scellis registry invite`, and set SCELLIS_INVITATION to that"


class Permit:
    """The credentials that came with one Pack. They are genuine once this exists."""

    def __init__(
        self,
        pack: Pack,
        headers: Mapping[str, str],
        access: Access,
        registry: str,
        *,
        candidate: bool = False,
    ) -> None:
        self._access = access
        self._invitation = headers.get(INVITATION_HEADER)
        request, token = headers.get(REQUEST_HEADER), headers.get(IDENTITY_HEADER)
        self._requester = _requester(request, pack, registry, candidate) if request else None
        self.pack = pack.preferring([self._requester])  # whose key a claim would bind
        purpose = candidate_purpose(pack.digest) if candidate else pack.digest
        audiences = [audience_of(registry), audience_of(registry, purpose)]
        self._claims = access.issuers.claims_of(token, audiences) if token else None

    def check(self, view: View) -> Job | None:
        """Refuse what may not publish now; the CI job if one does."""
        pack, owner = self.pack, ownership_in(view, self.pack.manifest.owner)
        if self._claims:
            return _job(self._claims, owner, pack)
        if view.pack_digest(pack.manifest.pin) == pack.digest:
            return None  # It would change nothing.
        if self._requester not in (owner.keys if owner else [pack.signer]):
            revoked = owner and self._requester in owner.revoked
            by = "a revoked key" if revoked else "no key"
            message = f"{by} of {pack.manifest.owner} asks to publish {pack.manifest.pin} here"
            _refuse(message, "run `scellis publish` where a key of the owner is")
        if not owner and self._access.guards_claims:
            _invited(self._access, self._invitation)
        return None

    def counts_once(self, *, claiming: bool) -> bool:
        return bool(self._claims) or (claiming and self._access.guards_claims)

    def spend(self, job: Job | None) -> None:
        """Use up the job's token, or the invitation."""
        pack, spend = self.pack, self._access.grants.spend
        if job and (claims := self._claims):
            self._hold_to_first_id(job, claims)
            if not spend(f"{claims['iss']}#{claims['jti']}", pack.digest):
                _refuse("the OIDC token was used for another Pack", "get a new one")
        else:
            admit_claim(self._access, self._invitation, pack.manifest.owner, pack.signer)

    def _hold_to_first_id(self, job: Job, claims: Mapping[str, Any]) -> None:
        """A repository's name can pass to a stranger. Unless the owner has bound its id, the
        first publish does."""
        owner, spend = self.pack.manifest.owner, self._access.grants.spend
        for claim in (each for each in REPOSITORY_IDS if each not in job.claims):
            if not spend(f"{owner} {job.repository} {claim}", found := str(claims.get(claim))):
                message = f"{job.repository} has another {claim} than at its first publish"
                trust = f"scellis key trust {owner} REPOSITORY --claim {claim}={found:.40}"
                _refuse(message, f"if it is still the owner's, a holder of its key runs `{trust}`")


def admit_claim(access: Access, invitation: str | None, owner: str, key: str) -> None:
    """Where claims are guarded, use up the invitation on this owner and key."""
    if access.guards_claims:
        once = _invited(access, invitation).hash
        if not access.grants.spend(once, f"{owner} {key}"):
            _refuse("the invitation was used for another owner or key", _INVITE)


def _invited(access: Access, invitation: str | None) -> Grant:
    if not invitation:
        _refuse("claiming an owner in this registry needs an invitation", _INVITE)
    grant = access.grants.find(invitation)
    if grant is None or grant.scope != "invitation":
        _refuse("the invitation is unknown, revoked or past its date", _INVITE)
    return grant


def _requester(header: str, pack: Pack, registry: str, candidate: bool) -> str:
    try:
        signed = msgspec.json.decode(base64.b64decode(header), type=Signed)
    except (ValueError, RecursionError):
        raise ScellisError.of("input", f"{REQUEST_HEADER} is not a signed request") from None
    form: type[CandidateRequest | PublishRequest] = (
        CandidateRequest if candidate else PublishRequest
    )
    request = open_request(form, signed, registry)
    if request.manifest != pack.digest:
        _refuse("the request was signed for another Pack")
    if request.expires < time.time():
        _refuse("the request to publish has expired", "check your clock, and publish again")
    return signed.signer


def _job(claims: Mapping[str, Any], owner: Ownership | None, pack: Pack) -> Job:
    repository = repository_in(claims)
    if not (binding := owner and owner.bindings.get(repository)):
        hint = f"a holder of its key can run `scellis key trust {pack.manifest.owner} REPOSITORY`"
        _refuse(f"{pack.manifest.owner} doesn't trust {str(repository)!r:.600}", hint)
    for claim, wanted in binding.claims.items():
        if claims.get(claim) != wanted:
            _refuse(f"the owner trusts {repository} only where the claim {claim!r} is {wanted!r}")
    return Job(repository, {"sub": claims["sub"], **binding.claims})


def _refuse(message: str, hint: str | None = None) -> NoReturn:
    raise ScellisError.of("forbidden", message, hint)
