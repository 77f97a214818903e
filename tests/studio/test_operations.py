"""The Studio's API, over HTTP."""

import base64
import codecs
import json
import signal
import socket
import subprocess

import pytest

import scellis
from scellis.authoring.scaffolding import init
from scellis.entities.digests import digest_of
from scellis.entities.roles.table import TAXONOMIES
from scellis.packs.envelope import signed_bytes
from scellis.packs.keys import Key, key_path
from scellis.registry.server.serving import listen_on
from scellis.studio.serving import listen

from support.authoring import block_record, edit, refusal
from support.commands import SCELLIS
from support.registries import contents, running_registry
from support.studios import RunningStudio, studio

PAIR = """\
# Two blocks.
- name: user/me/first  # keep me
  version: 1
  summary: The first
  taxonomy: webir.block.function
  inputs: [{ name: x, dtype: [f32], shape: ["..."] }]
  outputs: [{ name: out, dtype: [f32], shape: ["..."] }]
  effects: []

# The second is data.
- name: user/me/second
  taxonomy: webir.reducer  # out of the usual order
  version: 1
  summary: "The largest"  # quoted
  combine: max(a, b)
  identity: -.inf
  dtype: f32
  laws: [associative]
"""


@pytest.fixture
def root(tmp_path):
    init(folder := tmp_path / "work", "me/tools")
    (folder / "entities").mkdir()
    (folder / "entities/pair.yaml").write_text(PAIR)
    (folder / "entities/first.js").write_text("return x;\n")
    return folder


@pytest.fixture
def api(root):
    with studio(root, offline=True) as running:
        yield running


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    with running_registry(tmp_path_factory.mktemp("registry")) as running:
        yield running


def draft_of(answer, **fields):
    draft = {key: answer[key] for key in ("record", "files", "id", "revision")}
    return draft | {"record": draft["record"] | fields}


def places(answer):
    return [each.get("field", (each.get("file"), each.get("line"))) for each in answer["problems"]]


def test_only_its_own_page_with_the_token_can_drive_it(api, root):
    before, asked = contents(root), {"taxonomy": "function", "name": "more"}
    for headers in (
        {"Authorization": ""},
        {"Authorization": f"Bearer {api.token[:-1]}é"},
        {"Origin": "https://other.test"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Host": "scellis.localhost.other.test"},
        {"Origin": f"http://scellis.localhost:{api.port}"},
        {"Host": "other.test", "Origin": "http://other.test"},
    ):
        answer = api.post("new", asked, **headers)
        assert (answer.status, answer.json()["errors"][0]["code"]) == (403, "forbidden")
        assert "Access-Control-Allow-Origin" not in answer.headers
    assert api.request("GET", "/api/workspace").status == 405
    assert contents(root) == before
    assert api.post("new", asked, Origin=api.origin).status == 200
    page = api.request("GET", "/")
    assert "frame-ancestors 'none'" in page.headers["Content-Security-Policy"]
    assert api.token.encode() not in page.data


def test_a_taken_port_is_refused_and_not_swapped():
    with listen(0) as taken:
        addresses = [each.getsockname()[:2] for each in taken]
    assert [host for host, _ in addresses] in (["127.0.0.1"], ["127.0.0.1", "::1"])
    for host, port in addresses:
        with listen_on(host, port, ""):
            assert "--port" in refusal(listen(port).__enter__)[0].hint


def test_the_wrapping_secret_is_this_users_alone(api, home):
    assert api.post("wrapping", {}, Authorization="").status == 403
    assert api.call("wrapping") == api.call("wrapping")
    (file := home / "keys/browser.wrap").chmod(file.stat().st_mode | 0o040)
    assert "other users" in api.refusal("wrapping")["message"]


def test_every_skeleton_that_is_complete_checks_unsaved(api, root):
    before, incomplete = contents(root), []
    for taxonomy in TAXONOMIES:
        draft = api.call("skeleton", taxonomy=taxonomy, name="it")
        if not draft.pop("complete"):
            incomplete.append(taxonomy.rpartition(".")[2])
            continue
        assert api.call("check", **draft) == {"problems": [], "code_files": [*draft["files"]]}
    assert incomplete == ["gradient", "recipe", "model", "dataset", "codec"]
    assert contents(root) == before


def test_a_problem_is_at_its_field_or_its_line(api, root):
    draft = draft_of(api.call("read", id="user/me/first"))
    wrong = draft_of(draft, inputs=[{"name": "x", "dtype": ["f33"], "shape": []}])
    del wrong["record"]["effects"]
    assert places(api.call("check", **wrong)) == [["effects"], ["inputs", 0, "dtype", 0]]
    for body in ("\nreturn (;", '\nreturn ctx.call("no_such_op", x);'):
        assert places(api.call("check", **draft | {"files": {"first.js": body}})) == [
            ("first.js", 2)
        ]
    taken = api.call("check", record=block_record("user/me/first"), files=draft["files"])
    assert places(taken)[0] == ["name"]
    edit(root / "entities/pair.yaml", "dtype: f32\n", "dtype: f99\n")
    assert places(api.call("check", **draft)) == [[], ("entities/pair.yaml", 17)]
    listed = api.call("workspace")
    assert [each["id"] for each in listed["entities"]] == ["user/me/first", "user/me/second"]
    assert places(listed) == [("entities/pair.yaml", 17)]


def test_saving_keeps_comments_order_line_ends_and_the_bom(api, root):
    def windows(text):
        return codecs.BOM_UTF8 + text.replace("\n", "\r\n").encode()

    (root / "entities/pair.yaml").write_bytes(windows(PAIR))
    (root / "entities/first.js").write_bytes(windows("return x;\n"))
    saved = api.call("write", **draft_of(api.call("read", id="user/me/second"), summary="Most"))
    assert saved["problems"] == [] and saved["record"]["identity"] == "-Infinity"
    first = draft_of(api.call("read", id="user/me/first"))
    api.call("write", **first | {"files": {"first.js": "// Same.\nreturn x;\n"}})
    expected = windows(PAIR.replace('"The largest"', "Most"))
    assert (root / "entities/pair.yaml").read_bytes() == expected
    assert (root / "entities/first.js").read_bytes() == windows("// Same.\nreturn x;\n")


@pytest.mark.parametrize(
    "outside",
    [
        lambda folder: edit(folder / "pair.yaml", "keep me", "keep me too"),
        lambda folder: edit(folder / "first.js", "x", "x "),
        lambda folder: (folder / "pair.yaml").unlink(),
        lambda folder: (folder / "more.wgsl").write_text("// mine"),
    ],
)
def test_an_edit_made_outside_is_never_overwritten(api, root, outside):
    draft = draft_of(api.call("read", id="user/me/first"), summary="Changed")
    draft["files"]["more.wgsl"] = ""
    outside(root / "entities")
    before = contents(root)
    assert api.refusal("write", **draft)["code"] == "conflict"
    assert contents(root) == before


def test_nor_is_one_that_is_made_while_the_new_files_are_synced(api, root, monkeypatch):
    draft = draft_of(api.call("read", id="user/me/first"), summary="Changed")
    draft["files"]["more.wgsl"] = ""
    monkeypatch.setattr("os.fsync", lambda _: (root / "entities/first.js").write_text("return 1;"))
    assert api.refusal("write", **draft)["code"] == "conflict"
    kept = {path.name: path.read_text() for path in (root / "entities").iterdir()}
    assert kept == {"pair.yaml": PAIR, "first.js": "return 1;"}


def test_nothing_is_written_over_another_entity_or_outside_entities(api, root, tmp_path):
    (tmp_path / "mine.js").write_text("return x;\n")
    (root / "entities/linked.js").symlink_to(tmp_path / "mine.js")
    (root / "entities/broken.yaml").write_text("name: [user/me/broken")
    record, before = block_record("user/me/third"), contents(tmp_path)
    deep = json.loads("[" * 200 + "]" * 200)
    for code, draft in [
        ("conflict", {"record": block_record("user/me/first")}),
        ("conflict", {"record": record, "files": {"first.js": "return 1;"}}),
        ("conflict", {"record": block_record("user/me/broken")}),
        ("conflict", {"record": record, "id": "user/me/first"}),
        ("record", {"record": block_record("user/me/../../x")}),
        ("record", {"record": block_record("core/add")}),
        ("record", {"record": record, "files": {"linked.js": "return 1;"}}),
        ("input", {"record": record, "files": {"../scellis.toml": ""}}),
        ("input", {"record": record, "files": {"../x.js": ""}}),
        ("input", {"record": record, "files": {"other.yaml": ""}}),
        ("input", {"record": []}),
        ("limit", {"record": record | {"summary": deep}}),
        ("limit", {"record": record, "files": {"third.js": " " * 2**21}}),
    ]:
        assert api.refusal("write", **draft)["code"] == code, draft
    assert contents(tmp_path) == before


def test_a_rename_takes_the_code_along(api, root):
    draft = draft_of(api.call("read", id="user/me/first"), name="user/me/renamed")
    saved = api.call("write", **draft | {"files": {}})
    assert (saved["id"], saved["files"]) == ("user/me/renamed", {"renamed.js": "return x;\n"})
    assert saved["problems"] == [] and not (root / "entities/first.js").exists()


def test_another_owners_namesake_gets_a_folder(api):
    saved = api.call("write", record=block_record("user/you/first"), files={"first.js": "return x"})
    assert (saved["file"], saved["problems"]) == ("entities/you/first.yaml", [])


def test_a_huge_result_is_refused(root):
    asked = {"ref": "add", "inputs": {"a": [[1]] * 1100, "b": [[1] * 1000]}}
    with studio(root, offline=True, device="reference") as api:
        assert api.refusal("run", **asked)["code"] == "limit"


def test_the_pack_is_edited_in_place_and_nothing_else_of_the_settings(api, root):
    before, state = (root / "scellis.toml").read_text(), api.call("workspace")
    asked = state["pack"] | {"license": "MIT", "revision": state["pack_revision"]}
    assert api.refusal("edit_pack", **asked, policy={})["code"] == "input"
    assert api.call("edit_pack", **asked)["pack"]["license"] == "MIT"
    assert (root / "scellis.toml").read_text() == before.replace("LicenseRef-Proprietary", "MIT")
    assert api.refusal("edit_pack", **asked | {"license": "ISC"})["code"] == "conflict"


def test_no_effect_runs_even_with_standing_consent(api, root):
    record = block_record("user/me/timed", effects=["clock"])
    assert api.call("write", record=record, files={"timed.js": "return x;"})["problems"] == []
    with (root / "scellis.toml").open("a") as settings:
        settings.write('[policy.allow]\nunverified = ["clock"]\n')
    scellis.Workspace(root).approve()
    asked = {"ref": "user/me/timed", "inputs": {"x": [1]}}
    assert api.refusal("run", **asked)["code"] == "consent"
    assert api.refusal("run", **asked, allow=["clock"])["code"] == "input"


def test_a_picker_and_the_check_work_without_a_registry(root, monkeypatch):
    with socket.socket() as closed, studio(root) as api:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("SCELLIS_REGISTRY", f"http://127.0.0.1:{closed.getsockname()[1]}")
        api.call("new", taxonomy="optimizer", name="mine")
        found = api.call("search", taxonomy="webir.train.optimizer")
        assert {each["taxonomy"] for each in found["results"]} == {"webir.train.optimizer"}
        assert [each["source"] for each in found["results"]][:2] == ["workspace", "core"]
        assert "not searched" in found["notes"][0]
        files = {"far.js": 'return ctx.call("user/them/it", x);'}
        assert api.call("check", record=block_record("user/me/far"), files=files)["problems"] == []


def verdicts(api):
    return [each["passed"] for each in api.call("gates")["gates"]]


def signatures(prepared, key):
    signed = {"key": key.public}
    for part in ("manifest", "request"):
        message = signed_bytes(prepared[f"{part}_type"], prepared[part].encode())
        signature = base64.b64encode(key.sign(message)).decode()
        signed |= {part: prepared[part], f"{part}_signature": signature}
    return signed


def test_a_key_kept_elsewhere_publishes_what_it_signed_and_nothing_else(
    root, home, registry, monkeypatch, tmp_path
):
    monkeypatch.setenv("SCELLIS_REGISTRY", registry)
    edit(root / "entities/pair.yaml", PAIR[PAIR.index("\n# The second") :], "")
    edit(root / "scellis.toml", "LicenseRef-Proprietary", "Mine")
    (home / "keys").mkdir()
    key_path(home, "me").write_text("Reading this would fail.")
    key, stranger = Key.generate(), Key.generate()
    with studio(root) as api:
        assert verdicts(api) == [False, True, True, False]
        assert api.refusal("prepare", key=key.public)["code"] == "gate"
        edit(root / "scellis.toml", "Mine", "MIT")
        api.call("lock")
        assert verdicts(api) == [True] * 4

        prepared = api.call("prepare", key=key.public)
        document = prepared["documents"]["user/me/first@1"]
        assert [*json.loads(prepared["manifest"])["entities"].values()] == [
            digest_of(document.encode())
        ]
        shown = prepared["files"][json.loads(document)["files"]["first.js"]]
        assert base64.b64decode(shown["base64"]) == b"return x;\n"
        assert (prepared["enrolled"], prepared["registry"]["key"]) == (None, registry.key)

        signed = signatures(prepared, key)
        assert api.refusal("publish", **signed | {"key": stranger.public})["code"] == "integrity"
        edit(root / "entities/first.js", "x;", "x; // later")
        api.call("lock")
        assert api.refusal("publish", **signed)["code"] == "conflict"
        assert b"user/me/" not in registry.request("GET", "/v1/search?q=first").data

        prepared = api.call("prepare", key=key.public)
        published = api.call("publish", **signatures(prepared, key))
        assert published["created"] and published["digest"] == digest_of(
            prepared["manifest"].encode()
        )
        edit(root / "scellis.toml", "version = 1", "version = 2")
        prepared = api.call("prepare", key=stranger.public)
        assert prepared["enrolled"] is False
        assert api.refusal("publish", **signatures(prepared, stranger))["code"] == "forbidden"

    init(tmp_path / "other", "you/tools")
    with studio(tmp_path / "other") as api:
        found = api.call("search", q="first", taxonomy="webir.block")["results"]
        assert ("user/me/first", "registry") in [(each["id"], each["source"]) for each in found]
        for name, expected in (("first", []), ("frist", [("far.js", 1)])):
            files = {"far.js": f'return ctx.call("user/me/{name}", x);'}
            assert (
                places(api.call("check", record=block_record("user/you/far"), files=files))
                == expected
            )


def test_the_command_serves_until_it_is_interrupted(root):
    command = [SCELLIS, "studio", "--port", "0", "--json"]
    with subprocess.Popen(command, cwd=root, stdout=subprocess.PIPE) as process:
        try:
            api = RunningStudio(json.loads(process.stdout.readline())["url"])
            assert api.call("workspace")["pack"]["name"] == "me/tools"
            process.send_signal(signal.SIGINT)
            assert process.wait(20) == 0
        finally:
            process.kill()


@pytest.mark.parametrize("digits", [2**53, 10**20, -123456789012345670000])
def test_a_float_that_json_writes_as_digits_is_saved_and_run(api, digits):
    record = block_record("user/me/large") | {
        "inputs": [],
        "outputs": [{"name": "out", "type": "json"}],
        "attrs": [{"name": "e", "type": "float", "default": digits}],
    }
    saved = api.call("write", record=record, files={"large.js": "return [attrs.e / 2];"})
    assert saved["problems"] == [] and saved["record"]["attrs"][0]["default"] == float(digits)
    api.call("lock")
    for attrs in ({}, {"e": digits}):
        answer = api.call("run", ref="user/me/large", attrs=attrs)
        assert float(answer["outputs"]["out"][0]) == float(digits) / 2
    record["attrs"][0]["default"] = 10**20 + 1
    assert "largest exact" in api.refusal("check", record=record)["message"]
