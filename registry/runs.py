"""Runs on behalf of a request: published entities only, no effects, and a time limit."""

import math
from collections.abc import Iterable
from functools import lru_cache
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec import Struct

from scellis.entities.errors import ScellisError
from scellis.registry.describe import nodes_of
from scellis.registry.log import Log
from scellis.registry.refusals import BusyError
from scellis.registry.wire import decode_request
from scellis.resolver.closure import Closure

if TYPE_CHECKING:
    from scellis.engine.run import Engine

RESULT_VALUES = 1 << 24


class RunRequest(Struct, forbid_unknown_fields=True):
    ref: str
    inputs: dict[str, Any] = {}
    attrs: dict[str, Any] | None = None


class Runs:
    """Serves one request at a time. The engine, and NumPy with it, loads for the first."""

    def __init__(self, log: Log, receipts: Path, seconds: float) -> None:
        self._log, self._receipts, self._seconds = log, receipts, seconds
        self._engine: Engine | None = None
        self._closed = False
        self._closure = lru_cache(maxsize=64)(self._load_closure)

    def run(self, body: bytes) -> bytes:
        try:
            if not self._closed:
                return self._run(body)
        except Exception:
            if not self._closed:  # Else it failed because its worker was ended.
                raise
        raise BusyError.of("failed", "the registry is shutting down", "try again later")

    def close(self) -> None:
        self._closed = True
        if self._engine:
            self._engine.close()

    def _run(self, body: bytes) -> bytes:
        from scellis.engine.results import to_document
        from scellis.engine.run import Engine

        request = decode_request(body, RunRequest)
        view = self._log.view()
        pin = view.resolve(request.ref)
        self._engine = self._engine or Engine(receipts=self._receipts)
        closure, attrs = self._closure(pin, view.size), request.attrs or {}
        result = self._engine.run(closure, pin, request.inputs, attrs, timeout=self._seconds)
        _check_size(result.outputs.values())
        return msgspec.json.encode(to_document(result))

    def _load_closure(self, pin: str, _log_size: int) -> Closure:
        """Cached until the log grows, since a tier may have changed then."""
        view = self._log.view()
        return Closure(nodes_of(view.releases([pin])), view.read)


def _check_size(outputs: Iterable[object]) -> None:
    """A small request can ask for a huge tensor, which as JSON would fill the server's memory."""
    shapes = (getattr(each, "shape", ()) for each in outputs)
    if sum(math.prod(takewhile(bool, shape)) for shape in shapes) > RESULT_VALUES:
        message = f"the answer to a run holds at most {RESULT_VALUES:,} values"
        raise ScellisError.of("limit", message, "run it on your machine with `scellis run`")
