"""The HTTP API: every area's endpoints behind one guard, and the form of a refusal."""

import inspect
import json
from collections.abc import Mapping

import msgspec
from anyio.to_thread import run_sync
from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from scellis.entities.errors import ScellisError
from scellis.registry import http_catalog, http_keys, http_running, http_serving, http_upstream
from scellis.registry.endpoints import Call, Endpoint, json_response
from scellis.registry.guard import check_host_and_origin
from scellis.registry.openapi import openapi_document
from scellis.registry.refusals import BusyError, status_of
from scellis.registry.services import Services
from scellis.registry.wire import decode_request

_AREAS = (http_serving, http_running, http_upstream, http_catalog, http_keys)
ENDPOINTS: list[Endpoint] = [each for area in _AREAS for each in area.api]


def create_app(services: Services) -> Starlette:
    app = Starlette(
        routes=[_route(each, services) for each in ENDPOINTS],
        middleware=[Middleware(_Guard)],
        exception_handlers=dict.fromkeys(
            (ScellisError, HTTPException, ClientDisconnect, OSError, Exception), _on_error
        ),
    )
    app.state.openapi = msgspec.json.encode(openapi_document(ENDPOINTS))
    return app


def _route(endpoint: Endpoint, services: Services) -> Route:
    handler, waits = endpoint.handler, inspect.iscoroutinefunction(endpoint.handler)

    async def respond(request: Request) -> Response:
        call = Call(request, services)
        if endpoint.query:
            call.query = call.parse_query(endpoint.query)
        if isinstance(endpoint.request, type):
            call.body = decode_request(await call.read(endpoint.most), endpoint.request)
        answer = await (handler(call) if waits else run_sync(handler, call))
        return answer if isinstance(answer, Response) else json_response(answer)

    return Route(endpoint.path, respond, methods=[endpoint.method])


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
