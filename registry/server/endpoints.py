"""How an endpoint is declared. Routing, access, `/openapi.json` and metrics all follow from it.

A handler takes a `Call`, and the first line of its docstring is its summary. It returns a
`Response`, or a value to send as JSON. A plain `def` runs in a thread.
"""

from collections.abc import AsyncIterator, Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypedDict, TypeVar, Unpack

import msgspec
from starlette.requests import Request
from starlette.responses import Response

from scellis.entities import limits
from scellis.entities.errors import ScellisError
from scellis.registry.ledger.refusals import TooLargeError
from scellis.registry.server.services import Services

JSON = "application/json"
HTML = "text/html"  # for browsers: left out of `/openapi.json`, and refused with a page

Level = Literal["open", "read", "run", "write"]  # `open` needs no token even in a private registry
Content = type | str | tuple[type | str, ...]  # a type that is sent as JSON, or a media type


@dataclass(slots=True)
class Call:
    request: Request
    services: Services
    query: Any = None  # an instance of the endpoint's `query`
    body: Any = None  # an instance of the endpoint's `request`, if that is a type

    @property
    def path(self) -> Mapping[str, str]:
        return self.request.path_params

    async def chunks(self, most: int, what: str = "this request") -> AsyncIterator[bytes]:
        refusal = TooLargeError.of("limit", f"{what} has at most {most / limits.MIB:,g} MiB")
        if int(self.request.headers.get("content-length", 0)) > most:
            raise refusal
        size = 0
        async for chunk in self.request.stream():
            if (size := size + len(chunk)) > most:
                raise refusal
            yield chunk

    async def read(self, most: int, what: str = "this request") -> bytes:
        return b"".join([chunk async for chunk in self.chunks(most, what)])

    def parse_query(self, kind: type, *, form: bool = False) -> Any:
        """A browser's `form` also sends the fields that were left empty."""
        given = {k: value for k, value in self.request.query_params.items() if value or not form}
        try:
            return msgspec.convert(given, kind, strict=False)
        except (ValueError, OverflowError) as error:
            message = f"the request's query is not as expected: {error!s:.300}"
            raise ScellisError.of("input", message, "/openapi.json describes it") from None


Handler = TypeVar("Handler", bound=Callable[[Call], Any])


@dataclass(frozen=True)
class Endpoint:
    method: str
    path: str  # in Starlette's syntax
    level: Level
    handler: Callable[[Call], Any]
    answer: Content
    request: Content | None = None  # unless it is one type, the handler reads the body itself
    most: int = limits.MIB  # the size of a JSON body
    query: type | None = None
    examples: Mapping[str, Any] = field(default_factory=dict)  # by path parameter, or "body"
    headers: tuple[str, ...] = ()  # optional ones that the handler reads
    by_log: bool = False  # its JSON depends on nothing but the path and the log, so it can be kept
    immutable: bool = False  # its handler answers through `caching.immutable`


class _Options(TypedDict, total=False):
    request: Content
    most: int
    query: type
    examples: Mapping[str, Any]
    headers: tuple[str, ...]
    by_log: bool
    immutable: bool


class Endpoints(list[Endpoint]):
    """Each `http_*` module has one of these, named `api`."""

    def get(
        self, path: str, level: Level, answer: Content, **options: Unpack[_Options]
    ) -> Callable[[Handler], Handler]:
        return self._declare("GET", path, level, answer, options)

    def post(
        self, path: str, level: Level, answer: Content, **options: Unpack[_Options]
    ) -> Callable[[Handler], Handler]:
        return self._declare("POST", path, level, answer, options)

    def page(self, path: str, **options: Unpack[_Options]) -> Callable[[Handler], Handler]:
        return self._declare("GET", path, "read", HTML, options)

    def _declare(
        self, method: str, path: str, level: Level, answer: Content, options: _Options
    ) -> Callable[[Handler], Handler]:
        def add(handler: Handler) -> Handler:
            self.append(Endpoint(method, path, level, handler, answer, **options))
            return handler

        return add


def json_response(content: object) -> Response:
    return Response(msgspec.json.encode(content), media_type=JSON)
