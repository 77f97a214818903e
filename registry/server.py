"""Starting and stopping a registry.

Its folder holds `registry.key`, which signs checkpoints, and `storage/`: together they are the
registry. `index.sqlite` and `receipts/` are caches.
"""

import asyncio
import math
import os
import signal
import socket
import sqlite3
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import uvicorn

from scellis.entities.errors import ScellisError
from scellis.packs.keys import Key
from scellis.registry.app import create_app
from scellis.registry.log import Log
from scellis.registry.objects import Objects
from scellis.registry.services import Services, open_services
from scellis.registry.settings import Settings
from scellis.registry.storage import FolderStorage

HOST = "127.0.0.1"
GRACE_SECONDS = 5


def _announce(url: str, key: str) -> None:
    print(f"Serving at {url} with the key {key}", flush=True)


def serve(settings: Settings, ready: Callable[[str, str], None] = _announce) -> None:
    """Serve until SIGINT or SIGTERM. Port 0 takes a free one. `ready` gets the URL and the key."""
    if not 0 < settings.run_seconds < math.inf:
        message = f"a run's time limit must be positive, not {settings.run_seconds}"
        raise ScellisError.of("input", message)
    with _listen(settings.port) as listener, open_services(settings) as services:
        server = _Server(services)
        if threading.current_thread() is threading.main_thread():
            # uvicorn raises the signal again once it has stopped, to the earlier handler.
            for each in (signal.SIGINT, signal.SIGTERM):
                signal.signal(each, lambda *_: setattr(server, "should_exit", True))
        ready(f"http://{HOST}:{listener.getsockname()[1]}", services.log.public_key)
        server.run([listener])


def open_log(data: Path) -> Log:
    """Open the registry in a folder, or make one there."""
    try:
        data.mkdir(parents=True, exist_ok=True)
        objects = Objects(FolderStorage(data / "storage"))
        return Log(objects, data / "index.sqlite", _signing_key(data / "registry.key", objects))
    except (OSError, sqlite3.Error) as error:
        message = f"can't keep a registry in {data}: {error}"
        raise ScellisError.of("failed", message, "choose another folder with --data") from None


class _Server(uvicorn.Server):
    def __init__(self, services: Services) -> None:
        config = uvicorn.Config(
            create_app(services),
            lifespan="off",
            ws="none",
            log_level="warning",
            access_log=False,
            proxy_headers=False,
            timeout_graceful_shutdown=GRACE_SECONDS,
        )
        super().__init__(config)
        self._workers = services.reviews, services.runs

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """End the workers first, or a request that waits for one would hold up the exit."""
        for each in self._workers:
            await asyncio.to_thread(each.close)
        await super().shutdown(sockets)


def _listen(port: int) -> socket.socket:
    try:
        listener = socket.create_server((HOST, port), backlog=2048)
    except (OSError, OverflowError) as error:
        reason = os.strerror(error.errno) if isinstance(error, OSError) and error.errno else error
        message = f"can't listen on {HOST}:{port}: {reason}"
        raise ScellisError.of("failed", message, "choose another --port; 0 takes any") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _signing_key(path: Path, objects: Objects) -> Key:
    if not path.exists():
        if objects.batch(0):
            message = f"{path} is missing, and clients trust this log under no other key"
            raise ScellisError.of("integrity", message, "restore it from a backup")
        with suppress(FileExistsError):
            Key.generate().save(path)
    return Key.load(path)
