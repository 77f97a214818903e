"""The Studio over HTTP: one page, its static files, and the operations behind a token."""

import hmac
import secrets
from collections.abc import AsyncIterator
from pathlib import Path

from anyio.to_thread import run_sync
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp

from scellis.entities.errors import ScellisError
from scellis.entities.limits import MIB
from scellis.registry.ledger.refusals import TooLargeError, status_of
from scellis.registry.pages.assets import ASSETS_PATH
from scellis.registry.pages.rendering import PAGE_HEADERS, Site
from scellis.registry.server.app import guarded, refusal
from scellis.registry.server.endpoints import JSON
from scellis.registry.server.settings import Settings
from scellis.studio.operations import OPERATIONS, call
from scellis.studio.origins import FRAMED, FRAMING, StudioGuard
from scellis.workspace import Workspace

REQUEST_BYTES = 32 * MIB


def create_app(workspace: Workspace, token: str) -> ASGIApp:
    """Other users of this machine can reach loopback too, so only the pages need no token."""
    site = Site(Path(__file__).parent)
    mark = secrets.token_urlsafe(32)  # by which a page tells this server from the port's next one

    async def page(_: Request) -> Response:
        return site.page("studio.html", 200, FRAMING)

    async def keeper(_: Request) -> Response:
        return site.page("keeper.html", 200, FRAMED)

    async def static(request: Request) -> Response:
        return site.assets.response(**request.path_params)

    async def operate(request: Request) -> Response:
        given = request.headers.get("authorization", "")
        if not hmac.compare_digest(given.encode(), f"Bearer {token}".encode()):
            hint = "open the whole address that `scellis studio` printed"
            raise ScellisError.of("forbidden", "this request lacks the Studio's token", hint)
        if (name := request.path_params["name"]) == "hello":
            return JSONResponse({"mark": mark}, headers=PAGE_HEADERS)
        if (operation := OPERATIONS.get(name)) is None:
            raise HTTPException(404)
        body = b"".join([chunk async for chunk in _bounded(request)])
        answer = await run_sync(call, workspace, operation, body)
        return Response(answer, headers=PAGE_HEADERS, media_type=JSON)

    app = Starlette(
        routes=[
            Route("/", page),
            Route("/keeper", keeper),
            Route(ASSETS_PATH, static),
            Route("/api/{name}", operate, methods=["POST"]),
        ],
        exception_handlers=dict.fromkeys(
            (ScellisError, HTTPException, ClientDisconnect, Exception), _on_error
        ),
    )
    return guarded(app, StudioGuard(Settings(data="")))  # The defaults are those of loopback.


async def _bounded(request: Request) -> AsyncIterator[bytes]:
    size = 0
    async for chunk in request.stream():
        if (size := size + len(chunk)) > REQUEST_BYTES:
            raise TooLargeError.of("limit", f"a request has at most {REQUEST_BYTES // MIB} MiB")
        yield chunk


async def _on_error(request: Request, error: Exception) -> Response:
    match error:
        case ScellisError():
            return refusal(error, status_of(error))
        case HTTPException():
            message = f"{request.method} {request.scope['path']!r:.200}: {error.detail}"
            return refusal(ScellisError.of("input", message), error.status_code, error.headers)
        case ClientDisconnect():
            return refusal(ScellisError.of("input", "the request ended early"), 400)
    return refusal(ScellisError.of("failed", "the Studio failed; its terminal says why"), 500)
