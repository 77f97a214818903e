import json
import os
import socket
import sys
import threading
import time
from contextlib import suppress
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import pytest

from scellis.engine import effects
from scellis.engine.consent import Consent
from scellis.entities.errors import ScellisError

from support.authoring import refusal
from support.running import pin, script, with_tiers


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.seen.append(self.path)
        route, _, target = self.path.partition("?")
        self.send_response({"/to": 302, "/loop": 302, "/missing": 404}.get(route, 200))
        self.send_header("Location", unquote(target) or route)
        charset = {"/latin": "latin-1", "/in": target}.get(route)
        self.send_header("Content-Type", f"text/plain; charset={charset}" if charset else "")
        self.end_headers()
        self.wfile.write("é".encode("latin-1" if route == "/latin" else "utf-8"))
        while route == "/slow" and not self.server.over.wait(0.05):
            self.wfile.write(b".")

    def log_message(self, *_):
        pass


@pytest.fixture
def servers():
    started = [ThreadingHTTPServer(("127.0.0.1", 0), Handler) for _ in range(2)]
    for server in started:
        server.seen, server.over = [], threading.Event()
        server.address = f"127.0.0.1:{server.server_port}"
        server.handle_error = lambda *_: None
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
    yield started
    for server in started:
        server.over.set()
        server.shutdown()
        server.server_close()


@pytest.fixture
def effect(js):
    """The answer to one call of an effect."""

    def effect(method, *arguments, allow, timeout=None, **options):
        body = f"return ctx.{method}(...{json.dumps(list(map(str, arguments)))}) ?? null;"
        kinds = {"fetch": "net", "readFile": "fs.read", "writeFile": "fs.write"}
        return js(body, effects=[kinds[method]], consent=Consent(allow, **options), timeout=timeout)

    return effect


def test_fetch_gives_status_and_text(effect, servers):
    base, allow = f"http://{servers[0].address}", ["net=127.0.0.1"]
    assert effect("fetch", f"{base}/to?/latin", allow=allow) == {"status": 200, "text": "é"}
    assert effect("fetch", f"{base}/missing", allow=allow) == {"status": 404, "text": "é"}


def test_consent_for_one_port_holds_through_redirects(effect, servers):
    first, second = servers
    for url in (
        f"http://{second.address}/",
        f"http://{first.address}/to?http://{second.address}/",
        f"http://{first.address}@{second.address}/",
    ):
        (problem,) = refusal(effect, "fetch", url, allow=[f"net={first.address}"])
        assert problem.code == "consent" and f"--allow net={second.address}" in problem.hint
    assert second.seen == []


def test_a_redirect_gets_no_other_name_or_scheme(effect, servers, tmp_path):
    (first, _), allow = servers, ["net=127.0.0.1"]
    base = f"http://{first.address}/to?"
    other = f"http://localhost:{first.server_port}/other"
    assert refusal(effect, "fetch", base + other, allow=allow)[0].code == "consent"
    assert refusal(effect, "fetch", base + other[5:], allow=allow)[0].code == "consent"
    (problem,) = refusal(effect, "fetch", base + tmp_path.as_uri(), allow=allow)
    assert "not an http" in problem.message and "/other" not in first.seen


@pytest.mark.parametrize("charset", ["utf-7", "unicode_escape", "punycode", "hex", "none"])
def test_a_codec_that_is_no_charset_is_refused(effect, servers, charset):
    url = f"http://{servers[0].address}/in?{charset}"
    assert "is unknown" in refusal(effect, "fetch", url, allow=["net=127.0.0.1"])[0].message


def test_a_name_that_leads_inside_needs_consent_for_its_address(effect, servers, monkeypatch):
    lookup, port = socket.getaddrinfo, servers[0].server_port
    monkeypatch.setattr(socket, "getaddrinfo", lambda _, *rest: lookup("127.0.0.1", *rest))
    url, allow = f"http://data.test:{port}/", ["net=data.test"]
    (problem,) = refusal(effect, "fetch", url, allow=allow)
    assert problem.code == "consent" and f"--allow net=127.0.0.1:{port}" in problem.hint
    assert servers[0].seen == []
    assert effect("fetch", url, allow=[*allow, "net=127.0.0.1"])["status"] == 200
    assert effect("fetch", f"http://localhost:{port}/", allow=["net=localhost"])["status"] == 200


def test_offline_fetches_nothing(effect, servers):
    url = f"http://{servers[0].address}/"
    (problem,) = refusal(effect, "fetch", url, allow=["net=127.0.0.1"], offline=True)
    assert problem.code == "offline" and servers[0].seen == []


def test_a_fetch_has_limits(effect, servers, monkeypatch):
    base, allow = f"http://{servers[0].address}", ["net=127.0.0.1"]
    assert "redirects" in refusal(effect, "fetch", f"{base}/loop", allow=allow)[0].message
    assert refusal(effect, "fetch", f"{base}/slow", allow=allow, timeout=0.5)[0].code == "limit"
    monkeypatch.setattr(effects, "READ_BYTES", 1)
    assert refusal(effect, "fetch", f"{base}/", allow=allow)[0].code == "limit"


def test_only_a_well_formed_http_url_is_fetched(effect, tmp_path):
    for url in (tmp_path.as_uri(), "http://\x1bc/"):
        (problem,) = refusal(effect, "fetch", url, allow=["net=127.0.0.1"], offline=True)
        assert problem.code == "failed" and "not an http" in problem.message
        assert problem.message.isprintable()


def test_files_are_written_and_read_inside_the_folder(effect, tmp_path):
    path = tmp_path / "note.txt"
    effect("writeFile", path, "é\r\n", allow=[f"fs.write={tmp_path}"])
    assert path.read_bytes() == "é\r\n".encode()
    assert effect("readFile", path, allow=[f"fs.read={tmp_path}"]) == "é\r\n"
    assert refusal(effect, "readFile", path, allow=[f"fs.write={tmp_path}"])[0].code == "consent"


def test_a_write_into_a_missing_folder_says_to_create_it(effect, tmp_path):
    allow = [f"fs.write={tmp_path}"]
    (problem,) = refusal(effect, "writeFile", tmp_path / "no/note.txt", "text", allow=allow)
    assert problem.code == "failed" and "create its folder" in problem.hint


@pytest.mark.parametrize(
    "name",
    ["../secret", "link", "up/secret", "../data2/secret", ".git/config", "scellis.toml",
     "sub/SCELLIS.LOCK", "home/key", "to-home/key"],
)  # fmt: skip
def test_no_effect_leaves_its_folder_or_reaches_what_is_protected(
    effect, tmp_path, monkeypatch, name
):
    data = tmp_path / "data"
    for folder in ("data/.git", "data/sub", "data/home", "data2"):
        (tmp_path / folder).mkdir(parents=True)
    for link, target in {"link": "../secret", "up": "..", "to-home": "home"}.items():
        (data / link).symlink_to(target)
    (data / name).write_text("kept")
    monkeypatch.setenv("SCELLIS_HOME", str(data / "home"))
    allow = [f"fs.read={data}", f"fs.write={data}"]
    assert refusal(effect, "readFile", data / name, allow=allow)[0].code == "consent"
    assert refusal(effect, "writeFile", data / name, "lost", allow=allow)[0].code == "consent"
    assert (data / name).read_text() == "kept"


@pytest.mark.parametrize("name", ["home/keys/me", ".git/config", "scellis.lock", "plain"])
def test_a_hard_link_leads_to_nothing_that_is_protected(effect, tmp_path, monkeypatch, name):
    (original := tmp_path / "project" / name).parent.mkdir(parents=True)
    original.write_text("kept")
    monkeypatch.setenv("SCELLIS_HOME", str(tmp_path / "project/home"))
    (link := tmp_path / "link").hardlink_to(original)
    allow = [f"fs.read={tmp_path}", f"fs.write={tmp_path}"]
    options = {"allow": allow, "root": tmp_path / "project"}
    if name == "plain":
        assert effect("readFile", link, **options) == "kept"
    else:
        assert refusal(effect, "readFile", link, **options)[0].code == "consent"
    with suppress(ScellisError):
        effect("writeFile", link, "lost", **options)
    assert original.read_text() == "kept"


@pytest.mark.skipif(sys.platform != "linux", reason="it takes /proc")
@pytest.mark.parametrize("swapped", ["sub", "sub/note"])
@pytest.mark.parametrize("call", [("readFile",), ("writeFile", "lost")])
def test_a_link_that_comes_after_the_check_is_not_followed(
    effect, tmp_path, monkeypatch, swapped, call
):
    for folder in ("data", "other"):
        (tmp_path / folder / "sub").mkdir(parents=True)
        (tmp_path / folder / "sub/note").write_text(folder)
    check, link = Consent.checked_path, tmp_path / "data" / swapped

    def check_then_swap(*arguments):
        path = check(*arguments)
        if not link.is_symlink():
            link.rename(tmp_path / "aside")
            link.symlink_to(tmp_path / "other" / swapped)
        return path

    monkeypatch.setattr(Consent, "checked_path", check_then_swap)
    allow = [f"fs.read={tmp_path}/data", f"fs.write={tmp_path}/data"]
    assert refusal(effect, call[0], tmp_path / "data/sub/note", *call[1:], allow=allow)
    assert (tmp_path / "other/sub/note").read_text() == "other"


@pytest.mark.parametrize("later", [False, True])
def test_a_workspace_cannot_move_its_standing_consent_by_a_link(js, tmp_path, later):
    for folder in ("project", "private"):
        (tmp_path / folder).mkdir()
    (tmp_path / "private/note").write_text("secret")
    consent = partial(Consent, [], {"community": ["fs.read=data"]}, root=tmp_path / "project")
    early = consent()
    (tmp_path / "project/data").symlink_to(tmp_path / "private")
    body = f'return ctx.readFile("{tmp_path}/project/data/note");'
    (problem,) = refusal(js, body, effects=["fs.read"], consent=early if later else consent())
    assert problem.code == "consent"


@pytest.mark.skipif(sys.platform != "linux", reason="it takes /proc")
def test_no_consent_reaches_the_environment_of_the_process(effect):
    (problem,) = refusal(effect, "readFile", "/proc/self/environ", allow=["fs.read=/"])
    assert problem.code == "consent" and "whatever is allowed" in problem.message


@pytest.mark.parametrize("name", ["pipe", "absent", "nul\0", "x" * 5000])
def test_what_is_no_file_fails_cleanly(effect, tmp_path, name):
    os.mkfifo(tmp_path / "pipe")
    (problem,) = refusal(effect, "readFile", tmp_path / name, allow=[f"fs.read={tmp_path}"])
    assert problem.code == "failed"


def test_clock_and_chance(js):
    body = "return [ctx.now(), ctx.random(), ctx.random()];"
    before = time.time() * 1000 - 1
    now, first, second = js(body, effects=["clock", "random"], consent=Consent(["clock", "random"]))
    assert before <= now <= time.time() * 1000 and first != second and 0 <= first < 1


def test_nothing_runs_while_any_effect_lacks_consent(js, tmp_path):
    body = f'ctx.writeFile("{tmp_path}/early", ""); return ctx.call("user/t/late");'
    late = script("late", "return ctx.now();", effects=["clock"])
    consent = Consent([f"fs.write={tmp_path}"])
    (problem,) = refusal(js, body, late, effects=["clock", "fs.write"], consent=consent)
    assert problem.code == "consent" and "user/t/main@1 -> user/t/late@1" in problem.message
    assert "--allow clock" in problem.hint and not (tmp_path / "early").exists()


def test_standing_consent_goes_by_the_least_trusted_chain(oracle, build):
    calls = 'return [ctx.call("user/t/now"), ctx.call("user/t/middle")].length;'
    closure = build(
        script("own", calls, effects=["clock"]),
        script("middle", 'return ctx.call("user/t/now");', effects=["clock"]),
        script("now", "return ctx.now();", effects=["clock"]),
    )
    closure = with_tiers(closure, middle="community", now="verified")

    def run(stem, tier):
        return oracle.run(closure, pin(stem), {}, consent=Consent([], {tier: ["clock"]}))

    assert run("own", "community").outputs == {"out": 2}
    assert run("now", "verified").outputs["out"] > 0
    assert "user/t/middle@1 -> user/t/now@1" in refusal(run, "own", "verified")[0].message


def test_a_standing_scope_is_not_lent_to_a_lower_tier(oracle, build, tmp_path):
    (tmp_path / "note").write_text("text")
    closure = build(script("main", f'return ctx.readFile("{tmp_path}/note");', effects=["fs.read"]))
    consent = Consent([], {"verified": ["fs.read=."], "community": ["fs.read=sub"]}, root=tmp_path)

    def run(tier):
        return oracle.run(with_tiers(closure, main=tier), pin("main"), {}, consent=consent)

    assert run("verified").outputs == {"out": "text"}
    assert refusal(run, "community")[0].code == "consent"


def test_a_prompt_grants_for_one_run(js):
    answers = ["y", ""]
    consent = Consent(ask=lambda _: answers.pop(0))
    assert js("return ctx.now() > 0;", effects=["clock"], consent=consent) is True
    assert refusal(js, "return ctx.now();", effects=["clock"], consent=consent)[0].code == "consent"


@pytest.mark.parametrize(
    "text",
    ["net", "net=", "net=*", "net=http://a.test", "net=a.test:x", "fs.read", "clock=1", "gpu"],
)
def test_a_malformed_grant_is_refused(text):
    (problem,) = refusal(Consent, [text])
    assert problem.code == "input" and "net=HOST[:PORT]" in problem.hint


def test_the_connectors_of_core_carry_bytes_and_need_consent(js, servers, tmp_path):
    url, path = f"http://{servers[0].address}", tmp_path / "copy"
    body = """ctx.call("write_file", "%s", ctx.call("fetch_url", "%s"));
        return [ctx.call("read_file", "%s")];"""
    allow = [f"net={servers[0].address}", f"fs.read={tmp_path}", f"fs.write={tmp_path}"]

    def copied(route, allow):
        effects = ["net", "fs.read", "fs.write"]
        return js(body % (path, url + route, path), effects=effects, consent=Consent(allow))

    assert refusal(copied, "/latin", allow[1:])[0].code == "consent" and not servers[0].seen
    assert "404" in refusal(copied, "/missing", allow)[0].message and not path.exists()
    assert copied("/latin", allow) == [b"\xe9"] == [path.read_bytes()]
