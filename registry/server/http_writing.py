"""Endpoints that add to the log."""

import tempfile

import anyio
from anyio.to_thread import run_sync

from scellis.entities import limits
from scellis.registry.admin.owning import commit_key_change
from scellis.registry.client.credentials import IDENTITY_HEADER, INVITATION_HEADER, REQUEST_HEADER
from scellis.registry.protocol import wire
from scellis.registry.protocol.signing import KEYS_PATH, Signed
from scellis.registry.server.endpoints import Call, Endpoints
from scellis.registry.server.publishing import publish
from scellis.registry.server.yanking import commit_yank

_ZIP_MIB = 32  # for an archive's own headers
_KEY_CHANGE_BYTES = 32 * 1024  # Each answer about the owner will carry it.
_CREDENTIALS = (REQUEST_HEADER, INVITATION_HEADER, IDENTITY_HEADER)

api = Endpoints()
# Writes queue for threads of their own, so they never hold up a read.
_turn = anyio.CapacityLimiter(32)


@api.post(wire.PACKS_PATH, "write", wire.Accepted, request="application/zip", headers=_CREDENTIALS)
async def publish_pack(call: Call) -> wire.Accepted:
    """Publish a Pack, with the header Scellis-Request or Scellis-Identity.

    The archive may leave out each file of 1 MiB or more that the registry has: see /v1/lacking.
    """
    most = (call.services.settings.pack_mib + _ZIP_MIB) * limits.MIB
    with tempfile.SpooledTemporaryFile(4 * limits.MIB) as archive:
        async for chunk in call.chunks(most, "a Pack's archive"):
            archive.write(chunk)
        return await run_sync(publish, archive, call.request.headers, call.services, limiter=_turn)


@api.post(wire.YANKS_PATH, "write", dict, request=Signed)
async def yank(call: Call) -> dict[str, str]:
    """Yank an entity or a Pack, or undo that."""
    await run_sync(commit_yank, call.body, call.services.log, limiter=_turn)
    return {}


@api.post(KEYS_PATH, "write", dict, request=Signed, most=_KEY_CHANGE_BYTES)
async def change_keys(call: Call) -> dict[str, str]:
    """Change the keys of an owner, or the repositories that it trusts."""
    await run_sync(commit_key_change, call.body, call.services.log, limiter=_turn)
    return {}
