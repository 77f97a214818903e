"""HTTP for the client. An answer is bounded in size and time, and never unpacked or redirected."""

import io
import random
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from typing import IO, Any, Protocol, TypeVar

import msgspec
import urllib3
from urllib3 import exceptions

from scellis.entities import progress
from scellis.entities.errors import Problem, ScellisError
from scellis.entities.limits import MIB
from scellis.entities.terminal import printable
from scellis.registry.client.connections import SILENCE_SECONDS, OverrunError, pool_for
from scellis.registry.client.dialling import CONNECT_SECONDS
from scellis.registry.client.tokens import is_loopback
from scellis.registry.protocol.wire import Refusal

JSON_BYTES = 32 * MIB
PAUSES = (0.25, 0.5, 1, 2)  # seconds before each retry
LONGEST_PAUSE = 60
_TRANSIENT_STATUSES = {408, 429, 500, 502, 503, 504}

T = TypeVar("T")


class TransientError(ScellisError):
    """The same request may succeed later."""

    wait: float = 0  # as the server asked, in seconds


def retrying(attempt: Callable[[], T]) -> T:
    """A whole exchange is tried again, so an answer that breaks off halfway is covered too."""
    for pause in PAUSES:
        try:
            return attempt()
        except TransientError as error:
            if error.wait > LONGEST_PAUSE:
                hint = f"it asks you to try again in {error.wait:,.0f} seconds"
                raise ScellisError.of(error.code, error.problems[0].message, hint) from None
            time.sleep(max(error.wait, pause * random.uniform(1, 1.5)))
    try:
        return attempt()
    except TransientError as error:
        raise ScellisError(*error.problems) from None  # so that no caller starts over


class TokenSource(Protocol):
    def get(self, url: str, /) -> str | None: ...


class Transport:
    def __init__(self, tokens: TokenSource) -> None:
        self._tokens = tokens
        self._pools: dict[str, urllib3.PoolManager] = {}

    @contextmanager
    def open(
        self,
        url: str,
        path: str,
        body: bytes | IO[bytes] | None = None,
        content_type: str = "application/json",
        patience: float = SILENCE_SECONDS,
        headers: Mapping[str, str] | None = None,
        meanwhile: Callable[[], object] | None = None,
    ) -> Iterator[IO[bytes]]:
        """GET, or POST a body, once, and yield the answer as it arrives.

        `meanwhile` is called when a body of bytes has been sent, so it costs no time of its own.
        """
        headers = {"Content-Type": content_type, **(headers or {})}
        if token := self._tokens.get(url):
            headers["Authorization"] = f"Bearer {token}"
        if url not in self._pools:
            self._pools[url] = pool_for(url)
        try:
            with ExitStack() as sending:
                response = self._pools[url].request(
                    "GET" if body is None else "POST",
                    url + path,
                    body=_sized(body, headers, sending, meanwhile),
                    headers=headers,
                    timeout=urllib3.Timeout(connect=CONNECT_SECONDS, read=patience),
                    redirect=False,
                    preload_content=False,
                    decode_content=False,
                )
            response.auto_close = False  # type: ignore[attr-defined]
            with response, io.BufferedReader(response, MIB // 4) as stream:
                if response.status != 200:
                    raise _refusal(url, response, stream.read(JSON_BYTES), token)
                if response.headers.get("Content-Encoding", "identity").lower() != "identity":
                    message = f"the registry at {url} sent a compressed answer"
                    hint = "none is ever unpacked: turn compression off in its gateway"
                    raise ScellisError.of("integrity", message, hint)
                yield stream
        except OverrunError as error:
            raise ScellisError.of("limit", f"the registry at {url} {error}") from None
        except exceptions.HTTPError as error:
            raise _unreachable(url, error, token) from None

    def json(self, kind: type[T], url: str, path: str, **request: Any) -> T:
        with self.open(url, path, **request) as stream:
            data = stream.read(JSON_BYTES)
        try:
            return msgspec.json.decode(data, type=kind)
        except (ValueError, RecursionError):
            message = f"the registry at {url} gave a damaged answer to {path}"
            raise ScellisError.of("integrity", message) from None

    def close(self) -> None:
        for pool in self._pools.values():
            pool.clear()


def _sized(
    body: bytes | IO[bytes] | None,
    headers: dict[str, str],
    sending: ExitStack,
    meanwhile: Callable[[], object] | None,
) -> bytes | Iterator[bytes] | None:
    """A file goes from its start, with its length and with progress."""
    if isinstance(body, bytes) and meanwhile:
        headers["Content-Length"] = str(len(body))
        return _followed(body, meanwhile)
    if body is None or isinstance(body, bytes):
        return body
    headers["Content-Length"] = str(size := body.seek(0, io.SEEK_END))
    advance = sending.enter_context(progress.task("Uploading", size))

    def chunks() -> Iterator[bytes]:
        body.seek(0)
        while chunk := body.read(MIB):
            yield chunk
            advance(len(chunk))

    return chunks()


def _followed(body: bytes, meanwhile: Callable[[], object]) -> Iterator[bytes]:
    yield body
    meanwhile()


def _unreachable(url: str, error: exceptions.HTTPError, token: str | None) -> ScellisError:
    cause = error.original_error if isinstance(error, exceptions.ProxyError) else error
    hint = "start it with `scellis serve`, or check [registries] and SCELLIS_REGISTRY"
    if isinstance(cause, exceptions.SSLError):
        hint = "if it serves plain HTTP, begin its URL with http://"
        if "certificate" in str(cause).lower():
            hint = "if its certificate comes from a private authority, name that in SSL_CERT_FILE"
    if cause is not error:
        hint = "its proxy failed: check HTTPS_PROXY, HTTP_PROXY, ALL_PROXY and NO_PROXY"
    if isinstance(cause, exceptions.ConnectTimeoutError):  # Any failure to connect is one.
        transient = not is_loopback(url) and not isinstance(cause, exceptions.NameResolutionError)
    else:
        transient = isinstance(cause, exceptions.ProtocolError)
    message = _shown(f"can't reach the registry at {url}: {cause.__cause__ or cause}", token)
    return (TransientError if transient else ScellisError).of("failed", message, hint)


def _refusal(
    url: str, response: urllib3.BaseHTTPResponse, body: bytes, token: str | None
) -> ScellisError:
    status, problems = response.status, list[Problem]()
    with suppress(ValueError, RecursionError):
        problems = [
            Problem(each.code, _shown(each.message, token), hint=_shown(each.hint, token) or None)
            for each in msgspec.json.decode(body, type=Refusal).errors
        ]
    if status == 401 or (status == 403 and not problems):
        message = f"the registry at {url} {'refuses your' if token else 'needs a'} token"
        hint = f"run `scellis registry login {url}`, or set SCELLIS_TOKEN with SCELLIS_REGISTRY"
        for said in problems[:1]:
            message, hint = f"{message}: {said.message}", f"{said.hint or 'get one'}; then {hint}"
        return ScellisError.of("forbidden", message, hint)
    if status == 407:
        hint = "put them in the proxy's variable, like http://user:password@proxy.example:3128"
        return ScellisError.of("forbidden", f"the proxy for {url} needs credentials", hint)
    lasting = status not in _TRANSIENT_STATUSES or (status == 500 and bool(problems))
    if not problems:
        message = f"the server at {url} answered with status {status}, and not as a registry does"
        problems = [Problem("failed", message, hint="check [registries] and SCELLIS_REGISTRY")]
    if lasting:
        return ScellisError(*problems)
    error = TransientError(*problems)
    with suppress(exceptions.InvalidHeader, ValueError, OverflowError):
        error.wait = urllib3.Retry().get_retry_after(response) or 0
    return error


def _shown(text: str | None, token: str | None) -> str:
    """A server may echo what it was sent."""
    return printable(text.replace(token, "<token>") if text and token else text or "")
