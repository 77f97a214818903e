"""What the server tells its operator: metrics for each request, and lines of JSON on stderr.

A line holds no header, query or body, so no token reaches it. JSON escapes every control
character, so no request can start a line of its own.
"""

import json
import logging
import time
from datetime import UTC, datetime

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from scellis.registry.server import metrics

ENDPOINT, NOTABLE = "scellis.endpoint", "scellis.notable"  # keys of a request's scope

logger = logging.getLogger("scellis.registry")


class JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "process": record.process,
            "event": record.getMessage().strip(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info:
            line["error"] = self.formatException(record.exc_info)
        return json.dumps(line)


def log_to_stderr() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonLines())
    logging.basicConfig(handlers=[handler], force=True)
    logging.captureWarnings(True)
    logger.setLevel(logging.INFO)


def tell(event: str, level: int = logging.INFO, **fields: object) -> None:
    logger.log(level, event, extra={"fields": fields})


class Observed:
    """Counts every request. Logs writes and the server's own faults, or else `everything`."""

    def __init__(self, app: ASGIApp, everything: bool) -> None:
        self._app, self._everything = app, everything

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started, status = time.perf_counter(), 500

        async def sending(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self._app(scope, receive, sending)
        finally:
            seconds = time.perf_counter() - started
            metrics.count_request(scope.get(ENDPOINT, "other"), status, seconds)
            if self._everything or status >= 500 or scope.get(NOTABLE):
                tell(
                    "request",
                    logging.ERROR if status >= 500 else logging.INFO,
                    method=scope["method"],
                    path=scope["path"][:300],
                    status=status,
                    ms=round(seconds * 1000, 1),
                    client=(scope.get("client") or [""])[0][:100],
                )
