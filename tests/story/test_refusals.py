"""Each refusal has its code, names its cause and changes nothing."""

import numpy as np
import pytest

from support.authoring import FIXTURES, block, copy_of, edit
from support.closures import write_files
from support.commands import User, contents
from support.proxies import altering_proxy

CLASSIFY = ["run", "user/app/classify", "-i", "features=[[3, 4]]", "-i", "weights=[[1], [2]]"]


def only(errors, code):
    assert [error["code"] for error in errors] == [code], errors
    return errors[0]


def gates(errors):
    return {error["message"].split()[0] for error in errors if error["code"] == "gate"}


@pytest.fixture
def library(tmp_path):
    return copy_of(FIXTURES / "activations", tmp_path)


@pytest.fixture
def log_stays(stocked):
    before = contents(stocked.data / "storage")
    assert before
    yield
    assert contents(stocked.data / "storage") == before


def test_a_cycle(user, app):
    for name, calls in {"a": ["b"], "b": ["remote_unit", "c"], "c": ["a"]}.items():
        write_files(app / "entities", block(f"user/app/{name}", [f"user/app/{n}" for n in calls]))
    error = only(user.is_refused(app, "lock"), "cycle")
    assert "user/app/a -> user/app/b -> user/app/c -> user/app/a" in error["message"]
    for place in ("entities/a.js:1", "entities/b.js:2", "entities/c.js:1"):
        assert place in error["message"]


@pytest.mark.parametrize("ref", ["user/vecs/absent", "user/vecs/unit@9", "absent"])
def test_an_unknown_reference(user, app, ref):
    write_files(app / "entities", block("user/app/a", ["exp", ref]))
    error = only(user.is_refused(app, "lock"), "unresolved")
    assert ref in error["message"] and (error["file"], error["line"]) == ("entities/a.js", 2)


def test_a_computed_reference(user, app):
    write_files(app / "entities", block("user/app/a", body='\nreturn ctx.op("core/" + "exp", x);'))
    error = only(user.is_refused(app, "lock"), "dynamic-call")
    assert (error["file"], error["line"], error["column"]) == ("entities/a.js", 2, 15)


def test_a_pure_block_that_reaches_the_network(user, app):
    write_files(app / "entities", block("user/app/pure", ["user/app/remote_unit"]))
    error = only(user.is_refused(app, "lock"), "effects")
    for part in ("`net`", "user/app/pure@1", "user/app/remote_unit@1", "user/vecs/download@1"):
        assert part in error["message"]


def test_a_run_without_consent(user, app, stocked):
    user.does(app, "lock")
    run = ["run", "user/app/remote_unit", "-i", f"url={stocked}/healthz"]
    error = only(user.is_refused(app, *run), "consent")
    assert "user/vecs/download@1" in error["message"] and "--allow net=" in error["hint"]
    only(user.is_refused(app, *run, "--allow", f"net=127.0.0.1:{stocked.port + 1}"), "consent")


@pytest.mark.parametrize(
    "command", [["lock", "--check"], ["sync", "--locked"], [*CLASSIFY, "--locked"]]
)
def test_a_missing_or_stale_lock(user, app, command):
    assert "missing" in only(user.is_refused(app, *command), "stale-lock")["message"]
    user.does(app, "lock")
    user.does(app, *command)
    edit(app / "entities/remote_unit.js", "const", "let")
    assert "user/app/remote_unit@1" in only(user.is_refused(app, *command), "stale-lock")["message"]


def test_a_first_pin_offline_or_in_a_run(user, app):
    assert user.is_refused(app, "lock", "--offline")[0]["code"] == "offline"
    assert "scellis lock" in user.is_refused(app, *CLASSIFY)[0]["hint"]


def test_a_pin_below_the_policy(user, app):
    user.does(app, "lock")
    with (app / "scellis.toml").open("a") as config:
        config.write('[policy]\nmin_trust = "verified"\n')
    for command in (["lock"], CLASSIFY):
        errors = user.is_refused(app, *command)
        assert {error["code"] for error in errors} == {"policy"}
        assert "user/vecs/unit@2" in errors[-1]["message"]


@pytest.mark.parametrize("text", [b"params.outNumel", b"attrs.floor", b"Scale each row"])
def test_one_changed_byte_in_the_store(user, app, text):
    user.does(app, "sync")
    holders = [path for path in contents(user.home / "store") if text in path.read_bytes()]
    assert holders
    for path in holders:
        path.write_bytes(path.read_bytes().replace(text, text[:-1] + b"X"))
    only(user.is_refused(app, *CLASSIFY, "--offline"), "integrity")
    user.does(app, "sync", "--locked")
    user.does(app, *CLASSIFY, "--offline")


@pytest.mark.parametrize("text", [b"params.outNumel", b"Scale each row"])
def test_one_changed_byte_from_the_server(user, app, stocked, tmp_path, text):
    user.does(app, "lock")
    with altering_proxy(stocked, text, text[:-1] + b"X") as url:
        victim = User(tmp_path / "victim", url)
        only(victim.is_refused(app, "sync", "--locked"), "integrity")
    assert not contents(victim.home / "store")


def test_a_wrong_kernel(stocked, library, log_stays):
    edit(library / "entities/softsign_f32.wgsl", "1.0 + abs", "1.001 + abs")
    author = stocked.author
    author.does(library, "lock")
    assert "softsign_f32" in only(author.is_refused(library, "prove"), "conformance")["message"]
    errors = author.is_refused(library, "publish")
    assert gates(errors) == {"receipts"} and errors[-1]["code"] == "conformance"
    done = author.does(library, "run", "user/acts/softsign", "-i", "x=[3]")
    assert done["calls"][0]["kernel"] == "generated"
    np.testing.assert_allclose(done["outputs"]["out"]["data"], [0.75], rtol=1e-6)


def test_all_four_gates_are_reported_together(stocked, library, log_stays):
    stocked.author.does(library, "lock")
    edit(library / "entities/softsign_f32.wgsl", "1.0 + abs", "2.0 + abs")
    edit(library / "scellis.toml", 'summary = "Smooth activation functions"\n', "")
    edit(library / "scellis.toml", "Apache-2.0", "Whatever")
    errors = stocked.author.is_refused(library, "publish")
    assert gates(errors) == {"lockfile", "receipts", "metadata", "licence"}


def test_gates_are_reported_without_a_lock(user, app, log_stays):
    edit(app / "scellis.toml", 'license = "MIT"\n', "")
    assert gates(user.is_refused(app, "publish")) == {"lockfile", "licence"}


def test_another_key_under_a_taken_owner(user, library, log_stays):
    edit(library / "scellis.toml", "acts/smooth", "acts/other")
    user.does(library, "key", "new", "acts")
    user.does(library, "lock")
    assert "acts" in only(user.is_refused(library, "publish"), "forbidden")["message"]


@pytest.mark.parametrize("pack_version", ["1", "2"])
def test_new_content_under_a_published_version(stocked, library, log_stays, pack_version):
    assert not stocked.author.releases(library)["created"]
    edit(library / "entities/softsign.yaml", "Squash", "Squeeze")
    edit(library / "scellis.toml", "version = 1", f"version = {pack_version}")
    stocked.author.does(library, "lock")
    errors = stocked.author.is_refused(library, "publish")
    assert {error["code"] for error in errors} == {"conflict"}
    assert any("user/acts/softsign@1" in error["message"] for error in errors)


def test_an_endless_script_ends_at_its_limit(user, app, stocked):
    write_files(app / "entities", block("user/app/spin", body="for (;;) {}"))
    only(user.is_refused(app, "run", "user/app/spin", "-i", "x=1", "--timeout", "1"), "limit")
    user.releases(app)
    answer = stocked.request("POST", "/v1/run", {"ref": "user/app/spin", "inputs": {"x": 1}})
    only(answer.json()["errors"], "limit")
    answer = stocked.request("POST", "/v1/run", {"ref": "user/acts/softsign", "inputs": {"x": [1]}})
    assert answer.json()["outputs"]["out"]["data"] == [0.5]


def test_a_misspelt_reference_gets_a_suggestion(user, app):
    write_files(app / "entities", block("user/app/a", ["sofmax", "clasify"]))
    hints = [error["hint"] for error in user.is_refused(app, "lock")]
    assert hints == ["did you mean core/softmax?", "did you mean user/app/classify?"]
