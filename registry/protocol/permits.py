"""What goes beside a Pack, to show that its owner wants it in this registry.

A Pack's own signature holds anywhere, and its file may be public. So a publish also needs a request
that names the Pack and one registry, signed by a key of the owner or backed by a CI job's token.
"""

import base64

from scellis.registry.protocol.checkpoints import origin_of
from scellis.registry.protocol.signing import Request

REQUEST_HEADER = "Scellis-Request"
INVITATION_HEADER = "Scellis-Invitation"
IDENTITY_HEADER = "Scellis-Identity"


class PublishRequest(Request, frozen=True):
    kind = "publish"

    manifest: str  # its digest
    expires: int


def as_header(signed: bytes) -> dict[str, str]:
    return {REQUEST_HEADER: base64.b64encode(signed).decode()}


def audience_of(registry: str, purpose: str | None = None) -> str:
    """Of an OIDC token. With a Pack's digest, one that leaks can publish nothing but that Pack."""
    return origin_of(registry) + (f"/{purpose}" if purpose else "")
