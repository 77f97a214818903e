"""Endpoints that add to the log."""

import tempfile
from collections.abc import Callable, Mapping
from functools import partial
from typing import IO, TypeVar

import anyio
from anyio.to_thread import run_sync

from scellis.entities import limits
from scellis.registry.admin.owning import commit_key_change
from scellis.registry.protocol import wire
from scellis.registry.protocol.permits import IDENTITY_HEADER, INVITATION_HEADER, REQUEST_HEADER
from scellis.registry.protocol.signing import KEYS_PATH, Signed
from scellis.registry.server.endpoints import Call, Endpoints
from scellis.registry.server.permits import admit_claim
from scellis.registry.server.publishing import publish
from scellis.registry.server.services import Services
from scellis.registry.server.yanking import commit_yank

T = TypeVar("T")
ZIP = "application/zip"
_ZIP_MIB = 32  # for an archive's own headers
_KEY_CHANGE_BYTES = 32 * 1024  # Each answer about the owner will carry it.
_CREDENTIALS = (REQUEST_HEADER, INVITATION_HEADER, IDENTITY_HEADER)

api = Endpoints()
# Writes queue for threads of their own, so they never hold up a read.
_turn = anyio.CapacityLimiter(32)


@api.post(wire.PACKS_PATH, "write", wire.Accepted, request=ZIP, headers=_CREDENTIALS)
async def publish_pack(call: Call) -> wire.Accepted:
    """Publish a Pack, with the header Scellis-Request or Scellis-Identity.

    The archive may leave out each file of 1 MiB or more that the registry has: see /v1/lacking.
    """
    return await receive_pack(call, publish)


async def receive_pack(
    call: Call, take: Callable[[IO[bytes], Mapping[str, str], Services], T]
) -> T:
    most = (call.services.settings.pack_mib + _ZIP_MIB) * limits.MIB
    with tempfile.SpooledTemporaryFile(4 * limits.MIB) as archive:
        async for chunk in call.chunks(most, "a Pack's archive"):
            archive.write(chunk)
        return await run_sync(take, archive, call.request.headers, call.services, limiter=_turn)


@api.post(wire.YANKS_PATH, "write", dict, request=Signed)
async def yank(call: Call) -> dict[str, str]:
    """Yank an entity or a Pack, or undo that."""
    await run_sync(commit_yank, call.body, call.services.log, limiter=_turn)
    return {}


@api.post(
    KEYS_PATH, "write", dict, request=Signed, most=_KEY_CHANGE_BYTES, headers=(INVITATION_HEADER,)
)
async def change_keys(call: Call) -> dict[str, str]:
    """Claim an owner, or change its keys or the repositories that it trusts."""
    admit = partial(admit_claim, call.services.access, call.request.headers.get(INVITATION_HEADER))
    await run_sync(commit_key_change, call.body, call.services.log, admit, limiter=_turn)
    return {}
