"""The endpoints that run entities, and tell how to call one."""

from msgspec import Struct
from starlette.responses import Response

from scellis.registry.pages.entity_facts import release_at
from scellis.registry.pages.examples import Example, example_of
from scellis.registry.protocol.run_messages import (
    RUN_PATH,
    SAFETENSORS,
    RunAnswer,
    RunRequest,
    request_from_tensors,
)
from scellis.registry.protocol.wire import decode_request
from scellis.registry.server.endpoints import JSON, Call, Endpoints

api = Endpoints()


class RunQuery(Struct):
    ref: str = ""


@api.post(
    RUN_PATH,
    "run",
    (RunAnswer, SAFETENSORS),
    request=(RunRequest, SAFETENSORS),
    query=RunQuery,
    examples={"body": {"ref": "softmax", "inputs": {"x": [1, 2, 3]}}},
)
async def run(call: Call) -> Response:
    """Run an entity, without effects.

    The answer has the request's type, unless Accept names only the other. In safetensors the
    metadata `scellis.run.v1` holds the JSON message without its tensors; a request without that
    names its entity by the query's `ref`.
    """
    runs, headers = call.services.runs, call.request.headers
    from_tensors = SAFETENSORS in headers.get("content-type", "")
    wanted = [kind for kind in (JSON, SAFETENSORS) if kind in headers.get("accept", "")]
    as_tensors = wanted == [SAFETENSORS] if len(wanted) == 1 else from_tensors
    async with runs.receiving(call.chunks(runs.request_bytes, "a run request")) as body:

        def decode() -> RunRequest:
            if from_tensors:
                return request_from_tensors(body, call.query.ref)
            return decode_request(body, RunRequest)

        answer = await runs.run(decode, as_tensors)
    return Response(answer, media_type=SAFETENSORS if as_tensors else JSON)


@api.get("/v1/examples/{ref:path}", "read", Example, examples={"ref": "softmax"}, by_log=True)
def example(call: Call) -> Example:
    """Small inputs and attrs that an entity's signature accepts."""
    view = call.services.log.view()
    return example_of(release_at(view, call.path["ref"]).entity, view.read)
