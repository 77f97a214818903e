"""The relay's dashboard."""

from typing import Annotated
from urllib.parse import urlencode

from msgspec import Meta, Struct
from starlette.responses import Response

from scellis.registry.pages.dashboard import board_of
from scellis.registry.pages.rendering import catalog
from scellis.registry.server.endpoints import Call, Endpoints

PATH = "/relay"

api = Endpoints()
_Name = Annotated[str, Meta(max_length=64)]


class _Query(Struct):
    owner: _Name | None = None
    subscriber: _Name | None = None
    before: Annotated[int, Meta(ge=0, le=2**62)] | None = None


@api.page(PATH, query=_Query)
def dashboard(call: Call) -> Response:
    """Releases and candidates by subscribers, newest first."""
    query: _Query = call.query
    board = board_of(call.services.relay, query.owner, query.subscriber, query.before)

    def here(**changes: object) -> str:
        given = {"owner": query.owner, "subscriber": query.subscriber, "before": query.before}
        kept = {name: value for name, value in (given | changes).items() if value is not None}
        return f"{PATH}?{urlencode(kept)}"

    return catalog().page("dashboard.html", board=board, query=query, here=here)
