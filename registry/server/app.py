"""Every area's endpoints and pages behind one guard, and the form of a refusal."""

import inspect
import json
import logging
from base64 import b64decode
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from http import HTTPStatus

import msgspec
from anyio.to_thread import run_sync
from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from scellis.entities.errors import ScellisError
from scellis.registry.ledger.refusals import BusyError, status_of
from scellis.registry.pages.rendering import catalog
from scellis.registry.protocol.wire import decode_request
from scellis.registry.server import (
    http_catalog,
    http_closures,
    http_content,
    http_dashboard,
    http_entity_page,
    http_pages,
    http_relay,
    http_running,
    http_serving,
    http_writing,
)
from scellis.registry.server.access import Access, UnauthorizedError
from scellis.registry.server.caching import Recent
from scellis.registry.server.endpoints import HTML, JSON, Call, Endpoint, Level, json_response
from scellis.registry.server.guard import Guard
from scellis.registry.server.observing import ENDPOINT, NOTABLE, Observed, tell
from scellis.registry.server.openapi import openapi_document, template
from scellis.registry.server.pieces import Pieces
from scellis.registry.server.rates import Rates
from scellis.registry.server.services import Services

_AREAS = (
    http_serving,
    http_running,
    http_closures,
    http_catalog,
    http_writing,
    http_content,
    http_relay,
)
_PAGE_AREAS = (http_pages, http_dashboard, http_entity_page)
ENDPOINTS: list[Endpoint] = [each for area in _AREAS for each in area.api]
PAGES: list[Endpoint] = [each for area in _PAGE_AREAS for each in area.api]

# For every answer that doesn't say otherwise. A cached 404 would hide a later publish.
_FRESH = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
_IS_PAGE = "scellis.page"  # in a request's scope


def create_app(services: Services) -> ASGIApp:
    settings = services.settings
    rates = Rates(settings) if settings.strict else None
    app = Starlette(
        routes=[_route(each, services, rates) for each in (*ENDPOINTS, *PAGES)],
        exception_handlers=dict.fromkeys(
            (ScellisError, HTTPException, ClientDisconnect, OSError, Exception), _on_error
        ),
    )
    app.router.redirect_slashes = False
    app.state.recent, app.state.pieces = Recent(), Pieces()
    app.state.openapi = msgspec.json.encode(openapi_document(ENDPOINTS))
    return Observed(guarded(app, Guard(settings)), settings.log_requests)


def _route(endpoint: Endpoint, services: Services, rates: Rates | None) -> Route:
    handler, waits = endpoint.handler, inspect.iscoroutinefunction(endpoint.handler)
    level, label = endpoint.level, f"{endpoint.method} {template(endpoint)}"
    is_page = endpoint.answer == HTML

    async def answer(call: Call) -> Response:
        given = await (handler(call) if waits else run_sync(handler, call))
        return given if isinstance(given, Response) else json_response(given)

    async def respond(request: Request) -> Response:
        request.scope[ENDPOINT], request.scope[NOTABLE] = label, level == "write"
        request.scope[_IS_PAGE] = is_page
        if level != "open":
            if rates:
                rates.count(level, request.client.host if request.client else "")
            await _check_token(services.access, level, request)
        if level == "write":
            services.log.check_writable()
        call = Call(request, services)
        if endpoint.query:
            call.query = call.parse_query(endpoint.query, form=is_page)
        if isinstance(endpoint.request, type):
            call.body = decode_request(await call.read(endpoint.most), endpoint.request)
        response = await (_recalled(call, answer) if endpoint.by_log else answer(call))
        for name, value in _FRESH.items():
            response.headers.setdefault(name, value)
        return response

    return Route(endpoint.path, respond, methods=[endpoint.method])


async def _recalled(call: Call, answer: Callable[[Call], Awaitable[Response]]) -> Response:
    """An answer that the log outgrew while it was made is kept under a size that never returns."""
    if (size := call.services.log.settled_size()) is None:
        return await answer(call)
    recent, key = call.request.app.state.recent, (call.request.scope["path"], size)
    if (data := recent.get(key)) is not None:
        return Response(data, media_type=JSON)
    response = await answer(call)
    recent.keep(key, response.body)
    return response


async def _check_token(access: Access, level: Level, request: Request) -> None:
    if level == "run" and access.guards_runs:
        await run_sync(access.check_run, request.headers.get("authorization"))
    elif access.private:
        await run_sync(access.check_read, _read_authorization(request))


def _read_authorization(request: Request) -> str:
    """A browser can send a token only as a password. It then does so unasked, so only for GET."""
    given = request.headers.get("authorization", "")
    scheme, _, encoded = given.partition(" ")
    if scheme.lower() == "basic" and request.method == "GET":
        with suppress(ValueError):
            return f"Bearer {b64decode(encoded).decode().partition(':')[2]}"
    return given


def guarded(app: ASGIApp, guard: Guard) -> ASGIApp:
    async def checked(scope: Scope, receive: Receive, send: Send) -> None:
        answering = app
        try:
            guard.check(Headers(scope=scope))
        except ScellisError as error:
            answering = refusal(error, status_of(error))
        await answering(scope, receive, send)

    return checked


def refusal(error: ScellisError, status: int, headers: Mapping[str, str] | None = None) -> Response:
    # A message can quote what a body threw, and JavaScript has strings that UTF-8 hasn't.
    body = json.dumps({"errors": error.errors})
    return Response(body, status, {**_FRESH, **(headers or {})}, media_type="application/json")


async def _on_error(request: Request, error: Exception) -> Response:
    refused, status, headers = _explained(request, error)
    # Where no route matched, only the request tells whether a browser sent it.
    if request.scope.get(_IS_PAGE, HTML in request.headers.get("accept", "")):
        if isinstance(error, UnauthorizedError):
            headers = {"WWW-Authenticate": 'Basic realm="Any name, and a token as the password"'}
        values = {"status": status, "heading": HTTPStatus(status).phrase}
        return catalog().page("error.html", status, headers, problems=refused.problems, **values)
    return refusal(refused, status, headers)


def _explained(request: Request, error: Exception) -> tuple[ScellisError, int, Mapping[str, str]]:
    """The refusal that an exception stands for, with its status and headers."""
    match error:
        case UnauthorizedError():
            return error, 401, {"WWW-Authenticate": "Bearer"}
        case BusyError():
            return error, 429, {"Retry-After": str(error.seconds)}
        case ScellisError():
            return error, status_of(error), {}
        case HTTPException():
            message = f"{request.method} {request.scope['path']!r:.200}: {error.detail}"
            refused = ScellisError.of("input", message, "/openapi.json lists the endpoints")
            return refused, error.status_code, error.headers or {}
        case ClientDisconnect():
            return ScellisError.of("input", "the request ended early"), 400, {}
        case OSError():
            tell("storage fault", logging.ERROR, error=str(error))
            message = f"the registry can't use its storage: {error.strerror}"
            refused = ScellisError.of("failed", message, "tell its operator")
            return refused, 503, {"Retry-After": "1"}
    return ScellisError.of("failed", "the registry failed; its output says why"), 500, {}
