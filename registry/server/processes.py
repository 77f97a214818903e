"""Several processes that serve one listening socket, and the parent that keeps them running.

A child writes one line to its stdout: the registry's key, or its refusal. It stops gracefully when
its stdin closes, so none outlives a parent that was killed.
"""

import logging
import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable

import msgspec
from prometheus_client.multiprocess import mark_process_dead

from scellis.entities.errors import Problem, ScellisError
from scellis.registry.server.metrics import FOLDER_VARIABLE
from scellis.registry.server.observing import tell
from scellis.registry.server.serving import on_signals, serve_on
from scellis.registry.server.settings import Settings

_CHECK_SECONDS = 0.5


def supervise(settings: Settings, listener: socket.socket, ready: Callable[[str], None]) -> None:
    stopping = threading.Event()
    on_signals(stopping.set)
    with tempfile.TemporaryDirectory(prefix="scellis-metrics-") as folder:
        children = [_Child(settings, listener, folder)]
        try:
            key = children[0].key()  # alone, since it may create the key and the index
            children += [_Child(settings, listener, folder) for _ in range(settings.workers - 1)]
            for child in children[1:]:
                child.key()
            ready(key)
            while not stopping.wait(_CHECK_SECONDS):
                for place, child in enumerate(children):
                    if (status := child.process.poll()) is not None:
                        tell("process ended", logging.ERROR, pid=child.process.pid, status=status)
                        child.stop()
                        mark_process_dead(child.process.pid, folder)  # type: ignore[no-untyped-call]
                        children[place] = _Child(settings, listener, folder)
        finally:
            listener.close()
            for child in children:
                child.stop()
            for child in children:
                child.process.wait()


class _Child:
    def __init__(self, settings: Settings, listener: socket.socket, metrics: str) -> None:
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, str(listener.fileno())],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            pass_fds=[listener.fileno()],
            env=os.environ | {FOLDER_VARIABLE: metrics},
        )
        assert self.process.stdin and self.process.stdout
        self._orders, self._reports = self.process.stdin, self.process.stdout
        self._orders.write(msgspec.json.encode(settings) + b"\n")
        self._orders.flush()

    def key(self) -> str:
        if not (line := self._reports.readline()):
            raise ScellisError.of("failed", "a serving process ended as it started")
        report: str | list[Problem] = msgspec.json.decode(line, type=str | list[Problem])
        if isinstance(report, list):
            raise ScellisError(*report)
        return report

    def stop(self) -> None:
        self._orders.close()
        self._reports.close()


def _report(what: object) -> None:
    os.write(sys.stdout.fileno(), msgspec.json.encode(what) + b"\n")


def _stop_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os.kill(os.getpid(), signal.SIGTERM)


def _main() -> None:
    settings = msgspec.json.decode(sys.stdin.buffer.readline(), type=Settings)
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    try:
        serve_on(settings, socket.socket(fileno=int(sys.argv[1])), _report)
    except ScellisError as error:
        tell("process can't start", logging.ERROR, errors=error.errors)
        _report(error.problems)
        sys.exit(1)


if __name__ == "__main__":
    _main()
