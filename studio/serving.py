"""The Studio's server: on loopback only, with a token that lasts as long as it does."""

import secrets
import socket
from collections.abc import Callable

import uvicorn

from scellis.entities.errors import ScellisError
from scellis.registry.server.serving import on_signals, plain_config
from scellis.studio.app import create_app
from scellis.workspace import Workspace

_HOST = "127.0.0.1"
_GRACE_SECONDS = 2


def serve(workspace: Workspace, port: int, ready: Callable[[str], None]) -> None:
    """Serve until SIGINT or SIGTERM. `ready` gets the address to open."""
    with listen(port) as listener:
        server, url = server_for(workspace, listener)
        on_signals(lambda: setattr(server, "should_exit", True))
        ready(url)
        server.run([listener])


def listen(port: int) -> socket.socket:
    """Never another port instead: the browser's key belongs to this one's origin."""
    try:
        listener = socket.create_server((_HOST, port))
    except OSError as error:
        reason = str(error.strerror).partition(" (while")[0]
        hint = "stop the other Studio, or pass --port; a browser has a key for each port"
        raise ScellisError.of("failed", f"can't listen on {_HOST}:{port}: {reason}", hint) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def server_for(workspace: Workspace, listener: socket.socket) -> tuple[uvicorn.Server, str]:
    """The token is in the address's fragment, which a browser sends to nobody."""
    token = secrets.token_urlsafe(32)
    config = plain_config(
        create_app(workspace, token),
        proxy_headers=False,
        timeout_graceful_shutdown=_GRACE_SECONDS,
    )
    return uvicorn.Server(config), f"http://{_HOST}:{listener.getsockname()[1]}/#token={token}"
