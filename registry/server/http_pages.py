"""The catalog's pages for the whole registry, its owners and their Packs."""

from starlette.responses import Response

from scellis.registry.pages.assets import ASSETS_PATH
from scellis.registry.pages.rendering import catalog
from scellis.registry.server.endpoints import HTML, Call, Endpoints

api = Endpoints()


@api.get(ASSETS_PATH, "open", HTML)
async def asset(call: Call) -> Response:
    return catalog().assets.response(call.path["stamp"], call.path["name"])
