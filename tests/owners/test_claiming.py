"""`key add` for an owner that has never published."""

import msgspec
import pytest

from scellis.packs.keys import Key
from scellis.registry.protocol.ownership import UNCLAIMED, KeyChange
from scellis.registry.protocol.signing import KEYS_PATH, sign_request

from support.owners import said, small_pack
from support.registries import client, running_registry


def claim(url, owner, key, **fields):
    signed = sign_request(KeyChange(url.key, owner, UNCLAIMED, **fields), key)
    return url.request("POST", KEYS_PATH, msgspec.json.encode(signed))


def test_the_added_key_makes_the_first_publish(url, cli, home, monkeypatch):
    monkeypatch.setenv("SCELLIS_REGISTRY", url)
    own, other = cli("key", "new", "newcomer")["key"], Key.generate()
    cli("key", "add", "newcomer", "ed25519:12", refused="input")
    cli("key", "list", "newcomer", refused="unresolved")
    assert [*cli("key", "add", "newcomer", other.public)["keys"]] == [own, other.public]
    assert not cli("key", "add", "newcomer", other.public)["changed"]
    assert client(url, home).publish(small_pack("newcomer", key=other)).created


def test_a_claim_counts_once(url):
    assert claim(url, "first-come", Key.generate()).status == 200
    assert "claimed already" in said(claim(url, "first_come", Key.generate()))


@pytest.mark.parametrize(
    ("owner", "fields"), [("core", {}), ("a/b", {}), ("eager", {"add": (Key.generate().public,)})]
)
def test_a_wrong_claim(url, owner, fields):
    assert claim(url, owner, Key.generate(), **fields).json()["errors"][0]["code"] == "input"


def test_a_guarded_registry_wants_an_invitation_for_each(tmp_path, cli, monkeypatch):
    data, key = tmp_path / "data", Key.generate().public
    with running_registry(data, public_url="https://packs.test") as url:
        monkeypatch.setenv("SCELLIS_REGISTRY", url)
        for owner in ("ada", "kim"):
            cli("key", "new", owner)
        assert "needs an invitation" in cli("key", "add", "ada", key, refused="forbidden")
        monkeypatch.setenv(
            "SCELLIS_INVITATION", cli("registry", "invite", "--data", data)["secret"]
        )
        assert key in cli("key", "add", "ada", key)["keys"]
        assert "was used" in cli("key", "add", "kim", key, refused="forbidden")
