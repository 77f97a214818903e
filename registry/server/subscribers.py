"""The server's check of a subscriber's request: who sent it, whether they may, and how often."""

import time
from collections.abc import Mapping
from typing import NoReturn, TypeVar

from scellis.entities.errors import ScellisError
from scellis.registry.protocol import relay as wire
from scellis.registry.protocol.ownership import ownership_in
from scellis.registry.protocol.permits import IDENTITY_HEADER, audience_of
from scellis.registry.protocol.signing import Signed, open_request
from scellis.registry.relay.entries import owner_of_pack
from scellis.registry.relay.reporting import check_assignee, check_listed, step_of
from scellis.registry.server.issuers import REPOSITORY_IDS, repository_in
from scellis.registry.server.services import Services

R = TypeVar("R", bound=wire.JobRequest)


def take_report(signed: Signed, headers: Mapping[str, str], services: Services) -> wire.Job:
    report, identity = _identified(wire.Report, signed, headers, services)
    with services.relay.journal.state() as state:
        check_listed(state, identity)
    services.reports.count(identity)
    services.relay.journal.append(lambda state: step_of(state, report, identity, time.time()))
    return services.relay.job(report.job)


def permitted_download(
    signed: Signed, headers: Mapping[str, str], services: Services
) -> wire.Subject:
    """For the job's subscriber, and for the Pack's owner, who may want to reproduce a failure."""
    download, identity = _identified(wire.Download, signed, headers, services)
    job = services.relay.job(download.job)
    owner = ownership_in(services.log.view(), owner_of_pack(job.vouched.subject.pack))
    if not (owner and identity in owner.keys):
        with services.relay.journal.state() as state:
            check_assignee(state, job, identity)
    services.reports.count(identity)
    return job.vouched.subject


def _identified(
    form: type[R], signed: Signed, headers: Mapping[str, str], services: Services
) -> tuple[R, str]:
    """The request, and the key or the repository that it is proven to come from."""
    request = open_request(form, signed, services.log.public_key)
    if not time.time() <= request.expires <= time.time() + wire.REQUEST_SECONDS:
        message = f"the request has expired, or lasts for over {wire.REQUEST_SECONDS} seconds"
        _refuse(message, "check your clock")
    token = headers.get(IDENTITY_HEADER)
    return request, _repository(token, signed.signer, services) if token else signed.signer


def _repository(token: str, signer: str, services: Services) -> str:
    """A token serves one key: the one in its audience, or else the first that it came with."""
    registry, access = services.log.public_key, services.access
    bound = audience_of(registry, wire.relay_purpose(signer))
    claims = access.issuers.claims_of(token, [bound, audience_of(registry, wire.relay_purpose())])
    # Whoever can open a branch or a pull request gets tokens too. GitLab's full ref is `ref_path`.
    identity = f"{repository_in(claims)}@{claims.get('ref_path', claims.get('ref'))}"
    with services.relay.journal.state() as state:
        check_listed(state, identity)  # first, so that strangers cause no write
        listing = f"{identity} {state.listed_since[identity]}"
    # A repository's name can pass to a stranger, so its first request binds its id.
    ids = " ".join(str(claims.get(claim)) for claim in REPOSITORY_IDS)
    if not access.grants.spend(listing, ids):
        hint = "if it is still the subscriber's, the operator unsubscribes and subscribes it again"
        _refuse(f"{identity} has another repository id than at its first request", hint)
    once = f"{claims['iss']}#{claims['jti']}"
    if claims["aud"] not in (bound, [bound]) and not access.grants.spend(once, signer):
        _refuse("the OIDC token was used with another key", "get a new one")
    return identity


def _refuse(message: str, hint: str) -> NoReturn:
    raise ScellisError.of("forbidden", message, hint)
