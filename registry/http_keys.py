"""Endpoints that add to the log."""

import tempfile

import anyio
from anyio.to_thread import run_sync

from scellis.entities import limits
from scellis.registry import wire
from scellis.registry.endpoints import Call, Endpoints
from scellis.registry.owning import commit_key_change
from scellis.registry.publishing import publish
from scellis.registry.signing import KEYS_PATH, Signed
from scellis.registry.yanking import commit_yank

ARCHIVE_BYTES = limits.PACK_BYTES + 32 * limits.MIB  # with the zip's own headers

api = Endpoints()
# Writes queue for threads of their own, so they never hold up a read.
_turn = anyio.CapacityLimiter(32)


@api.post(wire.PACKS_PATH, "write", wire.Accepted, request="application/zip")
async def publish_pack(call: Call) -> wire.Accepted:
    """Publish a Pack, with the header Scellis-Request or Scellis-Identity."""
    with tempfile.SpooledTemporaryFile(16 * limits.MIB) as archive:
        async for chunk in call.chunks(ARCHIVE_BYTES, "a Pack's archive"):
            archive.write(chunk)
        return await run_sync(publish, archive, call.request.headers, call.services, limiter=_turn)


@api.post(wire.YANKS_PATH, "write", dict, request=Signed)
async def yank(call: Call) -> dict[str, str]:
    """Yank an entity or a Pack, or undo that."""
    await run_sync(commit_yank, call.body, call.services.log, limiter=_turn)
    return {}


@api.post(KEYS_PATH, "write", dict, request=Signed)
async def change_keys(call: Call) -> dict[str, str]:
    """Change the keys of an owner, or the repositories that it trusts."""
    await run_sync(commit_key_change, call.body, call.services.log, limiter=_turn)
    return {}
