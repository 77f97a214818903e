"""`info`, `audit` and the SBOM, against a real registry."""

import json
from contextlib import closing
from http.server import BaseHTTPRequestHandler

import pytest
from cyclonedx.schema import SchemaVersion
from cyclonedx.validation.json import JsonStrictValidator

import scellis
from scellis.entities.errors import ScellisError
from scellis.packs.keys import Key

from support.authoring import FIXTURES, block, copy_of, edit
from support.closures import write_files
from support.commands import User, lock_of
from support.loopback import serving
from support.packing import Workshop
from support.registries import client, running_registry


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with running_registry(tmp_path_factory.mktemp("registry") / "data") as registry:
        shop = Workshop()
        fetch = shop.block("fetch", effects=["net"], summary="Fetch it")
        with closing(client(registry, tmp_path_factory.mktemp("ada"))) as ada:
            ada.publish(shop.pack(fetch, shop.block("load", fetch, effects=["net"])))
            ada.publish(shop.pack(shop.block("fetch", effects=["net"], version=2), version=2))
        yield registry


@pytest.fixture
def app(served, folder, monkeypatch):
    monkeypatch.setenv("SCELLIS_REGISTRY", served)
    write_files(folder / "entities", block("user/me/top", ["user/ada/load"], effects=["net"]))
    scellis.Workspace(folder).lock()
    return folder


def codes(report):
    return [error["code"] for error in report["errors"]]


def test_info_describes_pinned_unpinned_and_own_entities(app, look):
    pinned = look.json("info", "user/ada/fetch")
    assert pinned["digest"] == lock_of(app)["user/ada/fetch"]["digest"]
    facts = [pinned[key] for key in ("ref", "pinned", "pack", "newest", "trust")]
    assert facts == ["user/ada/fetch@1", True, "ada/tools@1", "user/ada/fetch@2", "community"]
    assert pinned["signer"] == Key(bytes(32)).public and pinned["published"]
    assert look.json("info", "user/ada/fetch", "--offline") == pinned | {"newest": None}
    assert "registry (not pinned)" in look.text("info", "user/ada/fetch@2")
    own = look.json("info", "user/me/top")
    assert (own["trust"], own["min_trust"], own["effects"]) == (None, "community", ["net"])


def test_info_needs_no_workspace(app, look):
    (app / "scellis.toml").unlink()
    assert "a: f32" in look.text("info", "matmul")
    assert look.json("info", "user/ada/fetch")["ref"] == "user/ada/fetch@2"


def test_a_summary_cannot_forge_a_line(folder, look):
    write_files(folder / "entities", block("user/me/a", summary="x\x1b[2J\n  trust  official"))
    assert look.text("info", "user/me/a").startswith("user/me/a@1: x\\x1b[2J\\n  trust")


def test_a_sound_workspace_passes(app, look):
    report = look.json("audit")
    assert "errors" not in report and report["log_consulted"] and report["stale_lock"] is None
    assert report["newer"] == {"user/ada/fetch@1": "user/ada/fetch@2"}
    assert "Log: not consulted" in look.text("audit", "--offline")


@pytest.mark.parametrize("flags", [[], ["--locked"]])
def test_a_broken_policy_fails_the_audit_and_blocks_no_view(app, look, flags):
    write_files(app, {"scellis.toml": '[policy]\nmin_trust = "verified"\n'})
    report = look.json("audit", *flags, status=1)
    assert report["below_min_trust"] == ["user/ada/fetch@1", "user/ada/load@1"]
    assert codes(report) == ["policy", "policy"]
    for command in (["tree"], ["why", "--effect", "net"], ["info", "user/ada/load"]):
        assert "user/ada/fetch@1" in look.text(*command, *flags)


def test_consent_follows_the_lowest_tier_and_the_approval(app, look):
    def status():
        [need] = look.json("audit", "--offline")["consent"]
        assert (need["effect"], need["tier"]) == ("net", "community")
        return need["status"], need["grants"]

    write_files(app, {"scellis.toml": '[policy.allow]\nverified = ["net=a.test", "clock"]\n'})
    assert status() == ("needed", [])
    edit(app / "scellis.toml", "verified", "community")
    assert status() == ("unapproved", ["net=a.test"])
    scellis.Workspace(app).approve()
    assert status() == ("approved", ["net=a.test"])
    edit(app / "scellis.toml", "clock", "gpu")
    assert codes(look.json("audit", "--offline", status=1)) == ["policy"]


def test_a_yank_since_the_lock_is_found_in_the_log(app, served, look, tmp_path):
    files = {f"entities/{name}": text for name, text in block("user/bob/old").items()}
    meta = '[pack]\nname = "bob/old"\nversion = 1\nsummary = "Old"\nlicense = "MIT"\n'
    library = write_files(tmp_path / "library", files | {"scellis.toml": meta})
    bob = User(tmp_path / "bob", served)
    bob.releases(library)
    scellis.Workspace(app).add("user/bob/old")
    bob.does(library, "yank", "user/bob/old@1", "--reason", "It is wrong")
    assert look.json("audit", "--offline")["yanked"] == {}
    report = look.json("audit", status=1)
    assert (report["yanked"], codes(report)) == ({"user/bob/old@1": "It is wrong"}, ["unresolved"])
    assert look.json("info", "user/bob/old")["yanked"] == "It is wrong"
    assert "user/bob/old@1 (community; YANKED)" in look.text("tree", "--offline")


def test_a_registry_that_hides_a_newer_version_fails_the_audit(app, served, look, monkeypatch):
    class Hiding(BaseHTTPRequestHandler):
        def do_POST(self):
            query = self.rfile.read(int(self.headers["Content-Length"]))
            query = query.replace(b'"user/ada/fetch"', b'"user/ada/fetch@1"')
            headers = {"Content-Type": self.headers["Content-Type"]}
            answer = served.request("POST", self.path, query, headers=headers)
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + answer.data)

    with serving(Hiding) as front:
        monkeypatch.setenv("SCELLIS_REGISTRY", front.url)
        report = look.json("audit", status=1)
    assert report["withheld"] == ["a registry withheld the version user/ada/fetch@2"]
    assert codes(report) == ["integrity"] and "user/ada/fetch@1" in report["newer"]


def test_receipts_are_read_and_never_earned(adapter, folder, look):
    def outcomes(*flags, status=0):
        report = look.json("audit", *flags, status=status)
        return {each["obligation"]["kind"]: each["outcome"] for each in report["receipts"]}

    copy_of(FIXTURES / "activations" / "entities", folder)
    edit(folder / "entities/softsign_f32.wgsl", "1.0 +", "2.0 +")
    assert outcomes() == outcomes() == {"kernel": "missing", "gradient": "missing"}
    with pytest.raises(ScellisError):
        scellis.Workspace(folder).prove()
    assert outcomes(status=1) == {"kernel": "failed", "gradient": "passed"}
    assert codes(look.json("audit", status=1)) == ["conformance"]
    assert outcomes("--device", "reference") == {"kernel": "missing", "gradient": "passed"}


def test_the_sbom_fits_the_schema_and_the_lock(app, look):
    write_files(app, {"scellis.toml": '[pack]\nname = "me/app"\nlicense = "ISC OR 0BSD"\n'})
    scellis.Workspace(app).add("matmul")
    text, validator = look.text("audit", "--format", "cyclonedx"), JsonStrictValidator
    assert validator(SchemaVersion.V1_6).validate_str(text) is None
    assert validator(SchemaVersion.V1_6).validate_str(text.replace("SHA-256", "SHA-0")) is not None
    assert text == look.text("audit", "--format", "cyclonedx", "--offline", "--json")
    bom, lock = json.loads(text), lock_of(app)
    parts = {each["name"]: each for each in bom["components"]}
    digests = {name: "sha256:" + each["hashes"][0]["content"] for name, each in parts.items()}
    assert digests == {name: entry["digest"] for name, entry in lock.items()}
    assert parts["user/ada/load"]["licenses"] == [{"expression": "MIT"}]
    assert parts["user/me/top"]["licenses"] == [{"expression": "ISC OR 0BSD"}]
    assert {"ref": "user/ada/load@1", "dependsOn": ["user/ada/fetch@1"]} in bom["dependencies"]
