"""A client holds a registry's log to the chain of each owner's keys."""

import msgspec
import pytest

from scellis.packs.keys import Key
from scellis.registry.protocol.events import Job, KeysChanged, OwnerRecovered, Repository
from scellis.registry.protocol.merkle import Tree, leaf_hash, prove_inclusion
from scellis.registry.protocol.ownership import Binding, KeyChange
from scellis.registry.protocol.signing import sign_request

from support.owners import small_pack
from support.packing import KEY
from support.registries import client, refused
from support.simulator import Simulator

OTHER = Key.generate()
CI = Repository("https://issuer.test", "acme/kernels")
PIN = "user/ada/leaf@1"


@pytest.fixture
def registry():
    registry = Simulator()
    registry.claim("ada", KEY)
    return registry


def change(registry, key=KEY, owner="ada", previous=0, where=None, **fields):
    request = KeyChange(where or registry.key.public, owner, previous, **fields)
    signed = msgspec.structs.astuple(sign_request(request, key))
    registry.events.append(KeysChanged(2, "ada", *signed))


def signer(registry, home):
    with registry.listening() as url:
        return client(url, home).closures({}, [PIN]).releases[PIN].signer


@pytest.mark.parametrize(
    ("lie", "reason"),
    [
        ({"key": OTHER}, "not a key of ada"),
        ({"owner": "kim"}, "not a key of ada"),
        ({"previous": 7}, "doesn't follow"),
        ({"where": OTHER.public}, "another registry"),
    ],
)
def test_a_registry_cant_make_up_a_change(registry, home, lie, reason):
    change(registry, add=(OTHER.public,), **lie)
    registry.publish(small_pack("ada", key=OTHER))
    with refused("integrity", reason):
        signer(registry, home)


def test_a_key_counts_only_from_its_event_on(registry, home):
    registry.publish(small_pack("ada", key=OTHER))
    change(registry, add=(OTHER.public,))
    with refused("integrity", "not a key of its owner"):
        signer(registry, home)
    registry.events[1:] = reversed(registry.events[1:])
    assert signer(registry, home) == OTHER.public


def test_a_recovery_ends_the_old_keys(registry, home):
    registry.events.append(OwnerRecovered(2, "ada", 0, OTHER.public, "lost"))
    registry.publish(small_pack("ada", key=KEY))
    with refused("integrity", "not a key of its owner"):
        signer(registry, home)


def test_a_replay_finds_a_withheld_revocation(registry, home):
    change(registry, add=(OTHER.public,), revoke=(KEY.public,))
    registry.publish(small_pack("ada", key=KEY))
    with refused("integrity", "not a key of its owner"):
        signer(registry, home)

    def withhold(evidence):
        tree = Tree(map(leaf_hash, evidence.events))
        del evidence.positions[1], evidence.events[1]
        evidence.inclusion = prove_inclusion(tree, evidence.positions, 3)

    registry.edit_evidence = withhold
    assert signer(registry, home) == KEY.public
    with registry.listening() as url, refused("integrity", "not a key of its owner"):
        client(url, home).replay([PIN])


def test_a_job_needs_the_owners_binding_and_its_claims(registry, home):
    registry.publish(small_pack("ada", key=OTHER), job=Job(CI, {"sub": "s", "ref": "main"}))
    published = registry.events.pop()
    for binding in (Binding(Repository(CI.issuer, "acme/other")), Binding(CI, {"ref": "tag"})):
        change(registry, trust=binding)
        registry.events.append(published)
        with refused("integrity", "not a repository of its owner"):
            signer(registry, home)
        del registry.events[1:]
    change(registry, trust=Binding(CI, {"ref": "main"}))
    registry.events.append(published)
    assert signer(registry, home) == "oidc:https://issuer.test#acme/kernels"


def test_a_replay_reports_the_withheld_end_of_a_chain(registry, home):
    registry.publish(small_pack("ada", key=KEY))
    change(registry, add=(OTHER.public,), revoke=(KEY.public,))
    with registry.listening() as url:
        assert client(url, home).replay([PIN])[PIN].withheld == []
        registry.shown = 2
        assert client(url, home).replay([PIN])[PIN].withheld == ["a change of the keys of ada"]
