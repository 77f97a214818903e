"""A private registry that copies from an upstream."""

import shutil
from types import SimpleNamespace

import msgspec
import numpy as np
import pytest

import scellis
from scellis.entities.digests import digest_of
from scellis.packs.keys import Key
from scellis.registry.admin import backups
from scellis.registry.admin.access_tokens import Grants
from scellis.registry.admin.fsck import fsck
from scellis.registry.admin.mirroring import mirror
from scellis.registry.ledger.data import Data, open_log
from scellis.registry.protocol import wire
from scellis.registry.protocol.events import EntitiesCopied
from scellis.registry.server.publishing import commit_pack
from scellis.registry.server.upstreams import Upstreams

from support.closures import write_files
from support.packing import KEY, Workshop
from support.registries import client, contents, refused, running_registry
from support.simulator import Simulator

SHOP = Workshop()
ACME = Key.generate()
LEAF = SHOP.block("leaf", body='return ctx.from([7], { dtype: "f32", shape: [1] });\n')
MID = SHOP.block("mid", LEAF)
TOP = SHOP.block("user/acme/top", MID)


def acme(*entities, **meta):
    return SHOP.pack(*entities, name="acme/tools", key=ACME, **meta)


def workspace(folder, registries):
    config = f'[registries]\n{registries}\n[requires]\n"user/acme/top" = 1\n'
    return scellis.Workspace(write_files(folder, {"scellis.toml": config}), device="reference")


def split(world):
    return f'default = "{world.upstream}"\nacme = "{world.private}"'


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    """The private registry has `TOP`, and its upstream has stopped since."""
    folder = tmp_path_factory.mktemp("upstreams")
    with running_registry(folder / "public") as upstream:
        client(upstream, folder / "ada").publish(SHOP.pack(LEAF, MID))
        with running_registry(folder / "private", upstreams=[upstream]) as private:
            client(private, folder / "acme").publish(acme(TOP))
            world = SimpleNamespace(upstream=upstream, private=private, data=folder / "private")
            with pytest.MonkeyPatch.context() as patch:
                patch.setenv("SCELLIS_HOME", str(folder / "home"))
                workspace(folder / "user", split(world)).lock()
            world.lock = (folder / "user/scellis.lock").read_bytes()
            upstream.stop()
            yield world


@pytest.mark.parametrize("routes", ["only", "split", "keyed"])
def test_a_pack_resolves_with_the_upstream_down(world, routes, tmp_path, home):
    keyed = f'default = {{ url = "{world.upstream}", key = "{world.upstream.key}" }}'
    registries = {
        "only": f'default = "{world.private}"',
        "split": split(world),
        "keyed": f'{keyed}\nacme = "{world.private}"',
    }
    user = workspace(tmp_path / "user", registries[routes])
    user.lock()
    assert (user.root / "scellis.lock").read_bytes() == world.lock
    assert user.run(TOP.pin, x=np.zeros(1, "f4")).tolist() == [7]
    shutil.rmtree(home)
    assert scellis.Workspace(user.root, locked=True).sync().fetched == 3
    assert scellis.Workspace(user.root, locked=True, offline=True).sync().fetched == 0
    user.vendor()
    shutil.rmtree(home)
    assert scellis.Workspace(user.root, locked=True, offline=True).sync().files == 3


def test_copies_give_no_new_pin_and_need_the_pinned_key(world, home):
    registries = client(world.upstream, home, acme=world.private)
    with refused("failed", "can't reach"):
        registries.closures({}, [TOP.pin, "user/ada/leaf"])
    with refused("failed", "can't reach"):
        client(world.upstream, home, key=ACME.public, acme=world.private).closures({}, [TOP.pin])
    assert contents(home) == {}


def test_the_registry_runs_describes_and_replays_copies(world, home):
    run = world.private.request("POST", "/v1/run", {"ref": TOP.pin, "inputs": {"x": [0]}})
    assert run.json()["outputs"]["out"]["data"] == [7]
    described = world.private.request("GET", "/v1/entities/user/ada/mid").json()
    assert (described["pack"], described["signer"]) == ("ada/tools@1", KEY.public)
    standing = client(world.private, home).replay([MID.pin])[MID.pin]
    assert (standing.newest, standing.withheld) == (MID.pin, [])


def test_a_copied_owner_cant_be_claimed(world, home):
    before = contents(world.data / "storage")
    for key in (KEY, Key.generate()):
        with refused("forbidden", "belongs to an upstream"):
            client(world.private, home).publish(SHOP.pack(SHOP.block("own"), version=9, key=key))
    assert contents(world.data / "storage") == before


def test_only_a_pin_that_is_not_copied_needs_the_upstream(world, home):
    registries = client(world.private, home)
    assert registries.publish(acme(SHOP.block("user/acme/second", LEAF), version=2)).created
    with refused("failed", "can't copy from the upstream"):
        registries.publish(acme(SHOP.block("user/acme/third", SHOP.block("other")), version=3))


def test_fsck_backups_and_mirrors_see_the_copies(world, tmp_path, home):
    backups.back_up(Data(world.data), Data(tmp_path / "backup"))
    backups.restore(Data(tmp_path / "backup"), Data(tmp_path / "restored"))
    mirror(world.private, Data(tmp_path / "mirror"), home)
    assert Data(tmp_path / "restored").storage.keys("upstreams")
    for name in ("restored", "mirror"):
        assert fsck(Data(tmp_path / name)).unreferenced == []
        view = Data(tmp_path / name).log().view()
        assert b"[7]" in view.read(view.release(LEAF.pin).entity.files["leaf.js"])


@pytest.fixture
def upstream():
    simulator = Simulator()
    simulator.claim("ada", KEY)
    simulator.publish(SHOP.pack(LEAF, MID))
    with simulator.listening() as simulator.url:
        yield simulator


def test_what_an_upstream_is_asked_and_may_answer(upstream, tmp_path, home):
    secret, forged = SHOP.block("user/acme/secret"), SHOP.block("user/acme/forged")
    upstream.claim("acme", key := Key.generate())
    upstream.publish(SHOP.pack(forged, name="acme/tools", key=key))
    upstream.publish(SHOP.pack(via := SHOP.block("via", forged), version=2))
    with running_registry(tmp_path / "private", upstreams=[upstream.url]) as private:
        registries = client(private, home)
        with refused("gate", "licence gate"):
            registries.publish(acme(TOP, license="none of them"))
        assert not list((tmp_path / "private/storage").glob("blobs/*"))
        registries.publish(acme(secret))
        before = contents(tmp_path / "private/storage")
        with refused("gate", "user/acme/forged@1, which is not"):
            registries.publish(SHOP.pack(SHOP.block("user/bob/b", forged, secret), name="bob/b"))
        with refused("conflict", "whose owner is a local one"):
            registries.publish(acme(SHOP.block("user/acme/b", via), version=2))
        assert [query.refs for query in upstream.queries] == [[MID.pin], [via.pin]]

        honest = dict(upstream.blobs)
        upstream.blobs[LEAF.files["leaf.js"]] = b"return 0;\n"
        with refused("failed", "'leaf.js' of user/ada/leaf@1 should be"):
            registries.publish(acme(TOP, version=2))
        upstream.blobs, upstream.key = honest, Key.generate()
        with refused("failed", "not the pinned"):
            registries.publish(acme(TOP, version=2))
        assert contents(tmp_path / "private/storage") == before


def test_without_an_upstream_the_gate_says_how_to_name_one(public, home):
    with refused("gate", "scellis serve --upstream URL"):
        client(public, home).publish(acme(TOP))


def test_an_upstream_that_forks_after_a_copy(upstream, tmp_path):
    upstream.publish(SHOP.pack(late := SHOP.block("late"), version=2))
    log, upstreams = open_log(tmp_path), Upstreams([upstream.url], Data(tmp_path).storage)
    upstream.grant(LEAF, "verified")
    commit_pack(acme(TOP), log, upstreams=upstreams)
    assert log.view().release(LEAF.pin).tiers == ("community", "verified")
    upstream.events.pop()
    upstream.grant(late, "verified")
    with refused("failed", "forked"):
        commit_pack(acme(SHOP.block("user/acme/b", late), version=2), log, upstreams=upstreams)


def test_a_private_upstream_gets_its_token(tmp_path, monkeypatch):
    commit_pack(SHOP.pack(LEAF, MID), public_log := open_log(tmp_path / "public"))
    log, token = open_log(tmp_path / "private"), Grants(public_log.storage).issue("read", "")[1]
    with running_registry(tmp_path / "public", private=True) as public:
        specs = [f"{public},key={public.key},token-env=UPSTREAM_TOKEN"]
        monkeypatch.setenv("UPSTREAM_TOKEN", "wrong")
        with refused("failed", "refuses your token"):
            commit_pack(acme(TOP), log, upstreams=Upstreams(specs, log.storage))
        monkeypatch.setenv("UPSTREAM_TOKEN", token)
        assert commit_pack(acme(TOP), log, upstreams=Upstreams(specs, log.storage))


@pytest.mark.parametrize("option", ["key=1", "token=secret", "token-env=NO_SUCH_VARIABLE"])
def test_a_wrong_option_is_refused_unquoted(option, tmp_path):
    with refused("input") as caught:
        Upstreams([f"http://127.0.0.1:1,{option}"], Data(tmp_path).storage)
    assert "secret" not in str(caught.value)


def copier_of(upstream):
    evidence = msgspec.msgpack.decode(upstream.answer(wire.Query())[4:], type=wire.Answer).evidence
    copier, pins = Simulator(), {LEAF.pin: LEAF.digest}
    event = EntitiesCopied(1, upstream.url, upstream.key.public, digest_of(evidence), pins)
    copier.events, copier.copies = [event], [evidence]
    copier.entities, copier.blobs = [LEAF], upstream.blobs
    return copier


def test_a_copy_cant_raise_a_tier(upstream, home):
    copier = copier_of(upstream)
    copier.grant(LEAF, "verified")
    with copier.listening() as url:
        assert client(url, home).closures({}, [LEAF.pin]).releases[LEAF.pin].tiers == ("community",)


@pytest.mark.parametrize("lie", ["signer", "evidence", "owner"])
def test_a_copy_is_verified_back_to_its_owner(upstream, home, lie):
    if lie == "signer":
        upstream.events[0] = msgspec.structs.replace(upstream.events[0], keys=(ACME.public,))
    copier = copier_of(upstream)
    if lie == "evidence":
        upstream.grant(LEAF, "verified")
        copier.copies = copier_of(upstream).copies
    if lie == "owner":
        copier.claim("ada", ACME)
    cause = {"signer": "not a key", "evidence": "not the one in the log", "owner": "not its own"}
    with copier.listening() as url, refused("integrity", cause[lie]):
        client(url, home).closures({}, [LEAF.pin])
    assert contents(home) == {}
