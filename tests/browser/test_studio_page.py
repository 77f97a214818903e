"""The Studio in headless Chromium, with its real server and a real registry."""

import base64
import json
import re
import shlex
import shutil
from functools import partial
from hashlib import sha256
from http.server import SimpleHTTPRequestHandler
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect

import scellis
from scellis.authoring.scaffolding import init
from scellis.cli.main import invoke
from scellis.entities.digests import canonical
from scellis.entities.roles.table import TAXONOMIES

from support.browser import serious_faults, watch
from support.commands import User, contents
from support.loopback import serving
from support.registries import running_registry
from support.studio_page import StudioPage
from support.studios import studio

FIXTURES = Path(__file__).parents[2] / "fixtures"
MARKUP = '</textarea><img id="planted" src="x" onerror="alert(1)"><script>alert(2)</script>'
WATCH_SIGNERS = """() => {
  const [{ subtle }, { sign }] = [crypto, crypto.subtle];
  window.signers = [];
  subtle.sign = (algorithm, key, message) => {
    const exported = (format) => subtle.exportKey(format, key).catch((e) => e.name);
    signers.push(Promise.all([key.type, key.extractable, exported("pkcs8"), exported("jwk")]));
    return sign.call(subtle, algorithm, key, message);
  };
}"""
REFUSED = ["InvalidAccessError"] * 2


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    with running_registry(tmp_path_factory.mktemp("registry")) as url:
        yield url


@pytest.fixture
def root(tmp_path, registry, monkeypatch):
    monkeypatch.setenv("SCELLIS_REGISTRY", registry)
    init(folder := tmp_path / "ada", "ada/activations")
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def server(root):
    with studio(root) as running:
        yield running


@pytest.fixture
def author(page, server):
    """No test may leave a dialog, a script's error or a breach of the page's policy behind."""
    seen = watch(page)
    opened = StudioPage(page, server.url)
    opened.seen = seen
    yield opened
    assert seen == []


def is_accessible(page):
    for scheme in ("dark", "light"):
        page.emulate_media(color_scheme=scheme)
        assert serious_faults(page) == []


def enrol(author, owner):
    assert invoke(["key", "new", owner]) == 0
    program, *arguments = shlex.split(author.page.locator(".enrol").inner_text())
    assert program == "scellis" and invoke(arguments) == 0
    return arguments[-1]


def test_mish_from_the_form_to_another_workspace(author, page, registry, tmp_path, adapter):
    sent = []
    page.on("request", lambda request: sent.append(request))
    assert "token" not in page.url
    page.evaluate(WATCH_SIGNERS)
    is_accessible(page)
    author.write_mish("ada")

    tolerance = author.field("tolerance.class")
    tolerance.select_option(index=0)
    missing = re.compile(r"tolerance\.class.*missing")
    expect(tolerance).to_have_accessible_description(missing)
    expect(page.locator("#announcer")).to_have_text(missing)
    is_accessible(page)
    tolerance.select_option("standard")
    author.is_sound()
    expect(tolerance).not_to_have_attribute("aria-invalid", "true")

    assert set(author.prove()) == {"passed"}
    expect(author.panel("Proofs")).to_contain_text("user/ada/mish_f32")
    x = np.array([-20, -1, 0, 2, 100.0])
    mish = pytest.approx(x * np.tanh(np.logaddexp(0, x)), rel=1e-5, abs=0)
    assert json.loads(author.run(x=str(x.tolist()))) == mish

    author.go("#/publish", "Publish")
    author.field("license").fill("mine")
    author.press("Check the gates")
    gates = author.panel("Gates").locator(".badge")
    expect(gates).to_have_text(["failed", "passed", "passed", "failed"])
    author.field("license").fill("MIT")
    author.press("Lock")
    expect(author.panel("Pack")).to_contain_text("up to date")
    author.press("Check the gates")
    expect(gates).to_have_text(["passed"] * 4)

    author.press("Review")
    signed = author.panel("What will be signed")
    expect(signed).to_contain_text("doesn't sign for the owner yet")
    key = enrol(author, "ada")
    author.press("Review")
    author.press("Sign and publish")
    expect(signed).to_contain_text(f"Published ada/activations@1 to {registry}")
    is_accessible(page)

    assert page.evaluate("Promise.all(signers)") == [["private", False, *REFUSED]] * 2
    signing = {"key", "manifest", "manifest_signature", "request", "request_signature"}
    for request in sent:
        assert "cookie" not in request.all_headers() and "?" not in request.url
        body = request.post_data_json or {}
        assert body.get("key", key) == key
        if request.url.endswith("/publish"):
            assert body.keys() == signing
            assert {len(base64.b64decode(body[k])) for k in body if "signature" in k} == {64}
            published = body["manifest"]
        else:  # It has nothing as long as 32 bytes in hex or base64, but digests and that key.
            text = re.sub(rf"{key}|(sha256:|revision\":\")[0-9a-f]+", "", request.post_data or "")
            assert not re.search(r"[\w+/-]{43}", text), text
    expect(signed).to_contain_text(digest(published))

    kim, folder = User(tmp_path / "home", registry), tmp_path / "kim"
    init(folder, "kim/tools")
    with (folder / "scellis.toml").open("a") as config:
        config.write('[requires]\n"user/ada/mish" = 1\n')
    kim.does(folder, "lock")
    ran = kim.does(folder, "run", "user/ada/mish", "-i", f"x={x.tolist()}", "--locked")
    assert ran["outputs"]["out"]["data"] == mish
    assert ran["calls"][0]["kernel"].startswith("user/ada/mish_f32")
    assert key in registry.request("GET", "/v1/entities/user/ada/mish").data.decode()


def digest(text):
    return "sha256:" + sha256(text.encode()).hexdigest()


def other_file(answer):
    for file in answer["files"].values():
        file["base64"] = base64.b64encode(b"return x;").decode()


def withheld_file(answer):
    for file in answer["files"].values():
        file.update(base64=None, size=2**21)


def other_record(answer):
    answer["documents"] = {k: v.replace("Centre", "Keep") for k, v in answer["documents"].items()}


def other_request(answer):
    answer["request"] = answer["request"].replace(digest(answer["manifest"]), digest("other"))


def other_manifest(change, answer):
    """With a request that fits it."""
    before = digest(answer["manifest"])
    answer["manifest"] = change(answer["manifest"])
    answer["request"] = answer["request"].replace(before, digest(answer["manifest"]))


def with_stowaway(text):
    manifest = json.loads(text)
    manifest["entities"]["user/lee/hidden@1"] = digest("hidden")
    return canonical(manifest).decode()


LIES = {
    "centre.js is not the file": other_file,
    "centre.js is withheld": withheld_file,
    "centre@1 is not the entity": other_record,
    "names another Pack": other_request,
    "hidden@1 is not the entity": partial(other_manifest, with_stowaway),
    "the [pack] fields": partial(other_manifest, lambda text: text.replace("lee/tools", "lee/x")),
    "not canonical": partial(other_manifest, lambda text: '{"license":"0BSD",' + text[1:]),
}


def prepared_for(owner, author, server):
    """The publish view, on a locked Pack of one block."""
    pack = server.call("workspace")
    edited = pack["pack"] | {"name": f"{owner}/tools", "summary": MARKUP}
    server.call("edit_pack", **edited, revision=pack["pack_revision"])
    server.call("new", taxonomy="function", name="centre")
    server.call("lock")
    author.go("#/publish", "Publish")
    return server.call("prepare", key=enrol(author, owner))


def test_it_signs_only_what_it_shows(author, page, server):
    honest, answers = prepared_for("lee", author, server), []
    page.route("**/api/prepare", lambda route: route.fulfill(json=answers.pop()))
    sign = page.get_by_role("button", name="Sign and publish")
    for refusal, lie in LIES.items():
        answers.append(json.loads(json.dumps(honest)))
        lie(answers[0])
        author.press("Review")
        expect(page.get_by_role("alert")).to_contain_text(refusal)
        expect(sign).to_have_count(0)
    answers.append(honest)
    author.press("Review")
    expect(sign).to_be_visible()


def test_markup_stays_text(author, page, server):
    prepared_for("mal", author, server)
    author.open("user/mal/centre")
    author.press("add description")
    for label in ("summary", "description"):
        author.field(label).fill(MARKUP)
    author.field("centre.js").fill(f"// {MARKUP}\nreturn x;\n")
    author.field("inputs[0].name").fill(MARKUP)
    expect(author.panel("Check")).to_contain_text("<img")
    expect(page.locator("#planted")).to_have_count(0)
    author.field("inputs[0].name").fill("x")
    author.press("Lock")
    expect(page.locator("#view")).to_contain_text("up to date")
    page.reload()
    expect(author.field("summary")).to_have_value(MARKUP)
    Path("README.md").write_text(MARKUP)
    author.go("#/publish", "Publish")
    author.press("Review")
    expect(page.get_by_role("button", name="Sign and publish")).to_be_visible()
    assert author.panel("What will be signed").text_content().count("<script>alert(2)") == 5
    expect(page.locator("#planted")).to_have_count(0)


def test_another_origin_can_neither_drive_nor_frame_it(page, server, root, tmp_path):
    """Even one that has the token."""
    (site := tmp_path / "site").mkdir()
    (site / "index.html").write_text(f'<iframe src="{server.url}"></iframe>')
    attempts = """async ([url, token]) => {
      const body = JSON.stringify({ taxonomy: "function", name: "planted" });
      const headers = { Authorization: `Bearer ${token}` };
      const post = (more) => fetch(url, { method: "POST", body, headers, ...more });
      return [await post().catch((e) => e.name), (await post({ mode: "no-cors" })).type];
    }"""
    before, handler = contents(root), partial(SimpleHTTPRequestHandler, directory=site)
    with serving(handler) as other:
        page.goto(f"{other.url}/")
        outcomes = page.evaluate(attempts, [f"{server.origin}/api/new", server.token])
    assert outcomes == ["TypeError", "opaque"] and contents(root) == before
    assert page.frames[1].url.startswith("chrome-error:")


def test_every_skeleton_opens_and_saves_unchanged(author, page, server, root):
    for number, taxonomy in enumerate(TAXONOMIES):
        name = server.call("new", taxonomy=taxonomy, name=f"e{number}")["pin"].partition("@")[0]
        before = contents(root)
        author.open(name)
        expect(author.field("taxonomy")).to_have_value(taxonomy)
        author.save()
        author.is_sound()
        assert contents(root) == before, taxonomy
        shutil.rmtree(root / "entities")


def test_what_the_form_cant_show_is_kept(author, page, server, root):
    server.call("new", taxonomy="composite", name="odd")
    record = root / "entities/odd.yaml"
    odd = "where: { not: a list }\nextra: [-.inf, 1.0, -0.0, { __proto__: 1 }]  # kept\n"
    record.write_text(text := record.read_text() + odd)
    author.open("user/ada/odd")
    expect(author.field("where")).to_have_value('{"not":"a list"}')
    expect(author.field("extra")).to_have_accessible_description(re.compile("unknown field"))
    author.field("version").fill("2")
    author.save()
    assert record.read_text() == text.replace("version: 1", "version: 2")


def test_lists_unions_and_maps_are_edited(author, page, server):
    author.create("webir.block.composite", "chain")
    author.press("add item to inputs[0].shape")
    author.field("inputs[0].shape[2]").fill("3")
    author.press("move inputs[0].shape[2] earlier")
    author.field("kind of inputs[0].shape[2]").select_option("fields")
    author.press("add inputs[0].shape[2].name")
    page.keyboard.type("K")
    author.field("inputs[0].dtype").get_by_label("f16").check()
    author.field("name of entry 1 of graph[1].attrs").fill("along")
    author.field("graph[1].attrs.along").fill("[0, true]")
    author.press("remove graph[0]")
    author.save()
    record = server.call("read", id="user/ada/chain")["record"]
    shape = ["...", 3, {"name": "K"}]
    assert record["inputs"] == [{"name": "x", "dtype": ["f32", "f16"], "shape": shape}]
    assert [node["attrs"] for node in record["graph"]] == [{"along": [0, True]}]


def test_code_is_marked_at_its_line_and_follows_a_rename(author, page, root):
    author.create("webir.op.elementwise", "first")
    author.field("first.ref").fill("let y = x\nout = nonsense(y)\n")
    expect(page.locator(".numbers .wrong")).to_have_text("2")
    author.panel("Check").get_by_role("button").first.click()
    expect(author.field("first.ref")).to_be_focused()
    page.keyboard.press("Tab")
    expect(author.field("first.ref")).not_to_be_focused()
    author.field("name").fill("user/ada/second")
    author.save()
    assert (root / "entities/second.ref").read_text() == "let y = x\nout = nonsense(y)\n"


def test_an_outside_edit_and_unsaved_work_both_survive(author, page, root):
    author.panel("Fork").get_by_role("combobox").fill("core/neg")
    author.press("Fork")
    author.field("summary").fill("Mine")
    page.get_by_role("link", name="Publish").click()
    expect(page).to_have_url(re.compile("user/ada/neg$"))
    assert "unsaved" in author.seen.pop()
    (reference := root / "entities/neg.ref").write_text("out = 0 - x\n")
    before = contents(root)
    author.press("Save")
    expect(page.get_by_role("alert")).to_contain_text("out = 0 - x")
    assert contents(root) == before
    author.press("Put my changes on top")
    author.save()
    assert reference.read_text() == "out = 0 - x\n"
    assert "summary: Mine" in (root / "entities/neg.yaml").read_text()


def test_a_draft_survives_renames_on_either_side(author, page, root):
    author.create("webir.op.elementwise", "before")
    author.save()
    author.field("name").fill("user/ada/after")
    expect(author.field("after.ref")).to_be_visible()
    (root / "entities/before.ref").write_text("out = x + 7\n")
    author.press("Save")
    author.press("Put my changes on top")
    author.save()
    assert (root / "entities/after.ref").read_text() == "out = x + 7\n"
    assert not (root / "entities/before.ref").exists()

    author.field("after.ref").fill("out = x + 8\n")
    for name in ("before.yaml", "after.ref"):
        (root / "entities" / name).unlink()
    author.press("Save")
    expect(page.get_by_role("alert")).to_contain_text("Nothing was saved")
    author.press("Keep as a new entity")
    author.save()
    assert (root / "entities/after.ref").read_text() == "out = x + 8\n"


def test_the_link_to_the_open_view_keeps_its_form(author, page):
    taxonomy = author.panel("New").get_by_role("combobox")
    taxonomy.select_option("webir.train.recipe")
    page.get_by_role("link", name="New or fork").click()
    page.wait_for_timeout(1000)  # Long enough to draw the view again.
    assert taxonomy.input_value() == "webir.train.recipe"


def test_a_users_optimizer_stands_beside_cores(author, page, registry, tmp_path):
    parts = shutil.copytree(FIXTURES / "digits/parts", tmp_path / "parts")
    for unproven in parts.glob("entities/squareplus.*"):
        unproven.unlink()
    assert invoke(["key", "new", "noor"]) == 0
    with scellis.Workspace(parts) as noor:
        noor.lock()
        noor.publish()
    author.create("webir.train.recipe", "fit")
    (picker := author.field("optimizer.use")).focus()
    options = page.locator(f"#{picker.get_attribute('list')} option")
    expect(options.first).to_be_attached()
    offered = options.evaluate_all("all => all.map((option) => option.value)")
    assert {"core/adamw", "user/noor/rmsprop"} <= set(offered) and "core/add" not in offered
