"""The Studio's server: on loopback only, with a token that lasts as long as it does."""

import secrets
import socket
from collections.abc import Callable

import uvicorn

from scellis.registry.server.serving import listen_on, on_signals, plain_config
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
    hint = "stop the other Studio, or pass --port; a browser has a key for each port"
    return listen_on(_HOST, port, hint)


def server_for(workspace: Workspace, listener: socket.socket) -> tuple[uvicorn.Server, str]:
    """The token is in the address's fragment, which a browser sends to nobody."""
    token = secrets.token_urlsafe(32)
    config = plain_config(
        create_app(workspace, token),
        proxy_headers=False,
        timeout_graceful_shutdown=_GRACE_SECONDS,
    )
    return uvicorn.Server(config), f"http://{_HOST}:{listener.getsockname()[1]}/#token={token}"
