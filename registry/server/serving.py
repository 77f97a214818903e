"""One process's HTTP server, from opening the registry to a graceful end."""

import asyncio
import signal
import socket
import threading
from collections.abc import Callable
from typing import Any

import uvicorn
from starlette.types import ASGIApp

from scellis.entities.errors import ScellisError
from scellis.registry.pages.highlighting import compile_lexers
from scellis.registry.pages.rendering import catalog
from scellis.registry.server import heap
from scellis.registry.server.app import create_app
from scellis.registry.server.observing import log_to_stderr, tell
from scellis.registry.server.services import Services, open_services
from scellis.registry.server.settings import Settings

_LAST_ANSWERS_SECONDS = 2  # after the grace, for the refusals of the runs that it ended
_TICKS_PER_TRIM = 100  # uvicorn ticks ten times a second


def serve_on(settings: Settings, listener: socket.socket, ready: Callable[[str], None]) -> None:
    """`ready` gets the registry's key."""
    heap.share_one()
    log_to_stderr()
    with open_services(settings) as services:
        server = _Server(services)
        # uvicorn raises the signal again once it has stopped, to the earlier handler.
        on_signals(lambda: setattr(server, "should_exit", True))
        catalog().compile()  # now, rather than for the first visitor
        compile_lexers()
        ready(services.log.public_key)
        server.run([listener])


def listen_on(host: str, port: int, hint: str) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, OverflowError, TypeError) as error:
        reason = str(getattr(error, "strerror", error)).partition(" (while")[0]
        raise ScellisError.of("failed", f"can't listen on {host}:{port}: {reason}", hint) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def on_signals(stop: Callable[[], None]) -> None:
    if threading.current_thread() is threading.main_thread():
        for each in (signal.SIGINT, signal.SIGTERM):
            signal.signal(each, lambda *_: stop())


def plain_config(app: ASGIApp, **options: Any) -> uvicorn.Config:
    """HTTP alone, with no access log or banner of uvicorn's own."""
    return uvicorn.Config(
        app,
        interface="asgi3",
        lifespan="off",
        ws="none",
        log_config=None,
        log_level="warning",
        access_log=False,
        server_header=False,
        **options,
    )


class _Server(uvicorn.Server):
    def __init__(self, services: Services) -> None:
        settings = services.settings
        config = plain_config(
            create_app(services),
            proxy_headers=bool(settings.proxies),
            forwarded_allow_ips=list(settings.proxies),
            ssl_certfile=settings.tls_cert,
            ssl_keyfile=settings.tls_key,
            timeout_graceful_shutdown=int(settings.grace_seconds) + 1 + _LAST_ANSWERS_SECONDS,
        )
        super().__init__(config)
        self._services = services

    async def on_tick(self, counter: int) -> bool:
        if counter % _TICKS_PER_TRIM == 0:
            heap.trim()
        return await super().on_tick(counter)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Requests in flight finish. Proofs resume at the next start, so nothing waits for them."""
        services = self._services
        tell("stopping", requests=len(self.server_state.tasks))
        services.runs.drain()
        asyncio.get_running_loop().call_later(services.settings.grace_seconds, services.runs.close)
        await asyncio.gather(asyncio.to_thread(services.reviews.close), super().shutdown(sockets))
        services.runs.close()
