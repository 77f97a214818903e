"""An entity's page, over HTTP and in a browser, on one real registry."""

import base64
import html
import re
from contextlib import closing
from pathlib import Path

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import expect

import scellis
from scellis.entities.calls.binding import TensorType, bind
from scellis.entities.calls.sized import at_bound
from scellis.entities.digests import digest_of
from scellis.entities.entity import as_called
from scellis.entities.roles.table import TAXONOMIES
from scellis.entities.schema.records import Op
from scellis.packs.builtins import core
from scellis.packs.keys import Key
from scellis.packs.meta import PackMeta
from scellis.packs.pack import build_pack
from scellis.proofs.receipts import Obligation, Receipt
from scellis.registry.admin.access_tokens import Grants
from scellis.registry.admin.tier_grants import grant
from scellis.registry.ledger.data import Data, open_log
from scellis.registry.pages import diffs, drawing, highlighting
from scellis.registry.protocol.events import Job, Repository
from scellis.registry.server.admission import admit
from scellis.registry.server.publishing import commit_pack, publish_event
from scellis.registry.server.upstreams import Upstreams
from scellis.runtime.devices import Profile

from support.browser import serious_faults, watch
from support.closures import closure_of
from support.packing import KEY, Workshop, enter
from support.registries import client, running_registry

FIXTURES = Path(__file__).parents[2] / "fixtures"
MARKUP = "<img src=x onerror=alert(1)></pre><script>alert(2)</script>"
SVG = '<svg xmlns="http://www.w3.org/2000/svg" width="90" height="20">{}</svg>'
SHOP = Workshop()


def viewer(name, inside):
    ports = {"outputs": [{"name": "svg", "type": "string"}], "taxonomy": "webir.view.viewer"}
    return SHOP.block(name, body=f"return {SVG.format(inside)!r};", **ports)


def chained(length):
    links = [SHOP.block("link0", effects=["clock"])]
    while len(links) < length:
        links.append(SHOP.block(f"link{len(links)}", links[-1], effects=["clock"]))
    return links


PLAIN = SHOP.block("plain")
FETCH = SHOP.block("fetch", effects=["net"])
LOAD = SHOP.block("load", PLAIN, FETCH, effects=["net"])
TOP = SHOP.block("top", PLAIN, LOAD, effects=["net", "random"])
TWICE = SHOP.op("twice")
MARKED = SHOP.block(
    "marked",
    body=f"// {MARKUP}\nthrow new Error({MARKUP!r});\n",
    summary=MARKUP,
    description=MARKUP,
    attrs=[{"name": "label", "type": "string", "default": f'">{MARKUP}'}],
    origin={"ref": MARKUP, "digest": MARKUP, "license": MARKUP},
)
SOFTMAX = core().releases["core/softmax@1"].entity
OTHERS = [
    SHOP.block("forked", origin={"ref": SOFTMAX.pin, "digest": SOFTMAX.digest}),
    SHOP.block("long", body="x = x;\n" * 149_000 + "return x; // the end\n"),
    SHOP.block("edited", body="let a = 1;\nreturn x;\n"),
    viewer("scripted", "<script>alert(1)</script>"),
    viewer("worded", f'<text y="15">{html.escape(MARKUP)}</text>'),
    *chained(40),
    *(SHOP.block(f"user{number}", FETCH, effects=["net"]) for number in range(22)),
]
CLAIM = Receipt(
    obligation=Obligation("kernel", TWICE.pin, TWICE.digest, dtype="f32"),
    device=Profile("metal", "Apple M2", MARKUP),
    runner="1",
    outcome="passed",
    cases=1234,
)


def enter_with_receipts(log, pack, job=None):
    receipts = msgspec.json.encode(pack.receipts)
    event = publish_event(pack, digest_of(receipts), 0, job)
    blobs = [pack.document, receipts, *map(pack.read, pack.blobs)]
    log.append(lambda view: admit(pack, event, [], view), blobs)


def enter_workspace(log, folder, name):
    """Granted, so that the registry spends no time on their proofs."""
    closure = closure_of(folder)
    own = [pin for pin, node in closure.nodes.items() if node.origin == "workspace"]
    meta = PackMeta(name=name, version=1, summary="S", license="Apache-2.0")
    enter(log, build_pack(meta, closure, own, {}, [], Key(bytes(32))))
    grant(log, meta.pin, "verified", "an audit")
    return [closure.nodes[pin].entity for pin in own]


def every_taxonomy(folder):
    (folder / "scellis.toml").write_text("")
    with scellis.Workspace(folder, offline=True) as workspace:
        for taxonomy in TAXONOMIES:
            workspace.new(taxonomy, f"user/all/{taxonomy.rpartition('.')[2]}")
    return folder


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    data = tmp_path_factory.mktemp("data")
    with closing(open_log(data)) as log, pytest.MonkeyPatch.context() as patch:
        patch.setenv("SCELLIS_HOME", str(tmp_path_factory.mktemp("home")))
        authored = [
            *enter_workspace(log, every_taxonomy(tmp_path_factory.mktemp("all")), "all/kinds"),
            *enter_workspace(log, FIXTURES / "activations", "acts/smooth"),
            *enter_workspace(log, FIXTURES / "attention", "lin/attention"),
            *enter_workspace(log, FIXTURES / "vectors", "vecs/basics"),
        ]
        extras = {"README.md": f"# Tools\n\nThey are **sharp**. {MARKUP}".encode()}
        entities = PLAIN, FETCH, LOAD, TOP, TWICE, MARKED, *OTHERS
        enter_with_receipts(log, SHOP.pack(*entities, extras=extras, receipts=[CLAIM]))
        edited = SHOP.block("edited", version=2, summary="New", body="let a = 2;\nreturn x;\n")
        enter(log, SHOP.pack(edited, name="ada/later"))
        job = Job(Repository("https://ci.test", "bots/tools"), {"ref": "refs/heads/main"})
        enter_with_receipts(log, SHOP.pack(SHOP.block("user/bot/built"), name="bot/tools"), job)
        grant(log, FETCH.pin, "unverified", "under investigation")
    with running_registry(data) as url:
        url.authored = authored
        yield url


def get(url, path, status=200):
    response = url.request("GET", path)
    assert response.status == status, (path, response.data[:2000])
    return response.data.decode()


def part(page, name):
    """The markup of the section with this id."""
    return re.search(rf'<(section|aside)[^>]* id="{name}".*?</\1>', page, re.DOTALL)[0]


def text(markup):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", markup)).split())


def links(markup):
    return re.findall(r'href="/((?:user|core)/[^"]*)"', markup)


def test_every_core_entity_and_every_taxonomy_has_a_page(url):
    builtin = [release.entity for release in core().releases.values()]
    assert {each.record.taxonomy for each in url.authored} == set(TAXONOMIES)
    for entity in (*builtin, *url.authored):
        page = get(url, f"/{entity.pin}")
        assert entity.digest in part(page, "provenance")
        assert "Apache-2.0" in part(page, "provenance")
        assert f"scellis add {entity.pin}" in page
        assert " ".join(entity.record.summary.split()) in text(page)
        assert set(links(part(page, "dependencies"))) >= {u.pin for u in entity.uses.values()}
        for port in getattr(entity.record, "inputs", ()):
            assert f"input {port.name} " in text(part(page, "signature"))


def test_every_link_of_a_page_leads_somewhere(url):
    pages = [get(url, path) for path in ("/core/softmax", "/user/ada/edited", "/user/ada/fetch")]
    for path in {each for page in pages for each in re.findall(r'href="(/[^"]*)"', page)}:
        assert url.request("GET", html.unescape(path)).status == 200, path


def test_the_source_is_shown_as_written_and_coloured(url):
    source = part(get(url, "/user/acts/softsign"), "source")
    for name in ("softsign.ref", "softsign_f32.wgsl"):
        assert text(html.escape((FIXTURES / "activations/entities" / name).read_text())) in text(
            source
        )
    assert '<span class="t-nf">abs</span>' in source
    assert '<span class="t-k">fn</span>' in source


def test_a_large_source_is_cut_and_linked(url):
    source = part(get(url, "/user/ada/long"), "source")
    assert "149,001 lines" in source
    assert len(source) < 4 * highlighting.SHOWN
    assert get(url, re.search(r'href="(/v1/blobs/[^"]*)"', source)[1]).endswith("the end\n")


def test_effects_and_the_lowest_tier_come_with_their_chains(url):
    trust = text(part(get(url, "/user/ada/top"), "trust").replace("<li>", " "))
    chain = f"{TOP.pin} {LOAD.pin} {FETCH.pin}"
    assert "no proof for the registry to run" in trust
    assert f"It uses unverified code, which is what min_trust and consent go by: {chain}" in trust
    assert trust.endswith(f"net {chain} random is its own")
    assert "granted by the operator: under investigation" in get(url, "/user/ada/fetch")
    assert "not followed further" in part(get(url, "/user/ada/link39"), "trust")
    assert "not followed further" not in part(get(url, "/user/ada/link9"), "trust")


def test_the_graph_is_the_near_part_of_a_counted_closure(url):
    graph = part(get(url, "/user/ada/link39"), "dependencies")
    assert text(graph).startswith("Dependencies 39 ")
    assert set(links(graph)) == {f"user/ada/link{number}@1" for number in range(36, 40)}
    assert "user/ada/link36@1 uses entities that aren't drawn" in text(graph)


def test_dependants_go_on_past_the_page(url):
    assert text(part(get(url, "/user/ada/fetch"), "dependants")).startswith("Dependants 23 ")
    first = get(url, "/user/ada/fetch/dependants")
    rest = get(url, "/user/ada/fetch/dependants" + re.search(r'href="(\?cursor=[^"]*)"', first)[1])
    users = {LOAD.pin, *(f"user/ada/user{number}@1" for number in range(22))}
    assert {*links(first), *links(rest)} == {*users, "user/ada/fetch"}


def test_the_registrys_proofs_stand_apart_from_the_publishers_claims(url, adapter):
    assert url.request("GET", "/v1/packs/ada/tools@1?wait=true").json()["pending"] is False
    page = get(url, "/user/ada/twice")
    logged, _, claimed = text(part(page, "receipts")).partition("Claimed by the publisher")
    assert "The registry ran its proofs itself" in part(page, "trust")
    assert f"proven {adapter.backend}, {adapter.adapter}" in logged
    assert "Apple M2" not in logged
    assert re.search("not checked.*metal, Apple M2.*passed 1,234", claimed)
    assert "Apple M2" not in get(url, "/user/ada/plain")


def test_provenance_and_the_readme(url):
    page = get(url, "/user/ada/forked@1")
    facts = text(part(page, "provenance").replace("<dd", " <dd"))
    assert f"Signer {KEY.public}" in facts
    assert "Licence MIT" in facts
    assert "Fork of core/softmax@1" in facts
    assert "this registry has that version" in facts
    assert "this registry has no such version" in get(url, "/user/ada/marked")
    built = text(part(get(url, "/user/bot/built"), "provenance"))
    assert "bots/tools, as told by https://ci.test ref refs/heads/main" in built
    assert "<strong>sharp</strong>" in part(page, "readme")
    assert 'ctx.call("user/ada/forked@1", x)' in text(page)


def test_versions_and_their_diff(url):
    assert "user/ada/edited@2</title>" in get(url, "/user/ada/edited").replace(" · Scellis", "")
    assert "a new lock takes is user/ada/edited@2" in text(get(url, "/user/ada/edited@1"))
    page = get(url, "/user/ada/edited/diff?from=1&to=2")
    rows = re.findall(r'<tr class="(added|removed)">.*<td>(.*)</td></tr>', page)
    assert [(kind, html.unescape(line)) for kind, line in rows] == [
        ("removed", "version: 1"),
        ("removed", 'summary: "A test"'),
        ("added", "version: 2"),
        ("added", 'summary: "New"'),
        ("removed", "let a = 1;"),
        ("added", "let a = 2;"),
    ]
    assert get(url, "/user/ada/edited/diff") == page
    assert 'class="removed"' not in get(url, "/user/ada/edited@1/diff")


def test_an_entity_whose_only_version_is_yanked_says_so(url, home):
    assert "yanked" not in get(url, "/user/ada/user0")
    client(url, home).yank("user/ada/user0@1", "It <b>leaks</b>", KEY)
    assert "This version is yanked: It <b>leaks</b>" in text(get(url, "/user/ada/user0"))


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("/user/ada/absent", 404),
        ("/core/softmax@9", 404),
        ("/user/ada/Plain", 400),
        ("/user/ada/edited/diff?from=1&to=3", 404),
        ("/user/ada/edited/diff?from=x&to=1", 400),
        ("/user/ada/fetch/dependants?cursor=x", 400),
    ],
)
def test_what_is_not_there_gets_a_page_that_says_so(url, path, status):
    assert f"Error {status}" in get(url, path, status)


def test_each_core_op_has_an_example_that_its_signature_accepts(url):
    for pin, release in core().releases.items():
        if isinstance(op := as_called(release.entity.record), Op):
            example = url.request("GET", f"/v1/examples/{pin}").json()
            dtypes = {port.name: min(port.dtypes, key="f32".__ne__) for port in op.inputs}
            inputs = {k: TensorType(dtypes[k], np.shape(v)) for k, v in example["inputs"].items()}
            assert bind(at_bound(op), inputs, example["attrs"]).outputs


def test_a_run_can_ask_for_the_reference_and_for_a_checked_picture(url):
    def run(ref, **more):
        return url.request("POST", "/v1/run", {"ref": ref, "inputs": {"x": [1, 2]}, **more}).json()

    answer = run(TWICE.pin, device="reference")
    assert (answer["device"], answer["outputs"]["out"]["data"]) == ("reference", [2, 4])
    assert base64.b64decode(run("user/ada/worded", picture=True)["outputs"]["svg"]).endswith(
        b"</svg>"
    )
    assert "the element 'script'" in run("user/ada/scripted", picture=True)["errors"][0]["message"]
    assert "a viewer gives one output" in run(PLAIN.pin, picture=True)["errors"][0]["message"]


def pressed(page, button):
    page.get_by_role("button", name=button, exact=True).click()
    page.locator("#progress:text('Done.'), #result [role=alert]").wait_for()
    return page.locator("#result")


def test_try_it_runs_the_example_and_draws_it(url, page):
    seen = watch(page)
    page.goto(f"{url}/core/matmul")
    result = pressed(page, "Run")
    expect(result.locator("#calls")).to_contain_text("core/matmul@1")
    expect(result.get_by_alt_text("out, drawn by core/heat_map")).to_have_js_property(
        "complete", True
    )
    assert result.locator("img").evaluate("picture => picture.naturalWidth") > 0
    page.locator("#input-a").fill("[[1, 2]]")
    page.locator("#input-b").fill("[[3], [4]]")
    expect(pressed(page, "Run").locator("[data-output=out]")).to_have_text("[[11]]")
    assert serious_faults(page) == []
    page.locator("#input-b").fill("[[3]]")
    expect(pressed(page, "Run")).to_contain_text("input 'b' of core/matmul")
    page.locator("#input-b").fill("[[3]")
    expect(pressed(page, "Run")).to_contain_text("b must be JSON")
    expect(page.locator("#input-b")).to_be_focused()
    assert seen == []


def test_an_elementwise_op_is_plotted_against_its_reference(url, page, adapter):
    seen = watch(page)
    page.goto(f"{url}/core/exp")
    result = pressed(page, "Plot the error")
    expect(result.locator("#calls")).to_contain_text("generated")
    for line in ("kernel", "reference", "error"):
        assert result.locator(f"path.{line}").get_attribute("d").count("L") == 256
    verdict = result.locator("#verdict").inner_text()
    xs = np.linspace(-6, 6, 257)
    kernel = url.request(
        "POST", "/v1/run", {"ref": "exp", "device": "webgpu", "inputs": {"x": xs.tolist()}}
    ).json()
    worst = np.abs(kernel["outputs"]["out"]["data"] - np.exp(xs).astype(np.float32)).max()
    assert float(re.search(r"points is (\S+),", verdict)[1]) == pytest.approx(worst, rel=1e-3)
    page.emulate_media(color_scheme="dark")
    assert (serious_faults(page), seen) == ([], [])


def test_markup_stays_inert_in_fields_errors_and_pictures(url, page):
    seen = watch(page)
    page.goto(f"{url}/user/ada/marked")
    expect(page.locator(".lead")).to_have_text(MARKUP)
    expect(pressed(page, "Run")).to_contain_text(MARKUP)
    assert page.locator("main img, main script").count() == 0
    page.goto(f"{url}/user/ada/plain")
    page.locator("#viewer").fill("user/ada/scripted")
    expect(pressed(page, "Run")).to_contain_text("has the element 'script'")
    assert page.locator("main img, main script").count() == 0
    page.locator("#viewer").fill("user/ada/worded")
    assert pressed(page, "Run").locator("img").evaluate("picture => picture.naturalWidth") == 90
    assert (page.locator("main img, main script").count(), seen) == (1, [])


def test_a_copy_is_run_with_a_token_where_runs_need_one(url, page, tmp_path):
    data = Data(tmp_path)
    with closing(open_log(tmp_path)) as log:
        pack = SHOP.pack(SHOP.block("user/acme/caller", PLAIN), name="acme/tools")
        commit_pack(pack, log, None, Upstreams([url], data.storage))
    with running_registry(tmp_path, public_url="https://packs.test") as exposed:
        page.goto(f"{exposed}/user/ada/plain")
        expect(page.locator("#provenance")).to_contain_text(url)
        expect(page.locator("#dependants")).to_contain_text("user/acme/caller@1")
        page.get_by_label("Run token").fill("wrong")
        expect(pressed(page, "Run")).to_contain_text("needs a valid run token")
        page.get_by_label("Run token").fill(Grants(data.storage).issue("run", "test")[1])
        expect(pressed(page, "Run").locator("#calls")).to_contain_text(PLAIN.pin)


def test_the_other_pages_fit_a_phone_and_pass_axe(url, page):
    page.set_viewport_size({"width": 360, "height": 740})
    for path in ("/user/ada/top", "/user/ada/edited/diff?from=1&to=2"):
        page.goto(url + path)
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        assert serious_faults(page) == []


@given(st.lists(st.sets(st.integers(0, 59), max_size=20), min_size=1, max_size=60))
def test_a_drawing_is_bounded_and_its_arrows_point_right(sets):
    uses = {f"n{at}": sorted(f"n{n}" for n in each if n > at) for at, each in enumerate(sets)}
    found = drawing.drawn("n0", lambda pin, most: uses.get(pin, [])[:most])
    boxes = {box.pin: box for box in found.boxes}
    assert len(boxes) <= drawing.MOST_NODES
    assert sum(path.endswith("l-6 4") for path in found.paths) == sum(
        len(b.uses) for b in found.boxes
    )
    for box in found.boxes:
        assert 0 <= box.y <= found.height - box.height
        assert box.more == (box.uses != uses.get(box.pin, []))
        assert all(boxes[pin].x > box.x + box.width for pin in box.uses)
        assert sum(it.x == box.x and abs(it.y - box.y) < box.height for it in found.boxes) == 1


@given(*[st.lists(st.sampled_from(["a\n", "b\n", "c\n"]), max_size=30)] * 2)
def test_a_diff_leads_from_one_text_to_the_other(old, new):
    lines = diffs.compared("f", "".join(old), "".join(new)).lines
    removed = {line.old for line in lines if line.kind == "removed"}
    patched = [each for number, each in enumerate(old, 1) if number not in removed]
    for line in lines:
        if line.kind == "added":
            patched.insert(line.new - 1, line.text + "\n")
        elif line.kind == "same":
            assert old[line.old - 1] == new[line.new - 1] == line.text + "\n"
    assert patched == new
