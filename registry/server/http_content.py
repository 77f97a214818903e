"""Endpoints whose answers never change, so that a CDN can keep them."""

import re

from anyio.to_thread import run_sync
from starlette.responses import Response

from scellis.entities.digests import digest_of
from scellis.entities.errors import ScellisError
from scellis.packs.builtins import core
from scellis.registry.ledger.log import Log
from scellis.registry.ledger.objects import blob_key, intact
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
        recent.keep(digest, data := await run_sync(_read_blob, call.services.log, digest))
    return immutable(call, data, digest, BLOB_TYPE)


@api.get("/v1/batches/{number}", "read", BATCH_TYPE, immutable=True, examples={"number": "0"})
def batch(call: Call) -> Response:
    """One batch of the log's events with the checkpoint after it, counted from 0."""
    number = call.path["number"]
    if not re.fullmatch("0|[1-9][0-9]{0,17}", number):
        raise ScellisError.of("input", f"{number!r:.100} is not the number of a batch")
    if (data := call.services.log.storage.get(f"log/{number}")) is None:
        raise ScellisError.of("unresolved", f"the log has no batch {number} yet")
    return immutable(call, data, digest_of(data), BATCH_TYPE)


def _read_blob(log: Log, digest: str) -> bytes:
    if not re.fullmatch("sha256:[0-9a-f]{64}", digest):
        hint = "write sha256: and 64 lower-case hex digits"
        raise ScellisError.of("input", f"{digest!r:.100} is not a digest", hint)
    data = core().blobs.get(digest)
    if data is None:
        data = log.view().bundled([digest]).get(digest)
    if data is None:
        data = log.storage.get(blob_key(digest))
    if data is None:
        raise ScellisError.of("unresolved", f"this registry has no blob {digest}")
    return intact(data, digest)
