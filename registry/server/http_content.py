"""Endpoints for content by digest or number. It never changes, so a CDN can keep it."""

import re

from anyio.to_thread import run_sync
from starlette.responses import Response

from scellis.entities.blobs import LARGE_BLOB, Content
from scellis.entities.digests import digest_of
from scellis.entities.errors import ScellisError
from scellis.packs.builtins import core
from scellis.registry.ledger.log import Log
from scellis.registry.protocol.wire import LACKING_PATH, LargeFiles
from scellis.registry.server.caching import immutable
from scellis.registry.server.endpoints import Call, Endpoints

BLOB_TYPE = "application/octet-stream"
BATCH_TYPE = "application/vnd.scellis.batch.v1"

api = Endpoints()


@api.get(
    "/v1/blobs/{digest}",
    "read",
    BLOB_TYPE,
    immutable=True,
    examples={"digest": min(core().blobs)},
)
async def blob(call: Call) -> Response:
    """A file, an entity's document or a manifest, by its digest."""
    digest, recent = call.path["digest"], call.request.app.state.recent
    if (data := recent.get(digest)) is None:
        data = await run_sync(_content, call.services.log, digest)
        if not isinstance(data, bytes):
            return await run_sync(immutable, call, data, digest, BLOB_TYPE)
        recent.keep(digest, data)
    return immutable(call, data, digest, BLOB_TYPE)


@api.post(LACKING_PATH, "read", LargeFiles, request=LargeFiles)
def lacking(call: Call) -> LargeFiles:
    """Which of these large files a Pack's archive has to hold, since the registry lacks them."""
    view = call.services.log.view()
    return LargeFiles([digest for digest in call.body.digests if not view.large(digest)])


@api.get("/v1/batches/{number}", "read", BATCH_TYPE, immutable=True, examples={"number": "0"})
def batch(call: Call) -> Response:
    """One batch of the log's events as it is stored, counted from 0."""
    number = call.path["number"]
    if not re.fullmatch("0|[1-9][0-9]{0,17}", number):
        raise ScellisError.of("input", f"{number!r:.100} is not the number of a batch")
    if (data := call.services.log.storage.get(f"log/{number}")) is None:
        raise ScellisError.of("unresolved", f"the log has no batch {number} yet")
    return immutable(call, data, digest_of(data), BATCH_TYPE)


def _content(log: Log, digest: str) -> Content:
    if not re.fullmatch("sha256:[0-9a-f]{64}", digest):
        hint = "write sha256: and 64 lower-case hex digits"
        raise ScellisError.of("input", f"{digest!r:.100} is not a digest", hint)
    if (builtin := core().blobs.get(digest)) is not None:
        return builtin
    if (found := log.view().find(digest)) is None:
        raise ScellisError.of("unresolved", f"this registry has no blob {digest}")
    return found if found.size >= LARGE_BLOB else found.read()
