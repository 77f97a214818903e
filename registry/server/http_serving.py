"""Endpoints about the server itself."""

from typing import Literal

from msgspec import Struct
from starlette.responses import Response

from scellis.registry.server import metrics
from scellis.registry.server.endpoints import JSON, Call, Endpoints

api = Endpoints()


class Health(Struct):
    status: Literal["ok"]
    key: str


@api.get("/healthz", "open", Health)
async def health(call: Call) -> Health:
    """Whether the registry is ready, and its key."""
    return Health("ok", call.services.log.public_key)


@api.get("/openapi.json", "open", dict)
async def openapi(call: Call) -> Response:
    """This description."""
    return Response(call.request.app.state.openapi, media_type=JSON)


@api.get("/metrics", "read", metrics.MEDIA_TYPE)
def prometheus(call: Call) -> Response:
    """Metrics for Prometheus, summed over the server's processes."""
    text = metrics.exposition(call.services.log.view().size)
    return Response(text, media_type=metrics.MEDIA_TYPE)
