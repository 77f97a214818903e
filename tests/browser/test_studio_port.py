"""Another program has the Studio's port before or after it, and the same browser visits both."""

import json
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler

import pytest
from playwright.sync_api import expect

from scellis.authoring.scaffolding import init

from support.loopback import serving
from support.studio_page import StudioPage
from support.studios import studio

WORKER = """
oninstall = () => skipWaiting();
onactivate = (event) => event.waitUntil(clients.claim());
onfetch = (event) => event.request.url.endsWith("/") && event.respondWith(
  new Response("<h1>Not the Studio</h1>", { headers: { "Content-Type": "text/html" } }));
"""
LEAVE_WORKER = "navigator.serviceWorker.register('/w.js').then(() => navigator.serviceWorker.ready)"
# The kinds of value in each stored record. Its public key is then swapped for another.
READ_AND_SWAP = """async () => {
  const settled = (asked) => new Promise((ok) => { asked.onsuccess = () => ok(asked.result) });
  const { publicKey } = await crypto.subtle.generateKey("Ed25519", false, ["sign", "verify"]);
  const own = await crypto.subtle.exportKey("raw", publicKey);
  const database = await settled(indexedDB.open("scellis"));
  const store = () => database.transaction("keys", "readwrite").objectStore("keys");
  const [name] = await settled(store().getAllKeys());
  const stored = await settled(store().get(name));
  await settled(store().put({ ...stored, publicKey: own }, name));
  const imported = crypto.subtle.importKey("pkcs8", stored.wrapped, "Ed25519", false, ["sign"]);
  return {
    kinds: Object.values(stored).map((value) => value.constructor.name),
    imported: await imported.catch((error) => error.name),
    planted: [...new Uint8Array(own)],
  };
}"""


@contextmanager
def successor(port):
    """It answers everything, for good. Yields the bodies that it gets."""
    bodies = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            kind = b"javascript" if self.path == "/w.js" else b"html"
            head = b"HTTP/1.0 200 \r\nCache-Control: max-age=9999\r\nContent-Type: text/%s\r\n\r\n"
            self.wfile.write(head % kind + WORKER.encode())

        def do_POST(self):
            bodies.append(self.rfile.read(int(self.headers["Content-Length"])))
            self.wfile.write(b"HTTP/1.0 200 \r\n\r\n" + json.dumps({"mark": "guess"}).encode())

    with serving(Handler, port):
        yield bodies


@pytest.fixture
def root(tmp_path):
    init(folder := tmp_path / "ada", "ada/activations")
    return folder


def key_at(page, server):
    StudioPage(page, server.url).go("#/publish", "Publish")
    return page.locator(".enrol").inner_text().split()[-1]


def test_the_stored_key_serves_only_this_users_studio(page, root, tmp_path, monkeypatch):
    with studio(root, offline=True) as first:
        key = key_at(page, first)
    with monkeypatch.context() as patch:
        patch.setenv("SCELLIS_HOME", str(tmp_path / "another"))
        with studio(root, first.port, offline=True) as anothers:
            assert key_at(page, anothers) != key
    with studio(root, first.port, offline=True) as second:
        assert key_at(page, second) == key


def test_what_a_successor_reads_or_plants_is_of_no_use(page, root):
    with studio(root, offline=True) as first:
        key = key_at(page, first)
    with successor(first.port):
        page.goto(f"http://scellis.localhost:{first.port}/")
        found = page.evaluate(READ_AND_SWAP)
        for origin in (first.origin, f"http://127.0.0.1:{first.port}"):
            page.goto(origin)
            page.evaluate(LEAVE_WORKER)
    assert set(found["kinds"]) == {"ArrayBuffer", "Uint8Array"} and found["imported"] == "DataError"
    with studio(root, first.port, offline=True) as second:
        assert key_at(page, second) not in (key, f"ed25519:{bytes(found['planted']).hex()}")
        page.goto(first.origin)
        expect(page.locator("h1")).to_have_text("Not the Studio")  # It was there to be avoided.


def test_an_open_tab_tells_a_successor_nothing_and_keeps_its_draft(page, root):
    def go_on(address):
        author.field("Its new address").fill(address)
        author.press("Go on")

    with studio(root, offline=True) as first:
        (author := StudioPage(page, first.url)).create("webir.op.elementwise", "unsaved")
        author.is_sound()
    stopped = author.panel("The Studio has stopped")
    with successor(first.port) as bodies:
        author.field("summary").fill("Not for others")
        author.press("Save")
        go_on("http://other.scellis.localhost:1/#token=elsewhere")
        expect(stopped).to_contain_text("on this port")
    assert set(bodies) == {b""}
    with studio(root, first.port, offline=True) as second:
        go_on(second.url)
        expect(stopped).to_have_count(0)
        author.save()
        assert second.token not in page.evaluate("JSON.stringify(sessionStorage)")
    assert "Not for others" in (root / "entities/unsaved.yaml").read_text()

    with successor(first.port), page.context.new_page() as other:
        other.goto(first.origin)
        other.evaluate(LEAVE_WORKER)
    with studio(root, first.port, offline=True) as third:
        author.press("Save")
        go_on(third.url)
        expect(stopped).to_contain_text("service worker")
