"""Opening a process's first connection while the HTTP library is still being imported."""

import os
import socket
from contextlib import suppress
from threading import Thread
from urllib.parse import urlsplit

CONNECT_SECONDS = 10

Address = tuple[str, int]


class _Call(Thread):
    def __init__(self, address: Address) -> None:
        super().__init__(daemon=True)
        self._address = address
        self.connection: socket.socket | None = None

    def run(self) -> None:
        with suppress(OSError, UnicodeError):  # The library tries again, and says what is wrong.
            connection = socket.create_connection(self._address, CONNECT_SECONDS)
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self.connection = connection


_calls: dict[Address, _Call] = {}


def proxy_is_set() -> bool:
    return any(name.lower() in ("http_proxy", "https_proxy", "all_proxy") for name in os.environ)


def dial(url: str) -> None:
    """Nothing is sent. Where a proxy may have to be used, nothing is done."""
    if not proxy_is_set():
        parts = urlsplit(url)
        address = parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80)
        (call := _Call(address)).start()
        _calls[address] = call


def dialled(address: Address) -> socket.socket | None:
    """The connection that `dial` opened, once."""
    if call := _calls.pop(address, None):
        call.join()
        return call.connection
    return None
