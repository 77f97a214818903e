"""The Studio's server: on loopback only, with an origin and a token that last as long as it."""

import secrets
import socket
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

import uvicorn

from scellis.registry.server.serving import listen_on, on_signals, plain_config
from scellis.studio.app import create_app
from scellis.studio.origins import new_origin
from scellis.workspace import Workspace

_GRACE_SECONDS = 2


def serve(workspace: Workspace, port: int, ready: Callable[[str], None]) -> None:
    """Serve until SIGINT or SIGTERM. `ready` gets the address to open."""
    with listen(port) as listeners:
        server, url = server_for(workspace, listeners[0].getsockname()[1])
        on_signals(lambda: setattr(server, "should_exit", True))
        ready(url)
        server.run(listeners)


@contextmanager
def listen(port: int) -> Iterator[list[socket.socket]]:
    """Never another port instead: the browser's key is stored for this one.

    A browser tries both loopback addresses for the page's name, so neither is left to others.
    """
    hint = "stop the other Studio, or pass --port; a browser has a key for each port"
    with ExitStack() as stack:
        listeners = [stack.enter_context(listen_on("127.0.0.1", port, hint))]
        if _has_ipv6():
            port = listeners[0].getsockname()[1]
            listeners.append(stack.enter_context(listen_on("::1", port, hint)))
        yield listeners


def _has_ipv6() -> bool:
    try:
        with socket.socket(socket.AF_INET6) as probe:
            probe.bind(("::1", 0))
    except OSError:
        return False
    return True


def server_for(workspace: Workspace, port: int) -> tuple[uvicorn.Server, str]:
    """The token is in the address's fragment, which a browser sends to nobody."""
    token = secrets.token_urlsafe(32)
    config = plain_config(
        create_app(workspace, token),
        proxy_headers=False,
        timeout_graceful_shutdown=_GRACE_SECONDS,
    )
    return uvicorn.Server(config), f"{new_origin(port)}/#token={token}"
