"""Keeps web pages out. The server runs code, and any page can send requests to loopback."""

import re

from starlette.datastructures import Headers

from scellis.entities.errors import ScellisError

_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:[0-9]{1,5})?")


def check_host_and_origin(headers: Headers) -> None:
    """A foreign Host is a rebound DNS name, and a foreign Origin is another site's script.

    The port is free, so that a proxy or a tunnel can stand in front.
    """
    host = ",".join(headers.getlist("host")).lower()
    if not _LOOPBACK.fullmatch(host):
        message = f"this registry doesn't answer to the host name {host!r:.200}"
        raise ScellisError.of("forbidden", message, "call it 127.0.0.1 or localhost")
    for origin in headers.getlist("origin"):
        if origin.lower() != f"http://{host}":
            message = f"this registry doesn't answer pages from {origin!r:.200}"
            raise ScellisError.of("forbidden", message)
