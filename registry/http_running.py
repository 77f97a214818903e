"""The endpoint that runs entities."""

import anyio
from anyio.to_thread import run_sync
from starlette.responses import Response

from scellis.entities import limits
from scellis.registry.endpoints import JSON, Call, Endpoints
from scellis.registry.refusals import BusyError
from scellis.registry.runs import RunRequest

WAITING_RUNS = 256
WAITING_RUN_BYTES = 8 * limits.RUN_REQUEST_BYTES

api = Endpoints()
_turn = anyio.CapacityLimiter(1)
_waiting: list[int] = []


@api.post("/v1/run", "run", dict, request=(RunRequest,))
async def run(call: Call) -> Response:
    """Run an entity, without effects."""
    body = await call.read(limits.RUN_REQUEST_BYTES, "a run request")
    if len(_waiting) >= WAITING_RUNS or sum(_waiting) + len(body) > WAITING_RUN_BYTES:
        most = f"{WAITING_RUNS} runs or {WAITING_RUN_BYTES // limits.MIB} MiB of them"
        raise BusyError.of("limit", f"at most {most} can wait", "try again later")
    _waiting.append(len(body))
    try:
        return Response(
            await run_sync(call.services.runs.run, body, limiter=_turn), media_type=JSON
        )
    finally:
        _waiting.remove(len(body))
