"""Keeps web pages out. The server runs code, and any page can send requests to any address."""

import re
from urllib.parse import urlsplit

from starlette.datastructures import Headers

from scellis.entities.errors import ScellisError
from scellis.registry.protocol.routes import normal_url
from scellis.registry.server.settings import Settings

_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([^:,\[\]]+))(?::[0-9]{1,5})?")
_FORWARDING = ("forwarded", "x-forwarded-for", "x-forwarded-host", "x-real-ip")
_ADDRESS = re.compile(r"[0-9.]+|.*:.*")


class Guard:
    """A foreign Host is a rebound DNS name, and a foreign Origin is another site's script.

    The port is free, so that a tunnel can stand in front. An address can't be rebound, and a load
    balancer's health check uses one, so a registry that others reach answers to any.
    """

    def __init__(self, settings: Settings) -> None:
        self._exposed = settings.strict
        self._names = {"127.0.0.1", "::1", "localhost", settings.host.lower()}
        self._scheme = "https" if settings.tls_cert else "http"
        self._public_origin = None
        if settings.public_url is not None:
            public = urlsplit(normal_url(settings.public_url))
            self._names.add(public.hostname or "")
            self._public_origin = f"{public.scheme}://{public.netloc}"

    def check(self, headers: Headers) -> None:
        host = ",".join(headers.getlist("host")).lower()
        if not self._answers_to(host):
            message = f"this server doesn't answer to the host name {host!r:.200}"
            hint = "call it by its address; its operator can declare a name with --public-url"
            raise ScellisError.of("forbidden", message, hint)
        if not self._exposed and any(name in headers for name in _FORWARDING):
            message = "a proxy passed this request on, and this server trusts only its own machine"
            hint = "call it directly; its operator can open it to others with --public-url"
            raise ScellisError.of("forbidden", message, hint)
        for origin in headers.getlist("origin"):
            if origin.lower() not in (f"{self._scheme}://{host}", self._public_origin):
                message = f"this server doesn't answer pages from {origin!r:.200}"
                raise ScellisError.of("forbidden", message)

    def _answers_to(self, host: str) -> bool:
        if not (parts := _HOST.fullmatch(host)):
            return False
        name = parts[1] or parts[2]
        return name in self._names or (self._exposed and bool(_ADDRESS.fullmatch(name)))
