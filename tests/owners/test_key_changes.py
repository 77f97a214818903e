"""Adding, rotating, revoking and recovering keys on a real registry."""

import shutil
from contextlib import closing

import msgspec
import pytest

from scellis.entities.errors import ScellisError
from scellis.packs.keys import Key, key_path, load_key
from scellis.registry.client.rekeying import Rekeying
from scellis.registry.ledger.data import open_log
from scellis.registry.protocol.ownership import KeyChange, ownership_in
from scellis.registry.protocol.signing import sign_request

from support.owners import post_pack, said, signed_for, small_pack
from support.registries import client, refused


def locked_app(team):
    app = team.workspace("app", team.block("main", ["lib"]))
    app.lock()
    return app


def test_an_added_key_signs_until_it_is_revoked(team, url, home, cli, tmp_path):
    owner, second = team.owner, Key.generate()
    early, late = (small_pack(owner, name, second) for name in ("early", "late"))
    with refused("forbidden"):
        client(url, home).publish(early)
    assert cli("key", "add", owner, second.public)["changed"]
    assert not cli("key", "add", owner, second.public)["changed"]
    assert client(url, home).publish(early).created

    after = cli("key", "revoke", owner, second.public)
    assert ([*after["keys"]], [*after["revoked"]]) == ([after["local"]], [second.public])
    with refused("forbidden", "revoked key"):
        client(url, home).publish(late)
    with refused("forbidden"):
        client(url, home).yank(team.id("lib@1"), "", second)
    by_a_live_key = msgspec.structs.replace(late, key=load_key(home, owner))
    with refused("forbidden", "revoked key"):
        client(url, home).publish(by_a_live_key)
    cli("key", "add", owner, second.public, refused="conflict")

    assert not client(url, home).publish(early).created
    [pin] = early.entities
    newcomer = client(url, tmp_path / "newcomer")
    assert newcomer.closures({}, [pin]).releases[pin].signer == second.public
    assert newcomer.replay([pin])[pin].withheld == []


def test_the_last_key_goes_only_on_purpose(team, cli):
    only = cli("key", "list", team.owner)["local"]
    assert "last key" in cli("key", "revoke", team.owner, only, refused="forbidden")
    cli("key", "trust", team.owner, "acme/kernels", "--any-ref")
    after = cli("key", "revoke", team.owner, only, "--last")
    assert (after["keys"], after["repositories"]) == ({}, [])
    with refused("forbidden"):
        team.publish("more")
    assert team.pins(locked_app(team)) == {"main@1", "lib@1"}


@pytest.mark.parametrize("point", ["00" * 32, "01" + "00" * 31, "ec" + "ff" * 30 + "7f"])
def test_no_owner_gets_a_key_that_nobody_can_sign_with(point, team, url, cli):
    key = f"ed25519:{point}"
    cli("key", "add", team.owner, key, refused="input")
    cli(
        "registry", "recover", team.owner, key, "--reason", "r", "--data", url.data, refused="input"
    )
    assert key not in cli("key", "list", team.owner)["keys"]


def test_wrong_changes_are_refused(team, cli, home):
    cli("key", "add", team.owner, "ed25519:12", refused="input")
    cli("key", "revoke", team.owner, Key.generate().public, refused="input")
    cli("key", "distrust", team.owner, "acme/typo", refused="input")
    cli("key", "trust", team.owner, "two\nlines", "--any-ref", refused="input")
    cli("key", "trust", team.owner, "a/b", "--claim", "ref", refused="input")
    cli("key", "trust", team.owner, "a/b", "--claim", f"ref=refs/{'x' * 496}", refused="input")
    cli("key", "add", team.owner, "\udcff", refused="input")
    cli("key", "list", "unheard", refused="unresolved")
    cli("key", "list", "../x", refused="input")
    cli("key", "rotate", team.owner, "--offline", refused="offline")
    key_path(home, team.owner).unlink()
    stranger = cli("key", "new", team.owner)["key"]
    cli("key", "add", team.owner, stranger, refused="forbidden")
    cli("key", "rotate", team.owner, refused="forbidden")
    assert load_key(home, team.owner).public == stranger


@pytest.mark.parametrize("how", ["rotation", "recovery"])
def test_an_upgrade_to_another_signer_needs_a_yes(how, team, url, home, cli, monkeypatch):
    app, old = locked_app(team), load_key(home, team.owner).public
    if how == "rotation":
        new = cli("key", "rotate", team.owner)["local"]
    else:
        key_path(home, team.owner).unlink()
        new = cli("key", "new", team.owner)["key"]
        recover = ("registry", "recover", team.owner, "--data", url.data, "--reason", "lost")
        cli(*recover, old, refused="conflict")
        cli(*recover, new)
    listed = cli("key", "list", team.owner)
    assert ([*listed["keys"]], [*listed["revoked"]]) == ([new], [old])
    assert [each["reason"] for each in listed["recoveries"]] == ["lost"] * (how == "recovery")

    team.publish("lib", version=2)
    monkeypatch.chdir(app.root)
    assert f"DIFFERENT SIGNER: {new}" in cli("upgrade", refused="consent")
    assert "lib@1" in team.pins(app)
    cli("upgrade", "--yes")
    assert "lib@2" in team.pins(app)
    assert cli("info", team.id("lib@1"))["signer"] == old
    cli("audit")


def test_a_rotation_that_was_cut_short_is_finished(team, home, cli, monkeypatch):
    old, change = load_key(home, team.owner).public, Rekeying.change

    def lose_the_answer(*arguments, **fields):
        change(*arguments, **fields)
        raise ScellisError.of("failed", "the line went dead")

    with monkeypatch.context() as patch:
        patch.setattr(Rekeying, "change", lose_the_answer)
        cli("key", "rotate", team.owner, refused="failed")
    assert load_key(home, team.owner).public == old
    after = cli("key", "rotate", team.owner)
    assert ([*after["keys"]], [*after["revoked"]]) == ([after["local"]], [old])


def test_a_rotation_is_repeated_at_another_registry(team, elsewhere, home, cli, monkeypatch):
    client(elsewhere, home).publish(small_pack(team.owner, key=load_key(home, team.owner)))
    new = cli("key", "rotate", team.owner)["local"]
    [retired] = home.glob("keys/*.retired")
    monkeypatch.setenv("SCELLIS_REGISTRY", elsewhere)
    assert [*cli("key", "rotate", team.owner, "--from", retired)["keys"]] == [new]


def test_a_change_counts_once_and_in_one_registry(team, url, elsewhere, home, cli):
    key = load_key(home, team.owner)
    client(elsewhere, home).publish(small_pack(team.owner, key=key))
    with closing(open_log(url.data)) as log:
        previous = ownership_in(log.view(), team.owner).position
    change = KeyChange(url.key, team.owner, previous, add=(Key.generate().public,))
    body = msgspec.json.encode(sign_request(change, key))
    assert "another registry" in said(elsewhere.request("POST", "/v1/keys", body))
    assert said(url.request("POST", "/v1/yanks", body)).startswith("400 the signature")
    assert url.request("POST", "/v1/keys", body).status == 200
    assert "doesn't follow" in said(url.request("POST", "/v1/keys", body))


def test_a_packs_file_alone_publishes_nothing(url, elsewhere, home):
    pack, other = small_pack("author"), small_pack("author", "other")
    stranger = msgspec.structs.replace(pack, key=Key.generate())
    for headers, reason in [
        ({}, "403 no key"),
        (signed_for(url, stranger), "403 no key"),
        (signed_for(elsewhere, pack), "403 a publish request is for another registry"),
        (signed_for(url, other), "403 the request was signed for another Pack"),
        ({"Scellis-Request": "?"}, "400"),
    ]:
        assert said(post_pack(url, pack, headers)).startswith(reason)
    assert post_pack(url, pack, signed_for(url, pack)).json()["created"]
    assert not post_pack(url, pack, {}).json()["created"]
    unreleased = small_pack("author", "next", pack.key)
    assert said(post_pack(url, unreleased, {})).startswith("403 no key")


def test_a_request_to_publish_expires(url, monkeypatch):
    monkeypatch.setattr("scellis.registry.client.credentials.REQUEST_SECONDS", -1)
    pack = small_pack("slow")
    assert "expired" in said(post_pack(url, pack, signed_for(url, pack)))


def test_only_a_keys_holder_publishes_a_file(team, elsewhere, home, cli, monkeypatch, tmp_path):
    workspace = team.workspace("filed", team.block("filed"))
    workspace.lock()
    file, backup = workspace.pack().path, tmp_path / "keys"
    monkeypatch.setenv("SCELLIS_REGISTRY", elsewhere)
    shutil.move(home / "keys", backup)
    cli("publish", file, refused="forbidden")
    cli("key", "new", team.owner)
    cli("publish", file, refused="forbidden")
    cli("key", "list", team.owner, refused="unresolved")
    shutil.copytree(backup, home / "keys", dirs_exist_ok=True)
    assert [cli("publish", file)["created"] for _ in range(2)] == [True, False]
