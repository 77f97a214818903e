"""Yanks and the replay of a log, against a real registry."""

from contextlib import closing

import msgspec
import pytest

import scellis
from scellis.cli.main import invoke
from scellis.packs.keys import Key
from scellis.registry.client.known import KnownRegistries
from scellis.registry.protocol import wire
from scellis.registry.protocol.events import YankChanged
from scellis.registry.protocol.signing import sign_request
from scellis.registry.protocol.yanks import Yank

from support.packing import KEY, Workshop
from support.registries import client, refused
from support.simulator import Simulator


def test_a_yank_spares_locks_and_is_mentioned(team, tmp_path, monkeypatch, capsys):
    team.publish("leaf")
    team.publish("leaf", version=2)
    pin, user = team.id("leaf@2"), team.workspace("user", team.block("top", ["leaf"]))
    user.lock()
    lock = (user.root / "scellis.lock").read_bytes()
    monkeypatch.chdir(tmp_path)
    assert invoke(["yank", pin, "--reason", "wrong at 0"]) == 0
    assert f"{pin}: yanked (wrong at 0)" in capsys.readouterr().out

    newcomer = team.workspace("new", team.block("other", ["leaf"]))
    newcomer.lock()
    assert team.pins(newcomer) == {"other@1", "leaf@1"}
    with refused("unresolved", "wrong at 0"):
        team.workspace("exact", team.block("exact", ["leaf@2"])).lock()

    with monkeypatch.context() as elsewhere:
        elsewhere.setenv("SCELLIS_HOME", str(tmp_path / "cold"))
        for offline in (False, True):
            synced = scellis.Workspace(user.root, locked=True, offline=offline).sync()
            assert synced.yanked == {pin: "wrong at 0"}
    assert (user.root / "scellis.lock").read_bytes() == lock
    assert not user.yank(pin, reason="wrong at 0").changed
    assert user.yank(pin, undo=True).entities == {pin: None}
    assert user.lock().yanked == {}


@pytest.fixture
def shop(team, public, home):
    """Pack 1 holds `shared` and `only`; Pack 2 holds `shared`."""
    workshop, registries = Workshop(), client(public, home)
    shared, only = (workshop.block(team.id(name)) for name in ("shared", "only"))
    for version, held in ((1, (shared, only)), (2, (shared,))):
        registries.publish(workshop.pack(*held, name=f"{team.owner}/p", version=version))
    with closing(registries):
        yield registries, shared.pin, only.pin


def test_a_packs_yank_spares_what_a_live_pack_holds(shop, team, public):
    registries, shared, only = shop
    assert registries.yank(f"{team.owner}/p@1", "old", KEY)[2] == {shared: None, only: "old"}
    assert registries.yank(f"{team.owner}/p@2", "", KEY)[2] == {shared: "no reason given"}
    assert registries.closures({}, [team.id("shared")]).newest == {}
    assert public.request("GET", f"/v1/entities/{only}").json()["yanked"] == "old"
    assert registries.yank(f"{team.owner}/p@1", "", KEY, undo=True)[2] == {shared: None, only: None}
    assert registries.pack_digest(f"{team.owner}/p@2").startswith("sha256:")
    assert registries.pack_digest(f"{team.owner}/p@3") is None


def test_a_request_counts_once_here_and_from_the_owner(shop, public, home):
    registries, pin, _ = shop
    size = KnownRegistries(home).head(public, public.key).size

    def send(registry=public.key, seen=size, key=KEY, undo=False):
        signed = sign_request(Yank(registry, seen, pin, undo, "bad"), key)
        return public.request("POST", wire.YANKS_PATH, msgspec.json.encode(signed)).status

    assert send(key=Key.generate()) == send(registry=Key.generate().public) == 403
    assert send(seen=size + 1) == 409
    assert (send(), send()) == (200, 409)
    registries.yank(pin, "", KEY, undo=True)
    assert send() == 409
    assert registries.closures({}, [pin]).releases[pin].yanked is None


@pytest.mark.parametrize("ref", ["user/ada/x", "ada/x", "softmax@1", "core/softmax@1", "a/b/c/d@1"])
def test_only_one_version_of_a_users_can_be_yanked(ref, tmp_path):
    with refused("input"):
        scellis.Workspace(tmp_path).yank(ref)


@pytest.mark.parametrize("lie", ["signer", "registry", "again"])
def test_a_registry_cant_make_up_or_repeat_a_yank(lie, home):
    workshop, simulator = Workshop(), Simulator()
    leaf = workshop.block("leaf")
    simulator.claim("ada", KEY)
    simulator.publish(workshop.pack(leaf))
    registry = KEY.public if lie == "registry" else simulator.key.public
    key = Key.generate() if lie == "signer" else KEY
    signed = sign_request(Yank(registry, 2, leaf.pin, False, "bad"), key)
    simulator.events += [YankChanged(3, *msgspec.structs.astuple(signed))] * (1 + (lie == "again"))
    with simulator.listening() as url, refused("integrity", "yank"):
        client(url, home).closures({}, [leaf.pin])


def test_an_id_prefers_a_version_that_is_old_enough(home):
    workshop, simulator = Workshop(), Simulator()
    simulator.claim("ada", KEY)
    for version in (1, 2, 3):
        leaf = workshop.block("leaf", version=version)
        simulator.publish(workshop.pack(leaf, version=version), time=100 * version)
    with simulator.listening() as url:
        for before, version in ((None, 3), (250, 2), (100, 1), (50, 3)):
            found = client(url, home, before=before).closures({}, ["user/ada/leaf"])
            assert found.newest == {"user/ada/leaf": f"user/ada/leaf@{version}"}


def test_a_replay_finds_what_an_answer_hides(tmp_path, home):
    workshop, simulator = Workshop(), Simulator()
    old, new = workshop.block("leaf"), workshop.block("leaf", version=2)
    simulator.claim("ada", KEY)
    simulator.publish(workshop.pack(old))
    simulator.publish(workshop.pack(new, version=2))
    simulator.grant(old, "verified")
    signed = sign_request(Yank(simulator.key.public, 4, old.pin, False, "bad"), KEY)
    simulator.events.append(YankChanged(3, *msgspec.structs.astuple(signed)))
    with simulator.listening() as url:
        honest = client(url, home).replay([old.pin])[old.pin]
        assert msgspec.structs.astuple(honest) == (new.pin, "bad", "verified", [], False, {})

        simulator.shown, simulator.entities = 2, [old]
        hidden = client(url, home).replay([old.pin])[old.pin]
        assert msgspec.structs.replace(hidden, withheld=[]) == honest
        assert [text.split()[1] for text in hidden.withheld] == ["yank", "tier", "version"]

        simulator.send = lambda body: [body.replace(b"a test", b"b test")]
        with refused("integrity", "not the log that the checkpoint signs"):
            client(url, home).replay([old.pin])


def test_a_replay_of_a_real_log(shop, team):
    registries, shared, only = shop
    registries.yank(f"{team.owner}/p@1", "old", KEY)
    found = registries.replay([shared, only, "core/relu@1"])
    assert {pin: msgspec.structs.astuple(each) for pin, each in found.items()} == {
        shared: (shared, None, "community", [], False, {}),
        only: (None, "old", "community", [], False, {}),
    }
