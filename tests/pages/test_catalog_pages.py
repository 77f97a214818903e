"""The catalog in a real browser, over a registry whose authors put markup wherever they could."""

import html
import re
from base64 import b64encode
from contextlib import closing
from functools import partial
from http.server import SimpleHTTPRequestHandler
from urllib.parse import quote, urljoin, urlsplit

import pytest
from starlette.routing import compile_path

from scellis.packs.builtins import core
from scellis.packs.keys import Key
from scellis.registry.admin.access_tokens import Grants
from scellis.registry.admin.owning import recover
from scellis.registry.admin.tier_grants import grant
from scellis.registry.ledger.data import Data, open_log
from scellis.registry.pages.pack_page import CORE_PACK
from scellis.registry.protocol.signing import sign_request
from scellis.registry.protocol.yanks import Yank
from scellis.registry.server.app import PAGES
from scellis.registry.server.http_pages import ROWS
from scellis.registry.server.yanking import commit_yank

from support.browser import serious_faults, watch
from support.loopback import serving
from support.owners import small_pack
from support.packing import KEY, Workshop, enter
from support.registries import running_registry

LONG = "w" * 64
RUN = '{"ref": "relu", "inputs": {"x": [1]}}'


def evil(field):
    """It breaks out of an attribute, a title and a script. If it gets out, `[data-evil]` exists."""
    return f"\"'></title></script></textarea><img data-evil src=x onerror=alert(1)>[{field}]"


def tool(shop, version, *callees):
    return shop.block(
        "tool",
        *callees,
        version=version,
        body=f"// {evil('source')} \u202e {version}\nreturn x;\n",
        summary=evil("summary"),
        description=f"{evil('description')} \u202egnp.exe {LONG * 3}",
        attrs=[{"name": "label", "type": "string", "default": evil("default")}],
        more_files={"<img data-evil src=x>[file].txt": evil("content").encode()},
        effects=["net"],
    )


README = f"""# Tools

{evil("readme")} <script>alert(1)</script> [a](javascript:alert(1)) [b](https://a.test/{LONG * 2})
![picture](https://a.test/a.png) &#x202e;

```"><img data-evil>
{LONG * 3}
```

| a | b |
|--:|:-:|
| {LONG} | {LONG} |
"""


def fill(log):
    shop = Workshop()
    gradients = {"kind": "none", "reason": evil("gradient")}
    op = shop.op(LONG, gradients=gradients, reference=f"# {evil('reference')}\nout = 2 * x\n")
    told = {"summary": evil("pack"), "extras": {"README.md": README.encode()}}
    enter(log, shop.pack(op, tool(shop, 1, op), **told))
    enter(log, shop.pack(op, tool(shop, 2, op), version=2, **told))
    enter(log, shop.pack(op, tool(shop, 3, op), version=10, **told))
    yank = Yank(log.public_key, log.view().size, "ada/tools@10", False, evil("yank"))
    commit_yank(sign_request(yank, KEY), log)
    grant(log, op.pin, "verified", evil("grant"))
    for number in range(ROWS + 1):
        enter(log, small_pack("b_o", f"p{number}", KEY))
    enter(log, small_pack("b_ob"))
    recover(log, "ada", Key.generate().public, evil("recovery"))


# Each path, with the authored fields that its page has to show.
SHOWN = {
    "/": "",
    f"/search?q={quote(evil('query'))}&license={quote(evil('a'))}&taxonomy={quote(evil('b'))}": (
        "query"
    ),
    "/owners/ada": "pack recovery",
    "/packs/ada/tools@10": "pack yank readme summary",
    "/user/ada/tool@3": "summary description default file source readme yank",
    f"/user/ada/{LONG}": "gradient reference grant",
    "/user/ada/tool/diff?from=1&to=2": "source",
    f"/user/ada/{LONG}/dependants": "summary",
    "/relay": "",
    "/owners/" + quote("<img data-evil src=x>[path]"): "path",
}


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    data = tmp_path_factory.mktemp("data")
    with closing(open_log(data)) as log:
        fill(log)
    with running_registry(data) as url:
        yield url


def text_of(url, path, status=200, **options):
    response = url.request("GET", path, **options)
    assert (response.status, response.headers["Content-Type"][:9]) == (status, "text/html")
    return response.data.decode()


def rows_on_all_pages(url, path):
    rows = []
    while path:
        text = text_of(url, path)
        rows += re.findall(r'class="row-head">\s*<a class="name" href="([^"]+)">[^@]', text)
        following = re.search(r'rel="next" href="([^"]+)"', text)
        path = following and urljoin(path, html.unescape(following[1]))
    return rows


def test_every_kind_of_page_is_looked_at():
    paths = [urlsplit(path).path for path in SHOWN]
    seen = {it.handler for it in PAGES if any(map(compile_path(it.path)[0].match, paths))}
    assert seen == {it.handler for it in PAGES if it.level != "open"}


@pytest.fixture(scope="module")
def phone(browser):
    """One page for all, since a new one takes longer than a visit."""
    with browser.new_context(viewport={"width": 375, "height": 700}) as context:
        yield context.new_page()


@pytest.mark.parametrize("path", SHOWN, ids=lambda path: path[:32])
def test_a_page_is_inert_accessible_and_fits_a_phone(url, phone, path):
    seen = watch(phone)
    answer = phone.goto(url + path)
    assert answer.status == (404 if SHOWN[path] == "path" else 200)
    assert "default-src 'none'" in answer.headers["content-security-policy"]
    phone.evaluate("document.querySelectorAll('details').forEach(it => it.open = true)")
    text = phone.text_content("main")
    assert [field for field in SHOWN[path].split() if f">[{field}]" not in text] == []
    assert "\u202e" not in phone.content()
    assert phone.locator("[data-evil], [href^=javascript], main script, main img").count() == 0
    assert phone.evaluate("document.documentElement.scrollWidth") == 375
    for scheme in ("light", "dark"):
        phone.emulate_media(color_scheme=scheme)
        assert serious_faults(phone) == [], scheme
    assert seen == []


def test_the_policy_would_stop_markup_that_got_out(url, page):
    def unescaped(route):
        answer = route.fetch()
        route.fulfill(response=answer, body=html.unescape(answer.text()))

    seen = watch(page)
    page.route("**/owners/ada", unescaped)
    page.goto(f"{url}/owners/ada")
    assert page.locator("[data-evil]").count() == 2
    assert seen and all("Content Security Policy" in each for each in seen)


@pytest.fixture
def elsewhere(tmp_path):
    """Another origin on this machine."""
    (tmp_path / "index.html").write_text("<!doctype html><body>")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with serving(handler) as server:
        yield server.url


def test_another_origin_can_neither_run_nor_frame(url, page, elsewhere):
    def status_of(script):
        with page.expect_response(f"{url}/v1/run") as answer:
            page.evaluate(script, [f"{url}/v1/run", RUN])
        return answer.value.status

    fetch = "([to, body]) => void fetch(to, {method: 'POST', mode: 'no-cors', body}).catch(() => 0)"
    form = """([action, name]) => {
        const form = Object.assign(document.createElement("form"), {action, method: "post"});
        form.append(Object.assign(document.createElement("input"), {name}));
        form.enctype = "text/plain";
        document.body.appendChild(form).submit();
    }"""
    page.goto(url)
    assert status_of(fetch) == 200
    page.goto(elsewhere)
    assert status_of(fetch) == 403
    page.set_content(f'<iframe src="{url}"></iframe><iframe src="{elsewhere}"></iframe>')
    assert [frame.url.startswith("http") for frame in page.frames[1:]] == [False, True]
    assert status_of(form) == 403


def test_the_keyboard_searches_filters_and_copies(url, page):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.goto(url)
    page.get_by_role("button", name="Copy").press("Enter")
    page.get_by_text("Copied").wait_for()
    assert page.evaluate("navigator.clipboard.readText()") == f"export SCELLIS_REGISTRY={url}"
    page.get_by_role("searchbox").fill("ada")
    page.keyboard.press("Enter")
    page.get_by_label("Overridable").select_option("no")
    page.get_by_label("Tier").select_option("community")
    assert page.locator(".rows > li").count() > 1
    with page.expect_navigation():
        page.get_by_role("button", name="Apply").press("Enter")
    assert page.locator(".rows .name").all_text_contents() == ["user/ada/tool@2"]
    assert page.get_by_label("Overridable").locator(":checked").text_content() == "no"


def test_paging_shows_each_row_once(url):
    builtins = sorted(f"/{pin}" for pin in core().newest.values())
    assert sorted(rows_on_all_pages(url, "/search?tier=official&effect=")) == builtins
    assert rows_on_all_pages(url, f"/packs/{CORE_PACK}") == builtins
    latest_first = [f"/packs/b_o/p{number}@1" for number in range(ROWS, -1, -1)]
    assert rows_on_all_pages(url, "/owners/b-o") == latest_first


def test_a_pack_without_a_version_is_its_highest_that_is_not_yanked(url):
    text = text_of(url, "/packs/ada/tools")
    assert "<title>ada/tools@2 " in text and KEY.public in text
    assert re.findall(r'href="/packs/ada/tools@(\d+)"', text) == ["10", "2", "1"]


def test_home_counts_what_the_registry_holds(url):
    counts = dict(re.findall(r"<dt>([\w ]+)</dt><dd>(\d+)</dd>", text_of(url, "/")))
    assert counts["Entity versions"] == str(len(core().releases) + 4 + ROWS + 2)
    assert (counts["Pack releases"], counts["Owners"]) == (str(3 + ROWS + 2), "3")


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("/packs/ada/tool", 404),
        ("/packs/ada/tools@3", 404),
        ("/packs/ada/%00%ff", 404),
        ("/packs/core/builtins@999", 404),
        ("/owners/ada?page=2", 404),
        (f"/owners/ada?page={10**30}", 404),
        ("/owners/ada?page=0", 400),
        ("/search?tier=gold", 400),
        ("/search?cursor=x", 400),
        ("/static/0/base.html", 404),
    ],
)
def test_a_page_is_refused_with_a_page(url, path, status):
    assert f"Error {status}" in text_of(url, path, status)


def test_only_a_browser_gets_a_page_where_no_route_is(url):
    browser = {"Accept": "text/html,*/*"}
    text_of(url, "/nowhere", 404, headers=browser)
    assert url.request("GET", "/nowhere").json()["errors"]
    assert url.request("GET", "/v1/entities/nothing", headers=browser).json()["errors"]


def test_a_static_file_is_cached_for_good_only_under_its_own_stamp(url):
    [path] = re.findall(r"/static/\w+/scellis\.css", text_of(url, "/"))
    assert "immutable" in url.request("GET", path).headers["Cache-Control"]
    assert url.request("GET", "/static/0/scellis.css").headers["Cache-Control"] == "no-store"


def test_a_private_registry_takes_a_token_as_a_password_but_only_to_read(tmp_path):
    def basic(password):
        return {"Authorization": f"Basic {b64encode(f'me:{password}'.encode()).decode()}"}

    with running_registry(tmp_path, private=True) as url:
        token = Grants(Data(tmp_path).storage).issue("run", "test")[1]
        for path in SHOWN:
            assert url.request("GET", path).headers["WWW-Authenticate"].startswith("Basic")
        text_of(url, "/", 401, headers=basic("wrong"))
        text_of(url, "/", 401, headers={"Authorization": "Basic \xff="})
        text_of(url, "/", headers=basic(token))
        assert "Nothing yet" in text_of(url, "/", headers={"Authorization": f"Bearer {token}"})
        assert url.request("POST", "/v1/run", RUN, headers=basic(token)).status == 401
