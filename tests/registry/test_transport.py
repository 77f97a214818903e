"""Tokens, proxies, retries and progress, through gateways on loopback."""

import io
import socket
import time
from contextlib import contextmanager, suppress
from email.utils import formatdate
from types import SimpleNamespace

import pytest

from scellis.cli.main import invoke
from scellis.entities import progress
from scellis.registry.client import transport
from scellis.registry.client.connections import proxy_for
from scellis.registry.client.tokens import Tokens

from support.packing import Workshop
from support.proxies import gateway
from support.registries import client, refused

TOKEN = "s3cret-token"


def ask(url, home):
    return client(url, home).closures({}, ["user/nobody/nothing"])


def demanding(handler):
    return handler.headers["Authorization"] != f"Bearer {TOKEN}" and handler.answer(401)


@pytest.fixture
def pauses(monkeypatch):
    monkeypatch.setattr(transport, "time", SimpleNamespace(sleep=(slept := []).append))
    return slept


def test_a_login_holds_for_its_url_alone(public, home, monkeypatch, capsys):
    with gateway(public, demanding) as (url, _), gateway(public) as (other, overheard):
        with refused("forbidden", f"scellis registry login {url}"):
            ask(url, home)
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(f"{TOKEN}\r\n".encode())))
        assert invoke(["registry", "login", url + "/", "--json"]) == 0
        assert [path.stat().st_mode & 0o777 for path in home.glob("tokens/v1/*")] == [0o600]
        ask(url, home), ask(other, home)
        assert {each.headers["Authorization"] for each in overheard} == {None}
        assert invoke(["registry", "logout", url]) == 0
        with refused("forbidden", "needs a token"):
            ask(url, home)
    assert TOKEN not in "".join(capsys.readouterr())


def test_the_variable_goes_only_to_the_registry_that_the_user_named(public, home, monkeypatch):
    monkeypatch.setenv("SCELLIS_TOKEN", TOKEN)
    with gateway(public, demanding) as (url, _):
        for named in ("", public):
            monkeypatch.setenv("SCELLIS_REGISTRY", named)
            with refused("forbidden"):
                ask(url, home)
        monkeypatch.setenv("SCELLIS_REGISTRY", url)
        assert ask(url, home).releases == {}


def test_a_token_is_not_redirected_echoed_or_sent_in_the_clear(public, home):
    echo = b'{"errors": [{"code": "input", "message": "%b"}]}' % TOKEN.encode()
    with (
        gateway(public) as (other, overheard),
        gateway(public, lambda each: each.answer(307, echo, Location=other)) as (url, _),
    ):
        Tokens(home).save(url, TOKEN)
        with refused("input") as caught:
            ask(url, home)
    assert not overheard and TOKEN not in str(caught.value)
    with refused("forbidden", "https"):
        Tokens(home).save("http://registry.invalid", TOKEN)
    with refused("input"):
        Tokens(home).save(url, "two\r\nlines")


def test_a_proxy_is_used_unless_exempt(public, home, monkeypatch):
    with gateway(public) as (proxy, seen):
        monkeypatch.setenv("http_proxy", proxy.replace("//", "//me:p%40ss@"))
        ask("http://registry.invalid", home)
        assert seen[0].path == "http://registry.invalid/v1/closures"
        assert seen[0].headers["Proxy-Authorization"] == "Basic bWU6cEBzcw=="
        seen.clear()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        ask(public, home)
        assert not seen


@pytest.mark.parametrize(
    ("url", "proxied"),
    [
        ("https://a.invalid", True),
        ("https://x.corp.invalid:8", False),
        ("https://10.1.2.3", False),
        ("http://localhost:8750", False),
        ("http://[::1]:8750", False),
    ],
)
def test_which_urls_take_a_remote_proxy(url, proxied, monkeypatch):
    monkeypatch.setenv("all_proxy", "proxy.invalid:3128")
    monkeypatch.setenv("no_proxy", ".corp.invalid, 10.0.0.0/8")
    assert proxy_for(url) == ("http://proxy.invalid:3128" if proxied else None)


def test_transient_failures_are_retried_when_the_server_says(public, home, pauses):
    failures = [
        lambda each: each.answer(200, b"\0\0\1\0cut", Content_Length=500),
        lambda each: each.answer(503, Retry_After=formatdate(time.time() + 40, usegmt=True)),
        lambda each: each.answer(429, Retry_After=7),
        lambda each: each.answer(502, Retry_After="soon"),
    ]
    with gateway(public, lambda each: failures and failures.pop()(each)) as (url, _):
        assert ask(url, home).releases == {}
    assert pauses[0] < 1 and pauses[1] == 7 and 30 < pauses[2] <= 40 and len(pauses) == 4


@pytest.mark.parametrize(("status", "wait", "tries"), [(503, 0, 5), (503, 3600, 1), (404, 1, 1)])
def test_retries_are_bounded(public, home, pauses, status, wait, tries):
    with (
        gateway(public, lambda each: each.answer(status, Retry_After=wait)) as (url, seen),
        refused("failed"),
    ):
        ask(url, home)
    assert (len(seen), len(pauses)) == (tries, tries - 1)


def test_a_closed_port_on_loopback_fails_at_once(home, pauses):
    with socket.socket() as closed, refused("failed", "scellis serve"):
        closed.bind(("127.0.0.1", 0))
        ask(f"http://127.0.0.1:{closed.getsockname()[1]}", home)
    assert not pauses


@pytest.mark.parametrize(
    ("start", "more", "pause"),
    [
        (b"HTTP/1.1 200 OK\r\nX: ", b"x", 0.02),
        (b"HTTP/1.1 200 OK\r\n", b"X: %b\r\n" % (b"x" * 9000), 0),
    ],
    ids=["slow", "long"],
)
def test_headers_are_bounded(public, home, start, more, pause):
    def endless(handler):
        with suppress(ConnectionError):
            handler.wfile.write(start)
            while handler.wfile.write(more):
                time.sleep(pause)
        return True

    with gateway(public, endless) as (url, _), refused("limit"):
        transport.Transport(Tokens(home)).json(dict, url, "/healthz", patience=1)


def test_uploads_and_downloads_tell_their_progress(team, public, home):
    tasks = {}

    @contextmanager
    def display(label, total):
        yield (steps := []).append
        tasks[label] = total == sum(steps) > 0

    shop, previous = Workshop(), progress.display.set(display)
    try:
        leaf = shop.block(team.id("leaf"))
        client(public, home).publish(shop.pack(leaf, name=f"{team.owner}/p"))
        client(public, home).install({leaf.pin: "community"})
    finally:
        progress.display.reset(previous)
    assert tasks["Uploading"] and tasks["Downloading"]


def test_https_to_a_plain_registry_blames_no_certificate(public, home):
    with refused("failed", "if it serves plain HTTP"):
        ask(public.replace("http:", "https:"), home)
