"""Publishing from CI, with a real registry and an issuer on loopback."""

import time

import msgspec
import pytest

from scellis.cli.main import invoke
from scellis.packs.keys import key_path
from scellis.registry.protocol.permits import audience_of
from scellis.registry.server import issuers
from scellis.registry.server.issuers import Issuers

from support.issuers import REPOSITORY, RUNNER_SECRET, Issuer, rsa_key, running_issuer
from support.owners import post_pack, said, small_pack
from support.registries import client, refused


@pytest.fixture
def audience(team, issuer, cli):
    trust = ("key", "trust", team.owner, REPOSITORY, "--issuer", issuer.url)
    return cli(*trust, "--claim", "ref=refs/heads/main")["audience"]


def post(url, pack, token):
    return post_pack(url, pack, {"Scellis-Identity": token})


def test_a_job_publishes_without_a_key(team, issuer, audience, home, cli, monkeypatch):
    second, third = (team.workspace(f"v{n}", team.block("lib", version=n)) for n in (2, 3))
    app = team.workspace("app", team.block("main", ["lib"]))
    for workspace in (app, second, third):
        workspace.lock()
    file = third.pack().path
    key_path(home, team.owner).unlink()

    monkeypatch.setenv("ACTIONS_ID_TOKEN_REQUEST_URL", f"{issuer.url}/token?api-version=2.0")
    monkeypatch.setenv("ACTIONS_ID_TOKEN_REQUEST_TOKEN", "wrong")
    with refused("failed", "status 403"):
        second.publish()
    monkeypatch.setenv("ACTIONS_ID_TOKEN_REQUEST_TOKEN", RUNNER_SECRET)
    assert [second.publish().created for _ in range(2)] == [True, False]
    signer = f"oidc:{issuer.url}#{REPOSITORY}"
    with refused("consent", f"DIFFERENT SIGNER: {signer}"):
        app.upgrade()
    app.upgrade(yes=True)

    monkeypatch.delenv("ACTIONS_ID_TOKEN_REQUEST_URL")
    monkeypatch.setenv("SCELLIS_OIDC_TOKEN", issuer.token(audience))
    assert cli("publish", file)["created"]
    assert app.upgrade().changed  # The same repository, so no question.
    monkeypatch.chdir(app.root)
    assert cli("info", team.id("lib@3"))["signer"] == signer
    cli("audit")
    assert list(home.glob("keys/*")) == []


def test_a_token_that_is_wrong_in_any_way(team, url, elsewhere, issuer, audience):
    pack, past = small_pack(team.owner), int(time.time()) - 600
    for token, reason in [
        (issuer.token(audience_of(elsewhere.key)), "another audience"),
        (issuer.token([audience, "more"]), "another audience"),
        (issuer.token(audience_of(url.key, small_pack("kim").digest)), "another audience"),
        (issuer.token(audience, exp=past), "expired"),
        (issuer.token(audience, nbf=past + 1200), "not yet valid"),
        (issuer.token(audience, exp=None), '"exp"'),
        (issuer.token(audience, jti=None), '"jti"'),
        (issuer.token(audience, key=rsa_key()), "verification failed"),
        (issuer.token(audience, algorithm="none"), "algorithm"),
        (issuer.token(audience, algorithm="HS256", key="k" * 32), "algorithm"),
        (issuer.token(audience, repository="acme/other"), "doesn't trust"),
        (issuer.token(audience, repository=[REPOSITORY]), "doesn't trust"),
        (issuer.token(audience, ref="refs/heads/fork"), "'ref'"),
        ("not.a.token", "refused"),
    ]:
        refusal = said(post(url, pack, token))
        assert refusal.startswith("403") and reason in refusal
    assert "doesn't trust" in said(post(url, small_pack("unclaimed"), issuer.token(audience)))
    assert post(url, pack, issuer.token(audience)).json()["created"]


def test_a_token_publishes_one_pack(team, url, issuer, audience, home, cli):
    token, pack = issuer.token(audience), small_pack(team.owner)
    assert post(url, small_pack(team.owner, license="mine"), token).status == 422
    assert [post(url, pack, token).json()["created"] for _ in range(2)] == [True, False]
    later = small_pack(team.owner, "later", pack.key)
    assert "was used" in said(post(url, later, token))
    with refused("forbidden"):
        client(url, home).publish(later)  # The job's key is no key of the owner.
    cli("key", "distrust", team.owner, REPOSITORY, "--issuer", issuer.url)
    assert "doesn't trust" in said(post(url, later, issuer.token(audience)))


def test_an_issuer_that_the_operator_did_not_allow_is_never_asked(team, url, elsewhere, cli):
    with running_issuer() as own:
        cli("key", "trust", team.owner, REPOSITORY, "--issuer", own.url, "--any-ref")
        for registry in (url, elsewhere):
            token = own.token(audience_of(registry.key))
            assert "doesn't allow the issuer" in said(post(registry, small_pack(team.owner), token))
        assert own.asked == []


def test_an_issuers_keys_are_cached_and_follow_its_rotation(monkeypatch):
    with running_issuer() as own:
        allowed = Issuers([own.url])
        for _ in range(2):
            assert allowed.claims_of(own.token("a"), ["a"])["repository"] == REPOSITORY
        own.key, own.kid = rsa_key(), "second"
        with refused("forbidden", "no such key"):
            allowed.claims_of(own.token("a"), ["a"])
        assert len(own.asked) == 2
        monkeypatch.setattr(issuers, "RETRY_SECONDS", 0)
        assert allowed.claims_of(own.token("a"), ["a"])
        own.discovery["issuer"] += "/other"
        with refused("failed", "another issuer"):
            Issuers([own.url]).claims_of(own.token("a"), ["a"])
    for wrong in ("issuer.test", "https://issuer.test?tenant=1", "https://issuer.test#a"):
        with refused("input", "https"):
            Issuers([wrong])


def claims_from(issuer):
    return Issuers([issuer.url]).claims_of(issuer.token("a"), ["a"])


def test_a_token_needs_a_key_id_only_among_several_keys():
    with running_issuer() as own:
        own.kid = None
        assert claims_from(own)["repository"] == REPOSITORY
        own.key_set = lambda key: [key, key | {"kid": "second"}]
        with refused("forbidden", "no such key"):
            claims_from(own)


def test_only_a_key_for_signatures_of_that_kind_verifies():
    with running_issuer() as own:
        for other in ({"use": "enc"}, {"key_ops": ["encrypt"]}, {"kty": "EC"}, {"alg": "PS256"}):
            own.key_set = lambda key, other=other: [key | other]
            with refused("forbidden", "no such key"):
                claims_from(own)
            own.key_set = lambda key, other=other: [key | other, key | {"use": "sig"}]
            assert claims_from(own)["repository"] == REPOSITORY


@pytest.mark.filterwarnings("ignore:The RSA key is 1024 bits")
def test_a_short_rsa_key_verifies_nothing():
    with running_issuer() as own, refused("forbidden", "1024 bits"):
        own.key = rsa_key(1024)
        claims_from(own)


def test_an_https_issuers_keys_never_come_over_plain_http(monkeypatch):
    url = "https://issuer.test"
    found = {"issuer": url, "jwks_uri": "http://127.0.0.1/jwks", "keys": []}
    monkeypatch.setattr(issuers, "fetch_json", lambda _, form: msgspec.convert(found, form))
    with refused("failed", "plain HTTP"):
        claims_from(Issuer(url))


def test_a_repository_whose_name_has_passed_on_publishes_nothing(team, url, issuer, audience, cli):
    first, second = (small_pack(team.owner, name) for name in ("first", "second"))
    assert post(url, first, issuer.token(audience, repository_id="1")).json()["created"]
    token = issuer.token(audience, repository_id="2")
    assert "another repository_id" in said(post(url, second, token))
    claims = ("--claim=repository_id=2", "--claim=ref=refs/heads/main")
    cli("key", "trust", team.owner, REPOSITORY, "--issuer", issuer.url, *claims)
    assert post(url, second, token).json()["created"]


def test_no_rule_admits_every_branch_unasked(team, url, issuer, audience, cli):
    trust = ("key", "trust", team.owner, REPOSITORY, "--issuer", issuer.url)
    wide = ("repository_id=2", "ref_type=branch", "ref=main", "ref_protected=false", "workflow=w")
    wide += ("job_workflow_ref=a/b/w.yml@refs/heads/main", f"sub=repo:{REPOSITORY}:pull_request")
    for claims in ([], [f"--claim={each}" for each in wide]):
        assert "any branch" in cli(*trust, *claims, refused="input")
    pulled = issuer.token(audience, ref="refs/pull/1/merge")
    assert post(url, small_pack(team.owner), pulled).status == 403
    for narrow in ("environment=release", "ref_protected=true", "sub=repo:a/b:ref:refs/tags/v1"):
        assert cli(*trust, "--claim", narrow)["changed"]


@pytest.mark.parametrize("claim", ["ref=refs/heads/*", "environment="])
def test_a_claim_that_no_job_can_have_is_refused(team, cli, claim):
    assert "exactly" in cli(
        "key", "trust", team.owner, REPOSITORY, "--claim", claim, refused="input"
    )


def test_trusting_every_branch_is_said_plainly(team, issuer, audience, cli, capsys):
    def shown(*claims):
        invoke(["key", "trust", team.owner, REPOSITORY, "--issuer", issuer.url, *claims])
        return capsys.readouterr().out

    assert "ANY branch" in shown("--any-ref")
    assert "ANY branch" in shown("--any-ref", "--claim=repository_id=2")
    narrow = shown("--claim=ref=refs/heads/main")
    assert "ref=refs/heads/main" in narrow and "ANY branch" not in narrow
