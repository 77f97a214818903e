"""Runs on behalf of requests: published entities only, no effects, in a bounded pool of workers."""

import math
from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

import anyio
import msgspec
from anyio.to_thread import run_sync
from msgspec.structs import replace

from scellis.engine.pictures import picture_of
from scellis.engine.results import RunResult, to_document
from scellis.entities.errors import ScellisError
from scellis.entities.limits import MIB
from scellis.registry.ledger.log import Log
from scellis.registry.ledger.refusals import BusyError
from scellis.registry.protocol.describe import nodes_of
from scellis.registry.protocol.run_messages import (
    RunRequest,
    answer_as_tensors,
    refuse_effects,
    values_in,
)
from scellis.registry.server import metrics
from scellis.registry.server.settings import Settings
from scellis.resolver.closure import Closure

if TYPE_CHECKING:
    from scellis.engine.run import Engine

JSON_VALUES = 1 << 24
HELD_REQUESTS = 8  # of the largest size; the bodies of all runs together get this much memory
ANSWER_REQUESTS = 4  # an answer in safetensors may be as large as this many requests


class Runs:
    """Each worker belongs to an engine, which loads, and NumPy with it, when it is first needed."""

    def __init__(self, log: Log, receipts: Path, settings: Settings) -> None:
        self._log, self._receipts, self._settings = log, receipts, settings
        self.request_bytes = settings.run_request_mib * MIB
        self._engines: list[Engine] = []
        # By device. Each is a stack, so that the warmest is taken.
        self._idle: dict[str, list[Engine]] = defaultdict(list)
        self._turns = anyio.CapacityLimiter(settings.run_workers)
        self._admitted = self._held = 0
        self._draining = self._closed = False
        self._closure = lru_cache(maxsize=64)(self._load_closure)

    @asynccontextmanager
    async def receiving(self, chunks: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
        """A request's body, which counts against the queue's memory from its first byte."""
        self._check_room()
        body = bytearray()
        try:
            async for chunk in chunks:
                if self._held + len(chunk) > (most := HELD_REQUESTS * self.request_bytes):
                    raise _busy(f"at most {most // MIB:,} MiB of runs can wait")
                self._held += len(chunk)
                body += chunk
            yield bytes(body)
        finally:
            self._held -= len(body)

    async def run(self, decode: Callable[[], RunRequest], as_tensors: bool) -> bytes:
        """Wait for a worker. The threads are the pool's own, so runs never hold up a read."""
        self._check_room()
        self._admitted += 1
        try:
            with metrics.RUNS.track_inprogress():
                return await run_sync(self._answer, decode, as_tensors, limiter=self._turns)
        finally:
            self._admitted -= 1

    def drain(self) -> None:
        """Start no further run."""
        self._draining = True

    def close(self) -> None:
        self._draining = self._closed = True
        for engine in self._engines:
            engine.close()

    def _check_room(self) -> None:
        if self._admitted >= self._settings.run_workers + self._settings.run_queue:
            raise _busy(f"at most {self._settings.run_queue:,} runs can wait for a worker")

    def _answer(self, decode: Callable[[], RunRequest], as_tensors: bool) -> bytes:
        try:
            if not self._draining:
                return self._encoded(self._execute(decode()), as_tensors)
        except Exception:
            if not self._closed:  # Else it failed because its worker was ended.
                raise
        raise BusyError.of("failed", "the registry is shutting down", "try again later")

    def _execute(self, request: RunRequest) -> RunResult:
        view, settings = self._log.view(), self._settings
        pin, closure = self._closure(request.ref, view.stamp)
        if request.digest not in (None, digest := closure.nodes[pin].entity.digest):
            message = f"{pin} is {digest} in this registry, and not {request.digest}"
            raise ScellisError.of("conflict", message, "check [registries] and SCELLIS_REGISTRY")
        refuse_effects(closure.nodes[pin], "run it on your machine, with `scellis run --allow`")
        engine = self._take_engine(request.device)
        try:
            result = engine.run(
                closure,
                pin,
                request.inputs,
                request.attrs,
                mode=request.mode,
                timeout=min(request.timeout or math.inf, settings.run_seconds),
                memory=settings.run_memory_mib * MIB,
            )
        finally:
            self._put_back(engine, request.device)
        return _as_picture(result) if request.picture else result

    def _take_engine(self, device: str) -> "Engine":
        try:
            return self._idle[device].pop()
        except IndexError:
            from scellis.engine.run import Engine

            self._engines.append(engine := Engine(device, receipts=self._receipts))
            return engine

    def _put_back(self, engine: "Engine", device: str) -> None:
        """Few runs name a device, so only one worker stays alive for each."""
        if device != "auto" and self._idle[device]:
            engine.close()
            self._idle[device].insert(0, engine)
        else:
            self._idle[device].append(engine)

    def _load_closure(self, ref: str, _stamp: object) -> tuple[str, Closure]:
        """Cached until the view's stamp moves, as a tier or the newest version may with it."""
        view = self._log.view()
        pin = view.resolve(ref)
        return pin, Closure(nodes_of(view.releases([pin])), view.read)

    def _encoded(self, result: RunResult, as_tensors: bool) -> bytes:
        """A small request can ask for a huge tensor, which would fill the server's memory."""
        outputs = result.outputs.values()
        if not as_tensors:
            if values_in(outputs) > JSON_VALUES:
                message = f"an answer in JSON holds at most {JSON_VALUES:,} values"
                raise ScellisError.of("limit", message, "ask for safetensors")
            return msgspec.json.encode(to_document(result))
        most = ANSWER_REQUESTS * self.request_bytes
        if sum(getattr(each, "nbytes", 0) for each in outputs) > most:
            message = f"the answer to a run holds at most {most // MIB:,} MiB"
            raise ScellisError.of("limit", message, "run it on your machine with `scellis run`")
        return answer_as_tensors(result)


def _as_picture(result: RunResult) -> RunResult:
    """The output becomes bytes, also where the viewer gave a string."""
    picture = picture_of(result.outputs)
    return replace(result, outputs=dict.fromkeys(result.outputs, picture.data))


def _busy(message: str) -> BusyError:
    return BusyError.of("limit", message, "try again later")
