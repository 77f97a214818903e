"""Invitations and tokens, on two replicas behind a public name."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import scellis
from scellis.registry.admin.access_tokens import Grants
from scellis.registry.ledger.data import Data

from support.owners import post_pack, said, signed_for, small_pack
from support.registries import client, contents, refused, running_registry

RUN = {"ref": "absent", "inputs": {}}  # 404 once it is let in


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return tmp_path_factory.mktemp("exposed")


@pytest.fixture(scope="module")
def replicas(data):
    name = {"public_url": "https://packs.test"}
    with running_registry(data, **name) as one, running_registry(data, **name) as two:
        yield one, two


def claim(url, pack, invitation):
    return post_pack(url, pack, signed_for(url, pack) | {"Scellis-Invitation": invitation})


def bearing(token):
    return {"Authorization": f"Bearer {token['secret']}"}


def test_an_invitation_claims_one_owner(replicas, data, home, cli, monkeypatch):
    one, two = (client(url, home) for url in replicas)
    first = small_pack("invited")
    with refused("forbidden", "needs an invitation"):
        one.publish(first)
    invitation = cli("registry", "invite", "--data", data, "--label", "Ada")
    monkeypatch.setenv("SCELLIS_INVITATION", invitation["secret"])
    with refused("gate"):
        one.publish(small_pack("careless", license="mine"))
    assert one.publish(first).created
    with refused("forbidden", "was used"):
        two.publish(small_pack("second", key=first.key))
    monkeypatch.delenv("SCELLIS_INVITATION")
    assert two.publish(small_pack("invited", "more", first.key)).created
    listed = {
        each["id"]: each for each in cli("registry", "token", "list", "--data", data)["tokens"]
    }
    assert [listed[invitation["id"]][name] for name in ("label", "state")] == ["Ada", "used"]


def test_replicas_that_race_honour_an_invitation_once(replicas, data, cli):
    for round in range(3):
        secret = cli("registry", "invite", "--data", data)["secret"]
        packs = [small_pack(f"racer{round}x{n}") for n in range(6)]
        with ThreadPoolExecutor(6) as pool:
            answers = pool.map(claim, replicas * 3, packs, [secret] * 6)
        assert sorted(each.status for each in answers) == [200] + [403] * 5


def test_what_is_no_live_invitation(replicas, data, cli):
    revoked = cli("registry", "invite", "--data", data)
    cli("registry", "token", "revoke", revoked["id"], "--data", data)
    token = cli("registry", "token", "new", "run", "--data", data)
    _, expired = Grants(Data(data).storage).issue("invitation", "", -1)
    for secret in (revoked["secret"], token["secret"], expired, revoked["id"]):
        assert said(claim(replicas[0], small_pack("late"), secret)).startswith("403 the invitation")


def test_running_needs_a_run_token_until_it_is_revoked(replicas, data, cli, url):
    def statuses(headers):
        return {each.request("POST", "/v1/run", RUN, headers=headers).status for each in replicas}

    run, read = (cli("registry", "token", "new", kind, "--data", data) for kind in ("run", "read"))
    invitation = cli("registry", "invite", "--data", data)
    assert statuses({}) == statuses(bearing(read)) == statuses(bearing(invitation)) == {401}
    assert statuses(bearing(run)) == {404}
    assert url.request("POST", "/v1/run", RUN).status == 404
    assert replicas[0].request("GET", "/v1/entities/relu").status == 200
    assert not any(run["secret"][-64:].encode() in held for held in contents(data).values())

    revoke = ("registry", "token", "revoke", "--data", data)
    assert [cli(*revoke, run["id"])["changed"] for _ in range(2)] == [True, False]
    assert statuses(bearing(run)) == {401}
    cli(*revoke, "../../log/0", refused="unresolved")


def test_a_private_registry_shows_nothing_without_a_token(tmp_path, home, cli, monkeypatch):
    with running_registry(data := tmp_path / "private", private=True) as url:
        token = cli("registry", "token", "new", "read", "--data", data)
        paths = url.request("GET", "/openapi.json", headers=bearing(token)).json()["paths"]
        let_in = {
            path
            for path, methods in paths.items()
            for method in methods
            if url.request(method.upper(), path.replace("{", "").replace("}", "")).status != 401
        }
        assert let_in <= {"/healthz", "/openapi.json"} < paths.keys()
        pack = small_pack("ada")
        with refused("forbidden", "needs a token"):
            client(url, home).publish(pack)
        monkeypatch.setenv("SCELLIS_REGISTRY", url)
        monkeypatch.setenv("SCELLIS_TOKEN", token["secret"])
        monkeypatch.setenv(
            "SCELLIS_INVITATION", cli("registry", "invite", "--data", data)["secret"]
        )
        assert client(url, home).publish(pack).created
        with refused("forbidden", "run token, and was given a read token") as caught:
            scellis.Workspace(tmp_path).load_remote("relu").execute({"x": [1.0]}, {})
        assert "token new run" in caught.value.problems[0].hint
