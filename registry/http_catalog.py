"""Endpoints that tell what is published."""

import anyio
from anyio.to_thread import run_sync
from msgspec import Struct

from scellis.registry import wire
from scellis.registry.describe import Description, describe
from scellis.registry.endpoints import Call, Endpoints

HOLD_SECONDS = 10

api = Endpoints()


class _Waiting(Struct):
    wait: bool = False


@api.get("/v1/entities/{ref:path}", "read", Description, examples={"ref": "softmax"})
def entity(call: Call) -> Description:
    """Describe an entity."""
    view = call.services.log.view()
    pin = view.resolve(call.path["ref"])
    return describe(pin, view.releases([pin]))


@api.get(
    wire.PACKS_PATH + "/{pack:path}",
    "read",
    wire.Review,
    query=_Waiting,
    examples={"pack": "kim/stats@1"},
)
async def review(call: Call) -> wire.Review:
    """The state of the registry's proofs of a Pack."""
    pack, reviews = call.path["pack"], call.services.reviews
    with anyio.move_on_after(HOLD_SECONDS):
        while call.query.wait and reviews.pending(pack):
            await anyio.sleep(0.02)
    return await run_sync(reviews.status, pack)
