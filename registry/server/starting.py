"""Starting a registry. Its settings are checked and its port is taken before any write."""

import math
import os
import ssl
from collections.abc import Callable
from functools import partial
from ipaddress import ip_network

from scellis.entities.errors import ScellisError
from scellis.registry.server.guard import Guard
from scellis.registry.server.observing import log_to_stderr
from scellis.registry.server.processes import supervise
from scellis.registry.server.rates import Rates, ReportRate
from scellis.registry.server.serving import listen_on, serve_on
from scellis.registry.server.settings import Settings


def serve(settings: Settings, ready: Callable[[str, str], None]) -> None:
    """Serve until SIGINT or SIGTERM. Port 0 takes a free one. `ready` gets the URL and the key."""
    _check(settings)
    hint = "check --host and --port; 0 takes any"
    with listen_on(settings.host, settings.port, hint) as listener:
        host, port = listener.getsockname()[:2]
        scheme = "https" if settings.tls_cert else "http"
        url = f"{scheme}://{f'[{host}]' if ':' in host else host}:{port}"
        log_to_stderr()
        (serve_on if settings.workers == 1 else supervise)(settings, listener, partial(ready, url))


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
    if settings.private and settings.in_the_clear:
        message = "a private registry needs tokens, which would cross the network unencrypted"
        hint = "pass --tls-cert, or put it behind a proxy and give an https --public-url"
        raise ScellisError.of("input", message, hint)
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
