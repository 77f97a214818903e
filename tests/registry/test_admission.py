"""Who may add what to a log, decided in this process on a real one."""

from contextlib import closing
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from scellis.packs.keys import Key
from scellis.packs.manifest import open_manifest
from scellis.registry.admin.fsck import fsck
from scellis.registry.admin.owning import commit_key_change, recover
from scellis.registry.client import credentials
from scellis.registry.client.credentials import request_header
from scellis.registry.client.upload import _logged_tiers
from scellis.registry.ledger.data import Data, open_log
from scellis.registry.protocol.events import Repository
from scellis.registry.protocol.ownership import UNCLAIMED, Binding, KeyChange
from scellis.registry.protocol.permits import IDENTITY_HEADER, INVITATION_HEADER, audience_of
from scellis.registry.protocol.signing import sign_request
from scellis.registry.protocol.yanks import Yank
from scellis.registry.server import upstreams
from scellis.registry.server.access import Access
from scellis.registry.server.permits import Permit
from scellis.registry.server.publishing import commit_pack
from scellis.registry.server.upstreams import Upstreams
from scellis.registry.server.yanking import commit_yank

from support.issuers import REPOSITORY, rsa_key, running_issuer
from support.packing import KEY, Workshop, enter
from support.registries import refused
from support.simulator import Simulator

SHOP = Workshop()
LEAF, TWIN = SHOP.block("leaf"), SHOP.block("leaf", summary="Another")
FIRST, SECOND = SHOP.pack(LEAF), SHOP.pack(LEAF, version=2)
OTHER = Key(bytes(range(32)))


@pytest.fixture
def log(tmp_path, monkeypatch):
    """The gates have tests of their own, and would start a worker."""
    monkeypatch.setattr(upstreams, "checked", lambda pack, find: [])
    with closing(open_log(tmp_path)) as log:
        yield log


def publish(log, pack, headers=None, key=KEY, access=None):
    headers = (request_header(pack.digest, log.public_key, key) if key else {}) | (headers or {})
    access = access or Access(log.storage)
    return commit_pack(pack, log, Permit(pack, headers, access, log.public_key))


def change(log, owner="ada", previous=0, key=KEY, admit=lambda *_: None, **fields):
    request = KeyChange(log.public_key, owner, previous, **fields)
    commit_key_change(sign_request(request, key), log, admit)


def test_a_request_is_the_owners_for_this_pack_and_this_hour(log, monkeypatch):
    with refused("forbidden", "no key of ada asks"):
        publish(log, FIRST, key=OTHER)
    with refused("forbidden", "for another Pack"):
        publish(log, FIRST, request_header(SECOND.digest, log.public_key, KEY))
    assert publish(log, FIRST)
    with refused("forbidden", "is not a key of ada"):
        publish(log, SHOP.pack(LEAF, version=2, key=OTHER))
    monkeypatch.setattr(credentials, "REQUEST_SECONDS", -1)
    with refused("forbidden", "expired"):
        publish(log, SECOND)


def test_each_of_several_signatures_counts_by_itself(log, tmp_path):
    def countersigned(pack, *more):
        first = SHOP.pack(LEAF, version=pack.manifest.version, key=OTHER).envelope
        envelope = replace(first, signatures=first.signatures + more)
        return replace(pack, envelope=envelope, signer=open_manifest(envelope).signer)

    assert publish(log, countersigned(FIRST, *FIRST.envelope.signatures))
    with refused("forbidden", "is not a key of ada"):
        publish(log, countersigned(SECOND, *FIRST.envelope.signatures))  # of another manifest
    third = Key.generate()
    change(log, add=(third.public,))
    assert publish(log, countersigned(SECOND, *SECOND.envelope.signatures), key=third)
    assert log.view().release(LEAF.pin).signer == KEY.public
    assert fsck(Data(tmp_path)).events == 4


def test_a_key_that_is_revoked_during_the_gates_asks_for_nothing(log, monkeypatch):
    publish(log, FIRST)
    change(log, add=(OTHER.public,))

    def revoking(pack, find):
        change(log, previous=2, revoke=(OTHER.public,))
        return []

    monkeypatch.setattr(upstreams, "checked", revoking)
    with refused("forbidden", "a revoked key of ada asks"):
        publish(log, SECOND, key=OTHER)


def test_a_guarded_claim_uses_up_an_invitation(log, monkeypatch):
    access = Access(log.storage, exposed=True)
    invitation, token = (access.grants.issue(scope, "")[1] for scope in ("invitation", "run"))
    with monkeypatch.context() as patch:
        patch.setattr(upstreams, "checked", lambda *_: pytest.fail("a stranger reached the gates"))
        for given, fault in [("", "needs an"), ("made-up", "is unknown"), (token, "is unknown")]:
            with refused("forbidden", fault):
                publish(log, FIRST, {INVITATION_HEADER: given}, access=access)
    assert publish(log, FIRST, {INVITATION_HEADER: invitation}, access=access)
    other = SHOP.pack(SHOP.block("user/kim/leaf"), name="kim/tools")
    with refused("forbidden", "used for another owner"):
        publish(log, other, {INVITATION_HEADER: invitation}, access=access)


def test_a_grant_is_found_by_its_whole_hash(log, tmp_path):
    grants = Access(log.storage).grants
    grant, secret = grants.issue("read", "")
    path = tmp_path / "storage/access/grants" / grant.id
    path.write_text(path.read_text().replace(grant.hash, grant.id.ljust(64, "0")))
    assert grants.find(secret) is None


@pytest.fixture(scope="module")
def issuer():
    with running_issuer() as issuer:
        yield issuer


@pytest.fixture
def job(log, issuer):
    """Publishes as a CI job of a repository that ada trusts on one branch."""
    publish(log, FIRST)
    change(log, trust=Binding(Repository(issuer.url, REPOSITORY), {"ref": "refs/heads/main"}))
    access = Access(log.storage, issuers=[issuer.url])

    def job(version, audience=None, **claims):
        token = issuer.token(audience or audience_of(log.public_key), **claims)
        pack = SHOP.pack(LEAF, version=version, key=OTHER)
        return publish(log, pack, {IDENTITY_HEADER: token}, None, access)

    return job


def test_a_jobs_token_is_genuine_and_from_the_trusted_place(job, log):
    for claims, fault in [
        ({"key": rsa_key()}, "verification failed"),
        ({"algorithm": "none"}, "its algorithm is not"),
        ({"iss": "https://other.test"}, "doesn't allow the issuer"),
        ({"audience": [audience_of(log.public_key), "more"]}, "another audience"),
        ({"repository": "acme/other"}, "doesn't trust"),
        ({"ref": "refs/heads/fork"}, "only where the claim 'ref'"),
    ]:
        with refused("forbidden", fault):
            job(2, **claims)
    assert job(2)


def test_a_jobs_token_and_its_repositorys_id_count_once(job):
    assert job(2, jti="once", repository_id="1")
    with refused("forbidden", "was used"):
        job(3, jti="once", repository_id="1")
    with refused("forbidden", "another repository_id"):
        job(3, repository_id="2")


def test_a_claim_or_a_change_that_may_not_be(log):
    admitted = []
    change(log, previous=UNCLAIMED, admit=lambda *claim: admitted.append(claim))
    assert admitted == [("ada", KEY.public)]
    for code, fault, arguments in [
        ("input", "can't name an owner", {"owner": "core"}),
        ("input", "changes no keys", {"owner": "kim", "add": (OTHER.public,)}),
        ("conflict", "claimed already", {"key": OTHER}),
        ("unresolved", "nobody has published", {"owner": "kim", "previous": 0}),
        ("forbidden", "not a key of ada", {"previous": 0, "key": OTHER}),
    ]:
        with refused(code, fault):
            change(log, **{"previous": UNCLAIMED} | arguments)
    with refused("unresolved"):
        recover(log, "kim", OTHER.public, "lost")
    assert log.view().size == 1


def test_a_yank_is_the_owners_of_something_published_and_counts_once(log):
    publish(log, FIRST)

    def yank(target=LEAF.pin, key=KEY):
        commit_yank(sign_request(Yank(log.public_key, 2, target, False, ""), key), log)

    with refused("unresolved", "not in this registry"):
        yank("user/ada/absent@1")
    with refused("forbidden", "not a key of its owner"):
        yank(key=OTHER)
    yank()
    with refused("conflict", "used before"):
        yank()


def test_a_published_version_and_an_owners_spelling_stay(log):
    publish(log, FIRST)
    with refused("conflict", "leaf@1 is published as"):
        publish(log, SHOP.pack(TWIN, version=2))
    with refused("conflict", "the Pack ada/tools@1 is published as"):
        publish(log, SHOP.pack(LEAF, summary="Another"))
    with refused("conflict", "is spelled"):
        publish(log, SHOP.pack(SHOP.block("user/a_b/leaf"), name="a-b/tools"))


def test_a_publisher_finds_its_own_digests_in_the_log(log):
    enter(log, SHOP.pack(TWIN))
    with refused("integrity", "its log lacks this"):
        _logged_tiers(FIRST, "a registry", {LEAF.pin: log.view().release(LEAF.pin)})


def upstream_of(*packs):
    upstream = Simulator()
    for pack in packs:
        upstream.claim(pack.manifest.owner, KEY)
        upstream.publish(pack)
    return upstream


def acme(*callees, version=1):
    top = SHOP.block("user/acme/top", *callees, version=version)
    return SHOP.pack(top, name="acme/tools", version=version)


def copy(log, pack, *sources):
    """Publish with these upstreams."""
    with sources[0].listening() as first, sources[-1].listening() as last:
        named = Upstreams([first, last][: len(sources)], log.storage)
        return commit_pack(pack, log, upstreams=named)


KIM = SHOP.block("user/kim/mid", LEAF)
KIMS = SHOP.pack(KIM, name="kim/tools")


def test_a_copied_owner_is_nobodys_to_claim_and_has_one_home(log):
    assert copy(log, acme(LEAF), upstream_of(FIRST))
    with refused("forbidden", "belongs to an upstream"):
        change(log, previous=UNCLAIMED)
    with refused("forbidden", "belongs to an upstream"):
        publish(log, SECOND)
    late = SHOP.block("late")
    with refused("conflict", "the owner ada is not that of"):
        copy(log, acme(late, version=2), upstream_of(SHOP.pack(late)))


def test_a_copy_never_stands_for_a_local_owner(log):
    publish(log, SHOP.pack(TWIN))
    with refused("conflict", "whose owner is a local one"):
        copy(log, acme(KIM), upstream_of(FIRST, KIMS))


def test_nor_for_one_that_is_claimed_during_the_gates(log, monkeypatch):
    monkeypatch.setattr(upstreams, "checked", lambda *_: change(log, previous=UNCLAIMED) or [])
    with refused("conflict", "the owner ada is not that of"):
        copy(log, acme(LEAF), upstream_of(FIRST))


def test_a_copied_pin_has_one_digest(log):
    other, ours = upstream_of(FIRST, KIMS), upstream_of(SHOP.pack(TWIN))
    with refused("conflict", "two upstreams"):
        copy(log, acme(TWIN, KIM), ours, other)
    assert copy(log, acme(TWIN), ours)
    with refused("conflict", "copied here with another digest"):
        copy(log, acme(KIM, version=2), other)


def test_an_upstreams_key_is_the_one_that_any_replica_met_first(log):
    def rival_first(name, data):
        log.storage.create(name, data.replace(upstream.key.public.encode(), OTHER.public.encode()))

    upstream, storage = upstream_of(FIRST), SimpleNamespace(get=log.storage.get, create=rival_first)
    with upstream.listening() as url, refused("failed", "not the pinned one"):
        commit_pack(acme(LEAF), log, upstreams=Upstreams([url], storage))
