"""Endpoints that tell what is published."""

import anyio
from anyio.to_thread import run_sync
from msgspec import Struct

from scellis.registry.ledger.search import dependants, search
from scellis.registry.protocol import wire
from scellis.registry.protocol.describe import Description, describe
from scellis.registry.protocol.listings import DEPENDANTS_PATH, SEARCH_PATH, Page, Paging, Search
from scellis.registry.server.endpoints import Call, Endpoints

HOLD_SECONDS = 10

api = Endpoints()


class _Waiting(Struct):
    wait: bool = False


@api.get("/v1/entities/{ref:path}", "read", Description, examples={"ref": "softmax"}, by_log=True)
def entity(call: Call) -> Description:
    """Describe an entity."""
    view = call.services.log.view()
    pin = view.resolve(call.path["ref"])
    release = view.release(pin)
    assert release
    return describe(release, view.trust([pin])[pin][1], view.held([pin]).get(pin))


@api.get(SEARCH_PATH, "read", Page, query=Search)
def find(call: Call) -> Page:
    """Search the entities by words and filters."""
    return search(call.services.log.view(), call.query)


@api.get(DEPENDANTS_PATH + "/{ref:path}", "read", Page, query=Paging, examples={"ref": "mean"})
def users(call: Call) -> Page:
    """List the entities that use one directly."""
    return dependants(call.services.log.view(), call.path["ref"], call.query)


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
    start = anyio.current_time()
    while (status := await run_sync(reviews.status, pack)).pending and call.query.wait:
        if (waited := anyio.current_time() - start) > HOLD_SECONDS or reviews.closed:
            break
        await anyio.sleep(0.02 + waited / 20)  # Each look asks the storage.
    return status
