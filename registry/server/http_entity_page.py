"""An entity's page, its differences between versions, and its dependants."""

from msgspec import Struct, field
from starlette.responses import Response

from scellis.entities.schema.records import Version
from scellis.registry.ledger.neighbours import version_before
from scellis.registry.ledger.search import dependants
from scellis.registry.pages import spelling
from scellis.registry.pages.dashboard import checks_of
from scellis.registry.pages.diffs import changes
from scellis.registry.pages.entity_facts import entity_facts, release_at
from scellis.registry.pages.rendering import catalog
from scellis.registry.protocol.listings import Paging
from scellis.registry.server.claims import Claims
from scellis.registry.server.endpoints import Call, Endpoints

CORE_PAGE, USER_PAGE = "/core/{name}", "/user/{owner}/{name}"

api = Endpoints()


class _Between(Struct):
    old: Version | None = field(name="from", default=None)  # by default, the one before
    new: Version | None = field(name="to", default=None)  # by default, the path's


@api.page(CORE_PAGE)
@api.page(USER_PAGE)
def entity(call: Call) -> Response:
    services = call.services
    view = services.log.view()
    release = release_at(view, _ref(call))

    def review(pack_digest: str) -> str | None:
        return (Claims(services.log.storage, pack_digest).last.notes or {}).get(release.entity.pin)

    return catalog().page(
        "entity.html",
        spelling=spelling,
        needs_token=services.access.guards_runs,
        in_the_clear=services.settings.in_the_clear,
        checks=checks_of(services.relay, release.pack),
        **entity_facts(view, release, review),
    )


@api.page(f"{CORE_PAGE}/diff", query=_Between)
@api.page(f"{USER_PAGE}/diff", query=_Between)
def diff(call: Call) -> Response:
    view = call.services.log.view()
    new = release_at(view, _ref(call)).entity
    name = new.record.name
    if call.query.new:
        new = release_at(view, f"{name}@{call.query.new}").entity
    before = call.query.old or version_before(view, name, new.record.version)
    old = release_at(view, f"{name}@{before}").entity if before else None
    return catalog().page(
        "entity_diff.html", old=old, new=new, changes=changes(old, new, view.read)
    )


@api.page(f"{CORE_PAGE}/dependants", query=Paging)
@api.page(f"{USER_PAGE}/dependants", query=Paging)
def users(call: Call) -> Response:
    found = dependants(call.services.log.view(), _ref(call), call.query)
    return catalog().page("entity_dependants.html", ref=_ref(call), page=found)


def _ref(call: Call) -> str:
    owner = call.path.get("owner")
    return f"user/{owner}/{call.path['name']}" if owner else f"core/{call.path['name']}"
