"""What a test needs to speak for an owner without the client."""

from scellis.registry.credentials import request_header


def signed_for(url, pack):
    """The headers with which a running registry takes this Pack's archive."""
    return request_header(pack.digest, url.key, pack.key)
