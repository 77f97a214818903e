"""Endpoints for subscribers, and for an owner's candidates."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack

from starlette.responses import Response, StreamingResponse

from scellis.entities.limits import MIB
from scellis.registry.protocol import relay as wire
from scellis.registry.protocol.permits import IDENTITY_HEADER, REQUEST_HEADER
from scellis.registry.protocol.signing import Signed
from scellis.registry.relay.archives import chunks_in, write_archive
from scellis.registry.server.endpoints import Call, Endpoints
from scellis.registry.server.http_writing import ZIP, receive_pack
from scellis.registry.server.publishing import pack_limits, try_candidate
from scellis.registry.server.subscribers import permitted_download, take_report

api = Endpoints()
_WHO = (IDENTITY_HEADER,)


@api.get(wire.JOBS_PATH, "read", wire.Jobs, query=wire.JobQuery)
def jobs(call: Call) -> wire.Jobs:
    """List the relay's jobs, newest first."""
    return wire.Jobs(call.services.relay.jobs(call.query))


@api.post(
    wire.REPORTS_PATH, "write", wire.Job, request=Signed, most=wire.REPORT_BYTES, headers=_WHO
)
def report(call: Call) -> wire.Job:
    """Take a job to its next state, by a signed relay-report request."""
    return take_report(call.body, call.request.headers, call.services)


@api.post(wire.ARCHIVES_PATH, "read", ZIP, request=Signed, headers=_WHO)
def archive(call: Call) -> Response:
    """The Pack of a job, for a signed relay-download request."""
    services = call.services
    subject = permitted_download(call.body, call.request.headers, services)
    with ExitStack() as stack:
        whole = stack.enter_context(tempfile.SpooledTemporaryFile(4 * MIB))
        write_archive(services.relay, subject, whole, pack_limits(services.settings))
        closing = stack.pop_all()

    def chunks() -> Iterator[bytes]:
        with closing:
            yield from chunks_in(whole)

    return StreamingResponse(chunks(), 200, {"Content-Length": str(whole.tell())}, ZIP)


@api.post(wire.CANDIDATES_PATH, "write", wire.Trial, request=ZIP, headers=(REQUEST_HEADER, *_WHO))
async def candidate(call: Call) -> wire.Trial:
    """Have the subscribers try a Pack, which takes no version. It is sent as for /v1/packs."""
    return await receive_pack(call, try_candidate)
