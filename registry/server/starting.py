"""Starting a registry. Its settings are checked and its port is taken before any write."""

import logging
import math
import os
import socket
import ssl
from collections.abc import Callable
from ipaddress import ip_network

from scellis.entities.errors import ScellisError
from scellis.registry.server.guard import Guard
from scellis.registry.server.observing import log_to_stderr, tell
from scellis.registry.server.processes import supervise
from scellis.registry.server.rates import Rates, ReportRate
from scellis.registry.server.serving import serve_on
from scellis.registry.server.settings import Settings


def serve(settings: Settings, ready: Callable[[str, str], None]) -> None:
    """Serve until SIGINT or SIGTERM. Port 0 takes a free one. `ready` gets the URL and the key."""
    _check(settings)
    with _listen(settings.host, settings.port) as listener:
        host, port = listener.getsockname()[:2]
        scheme = "https" if settings.tls_cert else "http"
        url = f"{scheme}://{f'[{host}]' if ':' in host else host}:{port}"

        def announce(key: str) -> None:
            if settings.strict and not (settings.public_url or url).startswith("https:"):
                tell("tokens cross the network unencrypted; see --tls-cert", logging.WARNING)
            ready(url, key)

        log_to_stderr()
        (serve_on if settings.workers == 1 else supervise)(settings, listener, announce)


def _check(settings: Settings) -> None:
    for option, seconds in (("timeout", settings.run_seconds), ("grace", settings.grace_seconds)):
        if not 0 < seconds < math.inf:
            raise ScellisError.of(
                "input", f"--{option} is a number of seconds above 0, not {seconds}"
            )
    if settings.workers > 1 and os.name != "posix":
        raise ScellisError.of("input", "--workers needs Linux or macOS", "start several registries")
    for proxy in settings.proxies:
        try:
            ip_network(proxy)
        except ValueError as error:
            hint = "write it like 10.0.0.7 or 10.0.0.0/24"
            raise ScellisError.of("input", f"--proxy: {error}", hint) from None
    if settings.proxies and not settings.strict:
        message = "behind a proxy, others could claim owners and run code as if they were local"
        raise ScellisError.of("input", message, "declare the registry's URL with --public-url")
    Guard(settings)
    Rates(settings)
    ReportRate(settings)
    if settings.tls_cert or settings.tls_key:
        _check_certificate(settings.tls_cert, settings.tls_key)


def _check_certificate(certificate: str | None, key: str | None) -> None:
    hint = "give --tls-cert a PEM chain, and --tls-key its key without a passphrase"
    if not certificate:
        raise ScellisError.of("input", "--tls-key needs a certificate", hint)
    try:
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, key, password="")
    except OSError as error:
        message = f"can't use the certificate {certificate} with its key: {error.strerror}"
        raise ScellisError.of("input", message, hint) from None


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, OverflowError, TypeError) as error:
        reason = str(getattr(error, "strerror", error)).partition(" (while")[0]
        message = f"can't listen on {host}:{port}: {reason}"
        raise ScellisError.of("failed", message, "check --host and --port; 0 takes any") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
