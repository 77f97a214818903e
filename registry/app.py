"""The HTTP API. Each endpoint reads a bounded body and hands the work to a thread."""

import json
import tempfile
from collections.abc import AsyncIterator, Mapping
from functools import partial

import anyio
import msgspec
from anyio.to_thread import run_sync
from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from scellis.entities import limits
from scellis.entities.errors import ScellisError
from scellis.registry import wire
from scellis.registry.answers import answer, whole_log
from scellis.registry.describe import describe
from scellis.registry.guard import check_host_and_origin
from scellis.registry.log import Log
from scellis.registry.openapi import openapi_document
from scellis.registry.publishing import publish
from scellis.registry.refusals import BusyError, TooLargeError, status_of
from scellis.registry.reviews import Reviews
from scellis.registry.runs import Runs
from scellis.registry.yanking import commit_yank

ARCHIVE_BYTES = limits.PACK_BYTES + 32 * limits.MIB  # with the zip's own headers
WAITING_RUNS = 256
WAITING_RUN_BYTES = 8 * limits.RUN_REQUEST_BYTES
HOLD_SECONDS = 10


def create_app(log: Log, reviews: Reviews, runs: Runs) -> Starlette:
    api = _Api(log, reviews, runs)
    return Starlette(
        routes=[
            Route("/healthz", api.health),
            Route("/openapi.json", api.openapi),
            Route("/v1/checkpoint", api.checkpoint),
            Route("/v1/entities/{ref:path}", api.entity),
            Route(wire.CLOSURES_PATH, api.closures, methods=["POST"]),
            Route(wire.PACKS_PATH, api.publish, methods=["POST"]),
            Route(wire.PACKS_PATH + "/{pack:path}", api.review),
            Route(wire.LOG_PATH, api.whole_log, methods=["POST"]),
            Route(wire.YANKS_PATH, api.yank, methods=["POST"]),
            Route("/v1/run", api.run, methods=["POST"]),
        ],
        middleware=[Middleware(_Guard)],
        exception_handlers=dict.fromkeys(
            (ScellisError, HTTPException, ClientDisconnect, OSError, Exception), _on_error
        ),
    )


class _Api:
    def __init__(self, log: Log, reviews: Reviews, runs: Runs) -> None:
        self._log, self._reviews, self._runs = log, reviews, runs
        # Runs and publishes queue for threads of their own, so they never hold up a read.
        self._run_turn = anyio.CapacityLimiter(1)
        self._publish_turn = anyio.CapacityLimiter(4)
        self._waiting_runs: list[int] = []  # the size of each

    async def health(self, _: Request) -> Response:
        return _json({"status": "ok", "key": self._log.public_key})

    async def openapi(self, _: Request) -> Response:
        return _json(openapi_document())

    def checkpoint(self, _: Request) -> Response:
        return Response(self._log.checkpoint(self._log.view().size), media_type="text/plain")

    def entity(self, request: Request) -> Response:
        view = self._log.view()
        pin = view.resolve(request.path_params["ref"])
        return _json(describe(pin, view.releases([pin])))

    async def closures(self, request: Request) -> Response:
        body = await _body(request, wire.QUERY_BYTES, "a query")
        chunks = await run_sync(lambda: answer(self._log, wire.decode_request(body, wire.Query)))
        return StreamingResponse(chunks, media_type=wire.ANSWER_TYPE)

    async def publish(self, request: Request) -> Response:
        with tempfile.SpooledTemporaryFile(16 * limits.MIB) as archive:
            async for chunk in _chunks(request, ARCHIVE_BYTES, "a Pack's archive"):
                archive.write(chunk)
            work = partial(publish, archive, self._log, self._reviews)
            return _json(await run_sync(work, limiter=self._publish_turn))

    async def whole_log(self, request: Request) -> Response:
        query = wire.decode_request(await _body(request, 8 * limits.MIB, "a query"), wire.LogQuery)
        return StreamingResponse(whole_log(self._log, query), media_type=wire.LOG_TYPE)

    async def yank(self, request: Request) -> Response:
        signed = wire.decode_request(await _body(request, limits.MIB, "a yank"), wire.SignedYank)
        await run_sync(commit_yank, signed, self._log, limiter=self._publish_turn)
        return _json({})

    async def review(self, request: Request) -> Response:
        pack = request.path_params["pack"]
        with anyio.move_on_after(HOLD_SECONDS):
            while request.query_params.get("wait") == "true" and self._reviews.pending(pack):
                await anyio.sleep(0.02)
        return _json(await run_sync(self._reviews.status, pack))

    async def run(self, request: Request) -> Response:
        body = await _body(request, limits.RUN_REQUEST_BYTES, "a run request")
        waiting = self._waiting_runs
        if len(waiting) >= WAITING_RUNS or sum(waiting) + len(body) > WAITING_RUN_BYTES:
            most = f"{WAITING_RUNS} runs or {WAITING_RUN_BYTES // limits.MIB} MiB of them"
            raise BusyError.of("limit", f"at most {most} can wait", "try again later")
        waiting.append(len(body))
        try:
            result = await run_sync(self._runs.run, body, limiter=self._run_turn)
        finally:
            waiting.remove(len(body))
        return Response(result, media_type="application/json")


class _Guard:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        app = self._app
        try:
            check_host_and_origin(Headers(scope=scope))
        except ScellisError as error:
            app = _refusal(error, status_of(error))
        await app(scope, receive, send)


async def _chunks(request: Request, most: int, what: str) -> AsyncIterator[bytes]:
    refusal = TooLargeError.of("limit", f"{what} has at most {most // limits.MIB:,} MiB")
    if int(request.headers.get("content-length", 0)) > most:
        raise refusal
    size = 0
    async for chunk in request.stream():
        if (size := size + len(chunk)) > most:
            raise refusal
        yield chunk


async def _body(request: Request, most: int, what: str) -> bytes:
    return b"".join([chunk async for chunk in _chunks(request, most, what)])


def _json(content: object) -> Response:
    return Response(msgspec.json.encode(content), media_type="application/json")


def _refusal(
    error: ScellisError, status: int, headers: Mapping[str, str] | None = None
) -> Response:
    # A message can quote what a body threw, and JavaScript has strings that UTF-8 hasn't.
    body = json.dumps({"errors": error.errors})
    return Response(body, status, headers, media_type="application/json")


async def _on_error(request: Request, error: Exception) -> Response:
    match error:
        case ScellisError():
            headers = {"Retry-After": "5"} if isinstance(error, BusyError) else None
            return _refusal(error, status_of(error), headers)
        case HTTPException():
            message = f"{request.method} {request.scope['path']!r:.200}: {error.detail}"
            refusal = ScellisError.of("input", message, "/openapi.json lists the endpoints")
            return _refusal(refusal, error.status_code, error.headers)
        case ClientDisconnect():
            return _refusal(ScellisError.of("input", "the request ended early"), 400)
        case OSError():
            message = f"the registry can't use its disk: {error.strerror}"
            return _refusal(ScellisError.of("failed", message, "tell its operator"), 503)
    return _refusal(ScellisError.of("failed", "the registry failed; its output says why"), 500)
