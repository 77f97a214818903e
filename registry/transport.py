"""HTTP for the client. An answer is bounded in size and time, and never unpacked or redirected."""

import io
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any, TypeVar

import msgspec
import urllib3
from urllib3.exceptions import HTTPError

from scellis.entities.errors import Problem, ScellisError
from scellis.entities.limits import MIB
from scellis.entities.terminal import printable
from scellis.registry.wire import Refusal

CONNECT_SECONDS = 10
SILENCE_SECONDS = 30
SLOWEST_BYTES_A_SECOND = 16 * 1024
JSON_BYTES = 32 * MIB

T = TypeVar("T")


class Transport:
    def __init__(self) -> None:
        self._pool = urllib3.PoolManager(retries=False, blocksize=MIB)

    @contextmanager
    def open(
        self,
        url: str,
        path: str,
        body: bytes | IO[bytes] | None = None,
        content_type: str = "application/json",
        patience: float = SILENCE_SECONDS,
    ) -> Iterator[IO[bytes]]:
        """GET, or POST a body, and yield the answer as it arrives."""
        headers = {"Content-Type": content_type}
        if body is not None and not isinstance(body, bytes):
            headers["Content-Length"] = str(body.seek(0, io.SEEK_END))
            body.seek(0)
        try:
            response = self._pool.request(
                "GET" if body is None else "POST",
                url + path,
                body=body,
                headers=headers,
                timeout=urllib3.Timeout(connect=CONNECT_SECONDS, read=patience),
                preload_content=False,
                decode_content=False,
            )
            with response, io.BufferedReader(_Paced(response, url), MIB // 4) as stream:
                if response.status != 200:
                    raise _refusal(url, response.status, stream.read(JSON_BYTES))
                yield stream
        except HTTPError as error:
            message = f"can't reach the registry at {url}: {error.__cause__ or error}"
            hint = "start it with `scellis serve`, or check [registries] and SCELLIS_REGISTRY"
            raise ScellisError.of("failed", printable(message), hint) from None

    def json(self, kind: type[T], url: str, path: str, **request: Any) -> T:
        with self.open(url, path, **request) as stream:
            try:
                return msgspec.json.decode(stream.read(JSON_BYTES), type=kind)
            except (ValueError, RecursionError):
                message = f"the registry at {url} gave a damaged answer to {path}"
                raise ScellisError.of("integrity", message) from None

    def close(self) -> None:
        self._pool.clear()


class _Paced(io.RawIOBase):
    """Each byte buys a little more time, so a trickle ends while a slow line doesn't."""

    def __init__(self, response: urllib3.BaseHTTPResponse, url: str) -> None:
        self._response, self._url = response, url
        self._deadline = time.monotonic() + SILENCE_SECONDS

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._response.read1(min(len(buffer), MIB))
        self._deadline += len(data) / SLOWEST_BYTES_A_SECOND
        if data and time.monotonic() > self._deadline:
            message = f"the registry at {self._url} sends less than the slowest rate allowed"
            raise ScellisError.of("limit", f"{message}, {SLOWEST_BYTES_A_SECOND:,} bytes a second")
        buffer[: len(data)] = data
        return len(data)


def _refusal(url: str, status: int, body: bytes) -> ScellisError:
    try:
        problems = msgspec.json.decode(body, type=Refusal).errors
    except (ValueError, RecursionError):
        problems = []
    if not problems:
        message = f"the server at {url} answered with status {status}, and not as a registry does"
        return ScellisError.of("failed", message, "check [registries] and SCELLIS_REGISTRY")
    return ScellisError(
        *(
            Problem(each.code, printable(each.message), hint=each.hint and printable(each.hint))
            for each in problems
        )
    )
