"""Endpoints that give a client content, with the evidence to verify it."""

from starlette.responses import Response, StreamingResponse

from scellis.entities import limits
from scellis.registry.protocol import wire
from scellis.registry.server.answers import answer, whole_log
from scellis.registry.server.endpoints import Call, Endpoints

api = Endpoints()


@api.get("/v1/checkpoint", "read", "text/plain")
def checkpoint(call: Call) -> Response:
    """The log's checkpoint, as a signed note."""
    log = call.services.log
    return Response(log.checkpoint(log.view().size), media_type="text/plain")


@api.post(wire.CLOSURES_PATH, "read", wire.ANSWER_TYPE, request=wire.Query, most=wire.QUERY_BYTES)
def closures(call: Call) -> Response:
    """Whole closures with their evidence, and files."""
    return StreamingResponse(answer(call.services.log, call.body), media_type=wire.ANSWER_TYPE)


@api.post(wire.LOG_PATH, "read", wire.LOG_TYPE, request=wire.LogQuery, most=8 * limits.MIB)
def leaves(call: Call) -> Response:
    """The log's leaves."""
    return StreamingResponse(whole_log(call.services.log, call.body), media_type=wire.LOG_TYPE)
