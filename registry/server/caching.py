"""Answers that others or this process can keep: validators, conditions, one range, and memory."""

import re
from collections import OrderedDict
from collections.abc import Hashable
from itertools import chain

from starlette.exceptions import HTTPException
from starlette.responses import Response, StreamingResponse

from scellis.entities.blobs import Blob, Content, size_of
from scellis.registry.server.endpoints import Call

_FOREVER = "max-age=31536000, immutable"
_RANGE = re.compile(r"bytes=([0-9]{1,18})?-([0-9]{1,18})?", re.IGNORECASE)


class Recent:
    """The latest small answers, which spare a trip to a thread. For the event loop alone."""

    MOST, LARGEST = 2048, 16 * 1024

    def __init__(self) -> None:
        self._kept: OrderedDict[Hashable, bytes] = OrderedDict()

    def get(self, key: Hashable) -> bytes | None:
        return self._kept.get(key)

    def keep(self, key: Hashable, data: bytes) -> None:
        if len(data) <= self.LARGEST:
            self._kept[key] = data
            if len(self._kept) > self.MOST:
                self._kept.popitem(last=False)


def immutable(call: Call, data: Content, digest: str, media_type: str) -> Response:
    """With a `Blob` this may read all of it, so it belongs in a thread."""
    asked, tag = call.request.headers, f'"{digest}"'
    scope = "private" if call.services.access.private else "public"
    headers = {"ETag": tag, "Cache-Control": f"{scope}, {_FOREVER}", "Accept-Ranges": "bytes"}
    held = ",".join(asked.getlist("if-none-match"))
    if held == "*" or tag in held:
        return Response(None, 304, headers)
    ranged = call.request.method == "GET" and asked.get("if-range", tag) == tag
    size = size_of(data)
    part = _part(asked.get("range", ""), size) if ranged else None
    if part:
        headers["Content-Range"] = f"bytes {part.start}-{part.stop - 1}/{size}"
    status, part = (206, part) if part else (200, slice(0, size))
    if not isinstance(data, Blob):
        return Response(data[part], status, headers, media_type)
    chunks = call.request.app.state.pieces.within(data, part)
    first = next(chunks)  # Once the answer has begun, it can only be broken off.
    headers["Content-Length"] = str(part.stop - part.start)
    body = chain([first], chunks) if call.request.method == "GET" else iter(())
    return StreamingResponse(body, status, headers, media_type)


def _part(header: str, size: int) -> slice | None:
    """None for what a server may ignore: several ranges, other units, and nonsense."""
    first, last = found.groups() if (found := _RANGE.fullmatch(header)) else (None, None)
    if not (first or last) or (first and last and int(last) < int(first)):
        return None
    start = int(first) if first else max(0, size - int(last or 0))
    if start >= size:
        detail = f"the range is outside its {size:,} bytes"
        raise HTTPException(416, detail, {"Content-Range": f"bytes */{size}"})
    return slice(start, min(int(last) + 1, size) if first and last else size)
