"""Endpoints that add to the log."""

import tempfile

import anyio
from anyio.to_thread import run_sync

from scellis.entities import limits
from scellis.registry import wire
from scellis.registry.endpoints import Call, Endpoints
from scellis.registry.publishing import publish
from scellis.registry.yanking import commit_yank

ARCHIVE_BYTES = limits.PACK_BYTES + 32 * limits.MIB  # with the zip's own headers

api = Endpoints()
# Writes queue for threads of their own, so they never hold up a read.
_turn = anyio.CapacityLimiter(4)


@api.post(wire.PACKS_PATH, "write", wire.Accepted, request="application/zip")
async def publish_pack(call: Call) -> wire.Accepted:
    """Publish a Pack."""
    services = call.services
    with tempfile.SpooledTemporaryFile(16 * limits.MIB) as archive:
        async for chunk in call.chunks(ARCHIVE_BYTES, "a Pack's archive"):
            archive.write(chunk)
        return await run_sync(publish, archive, services.log, services.reviews, limiter=_turn)


@api.post(wire.YANKS_PATH, "write", dict, request=wire.SignedYank)
async def yank(call: Call) -> dict[str, str]:
    """Yank an entity or a Pack, or undo that."""
    await run_sync(commit_yank, call.body, call.services.log, limiter=_turn)
    return {}
