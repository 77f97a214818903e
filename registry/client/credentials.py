"""Who publishes from this machine: the owner's key file, or a CI job with its OIDC token."""

import os
import time
from pathlib import Path
from urllib.parse import urlencode

import msgspec
from msgspec import Struct

from scellis.entities.errors import ScellisError
from scellis.packs.keys import Key, key_path, load_key
from scellis.registry.client.tokens import checked_token
from scellis.registry.protocol.permits import (
    IDENTITY_HEADER,
    INVITATION_HEADER,
    PublishRequest,
    as_header,
    audience_of,
)
from scellis.registry.protocol.signing import sign_request

REQUEST_SECONDS = 3600

_TOKEN, _INVITATION = "SCELLIS_OIDC_TOKEN", "SCELLIS_INVITATION"
_GITHUB_URL, _GITHUB_TOKEN = "ACTIONS_ID_TOKEN_REQUEST_URL", "ACTIONS_ID_TOKEN_REQUEST_TOKEN"


class JobKey(Key):
    """Made for one publish from CI, and never stored."""


class _GitHubAnswer(Struct):
    value: str


def can_publish(home: Path, owner: str) -> bool:
    in_ci = os.environ.get(_TOKEN) or os.environ.get(_GITHUB_URL)
    return bool(in_ci) or key_path(home, owner).exists()


def publishing_key(home: Path, owner: str) -> Key:
    """The owner's key file, or without one a CI job's identity."""
    if can_publish(home, owner) and not key_path(home, owner).exists():
        return JobKey.generate()
    return load_key(home, owner)


def request_header(digest: str, registry: str, key: Key) -> dict[str, str]:
    request = PublishRequest(registry, digest, int(time.time()) + REQUEST_SECONDS)
    return as_header(msgspec.json.encode(sign_request(request, key)))


def publish_headers(digest: str, url: str, registry: str, key: Key) -> dict[str, str]:
    headers = request_header(digest, registry, key)
    if isinstance(key, JobKey):
        headers[IDENTITY_HEADER] = identity_token(url, registry, digest)
    else:
        headers |= invitation_header(url)
    return headers


def invitation_header(url: str) -> dict[str, str]:
    invitation = os.environ.get(_INVITATION)
    return {INVITATION_HEADER: checked_token(invitation, url, _INVITATION)} if invitation else {}


def identity_token(url: str, registry: str, purpose: str) -> str:
    """This CI job's OIDC token: the one that it was given, else a new one for this purpose."""
    return checked_token(os.environ.get(_TOKEN) or _github_token(registry, purpose), url, _TOKEN)


def _github_token(registry: str, digest: str) -> str:
    from scellis.registry.client.oidc import fetch_json

    url, bearer = os.environ[_GITHUB_URL], os.environ.get(_GITHUB_TOKEN, "")
    if not (bearer and bearer.isprintable()):
        hint = "give the job `permissions: id-token: write`"
        raise ScellisError.of("forbidden", f"{_GITHUB_TOKEN} doesn't hold a token", hint)
    query = urlencode({"audience": audience_of(registry, digest)})
    url += ("&" if "?" in url else "?") + query
    return fetch_json(url, _GitHubAnswer, {"Authorization": f"Bearer {bearer}"}).value
