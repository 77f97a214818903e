"""`registry mirror`, and clients of a mirror."""

import json
import shutil
import time
from types import SimpleNamespace

import numpy as np
import pytest

import scellis
from scellis.cli.main import invoke
from scellis.entities.limits import MIB
from scellis.project.config import parse_config
from scellis.registry.admin.fsck import fsck
from scellis.registry.admin.mirroring import mirror
from scellis.registry.client import updater
from scellis.registry.client.registries import Registries
from scellis.registry.ledger.data import Data
from scellis.registry.ledger.objects import Objects
from scellis.registry.protocol.routes import Route

from support.closures import write_files
from support.packing import KEY, Workshop
from support.registries import client, contents, refused, running_registry
from support.simulator import Simulator

SHOP = Workshop()
LEAF = SHOP.block("leaf", more_files={"table.bin": bytes(5 * MIB)})
TOP = SHOP.block("top", LEAF)
LATE = SHOP.block("late", LEAF)
PACK = SHOP.pack(LEAF, TOP, extras={"README.md": b"Tools"})


def declared(url, home):
    return Registries({"default": Route(url, mirror=True)}, home)


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    """The mirror has `PACK`. Its origin has since published `LATE` and yanked `TOP`."""
    folder = tmp_path_factory.mktemp("mirrors")
    with running_registry(folder / "origin") as origin:
        publisher = client(origin, folder / "home")
        publisher.publish(PACK)
        mirror(origin, Data(folder / "mirror"), folder / "home")
        publisher.publish(SHOP.pack(LATE, version=2))
        publisher.yank(TOP.pin, "slow", KEY)
        with running_registry(folder / "mirror") as served:
            yield SimpleNamespace(origin=origin, mirror=served, data=folder / "mirror")


def test_a_lock_works_unchanged(world, tmp_path, home, monkeypatch):
    root = write_files(tmp_path / "user", {"scellis.toml": '[requires]\n"user/ada/leaf" = 1\n'})
    monkeypatch.setenv("SCELLIS_REGISTRY", world.origin)
    scellis.Workspace(root).lock()
    before = contents(root)
    shutil.rmtree(home)
    monkeypatch.setenv("SCELLIS_REGISTRY", world.mirror)
    user = scellis.Workspace(root, locked=True, device="reference")
    assert user.sync().fetched == 2
    assert user.run(LEAF.pin, x=np.ones(1, "f4")).tolist() == [1]
    assert contents(root) == before
    assert world.mirror.key == world.origin.key
    assert not (world.data / "registry.key").exists()


def test_writes_are_refused(world, home):
    with refused("forbidden", "read-only mirror"):
        declared(world.mirror, home).publish(SHOP.pack(LATE, version=2))
    with refused("forbidden", "read-only mirror"):
        declared(world.mirror, home).yank(TOP.pin, "slow", KEY)


def test_a_declared_mirror_may_be_stale(world, home, monkeypatch):
    monkeypatch.setattr(updater, "time", SimpleNamespace(time=lambda: time.time() + 3e6))
    with refused("integrity", "mirror = true"):
        client(world.mirror, home).closures({}, ["user/ada/top"])
    assert declared(world.mirror, home).closures({}, ["user/ada/top"]).newest


def test_a_home_that_saw_more_of_the_origin(world, home):
    client(world.origin, home).closures({}, [TOP.pin])
    with refused("integrity", "shrank.*\n?.*mirror = true"):
        client(world.mirror, home).closures({}, [TOP.pin])
    found, report = declared(world.mirror, home).install({}, [TOP.pin])
    assert (found.releases[TOP.pin].yanked, report.fetched) == ("slow", 3)
    assert declared(world.mirror, home).replay([LEAF.pin])[LEAF.pin].withheld == []
    declared(world.mirror, home).forget(world.mirror)
    with refused("integrity", "shrank"):
        client(world.mirror, home).closures({}, [TOP.pin])


def test_a_mirror_cant_roll_back_or_fork(home):
    origin = Simulator()
    origin.claim("ada", KEY)
    origin.publish(PACK)
    origin.grant(LEAF, "verified")
    with origin.listening() as url, origin.listening() as first, origin.listening() as second:
        client(url, home).closures({}, [TOP.pin])
        declared(first, home).closures({}, [TOP.pin])
        origin.events.pop()
        with refused("integrity", "shrank"):
            declared(first, home).closures({}, [TOP.pin])
        declared(second, home).closures({}, [TOP.pin])
        with refused("integrity", "shrank"):
            client(url, home).closures({}, [TOP.pin])
        origin.grant(TOP, "verified")
        with refused("integrity", "forked"):
            declared(second, home).closures({}, [TOP.pin])


def test_another_address_is_not_the_declared_mirror(monkeypatch):
    config, _ = parse_config('[registries]\ndefault = { url = "http://a.test", mirror = true }')
    for url, excused in (("http://a.test/", True), ("http://b.test", False)):
        monkeypatch.setenv("SCELLIS_REGISTRY", url)
        assert config.routes()["default"].mirror == excused


def test_an_update_adds_only_what_is_new_even_after_a_break(world, tmp_path, monkeypatch, capsys):
    shutil.copytree(world.data / "storage", tmp_path / "copy/storage")
    command = ["registry", "mirror", world.origin, "--data", str(tmp_path / "copy"), "--json"]

    def fail(*_):
        raise OSError("the disk is gone")

    with monkeypatch.context() as patch:
        patch.setattr(Objects, "commit", fail)
        assert invoke(command) == 1
    assert fsck(Data(tmp_path / "copy")).events == 2
    capsys.readouterr()
    for added in ((2, 2), (0, 0)):
        assert invoke(command) == 0
        report = json.loads(capsys.readouterr().out)
        assert (report["events"], report["files"]) == added
    assert fsck(Data(tmp_path / "copy")).events == 4


def test_a_fork_a_rollback_and_another_key_are_refused(world, tmp_path, home):
    mirror(world.origin, data := Data(tmp_path / "copy"), home)
    before = contents(tmp_path / "copy/storage")
    fork = Simulator()
    for owner in "abcde":
        fork.claim(owner, KEY)
    with refused("integrity", "shrank"):
        mirror(world.mirror, data, home)
    with fork.listening() as url:
        with refused("integrity", "not the pinned"):
            mirror(url, data, home)
        fork.key = Data(world.data.with_name("origin")).signing_key(None)
        with refused("integrity", "forked"):
            mirror(url, data, home)
    assert contents(tmp_path / "copy/storage") == before


@pytest.mark.parametrize("lie", ["content", "signer"])
def test_what_doesnt_verify_is_not_mirrored(lie, tmp_path, home):
    origin = Simulator()
    origin.claim("ada", KEY if lie == "content" else origin.key)
    origin.publish(PACK)
    if lie == "content":
        origin.blobs[TOP.files["top.js"]] = b"return 0;\n"
    origin.shown = 0
    with origin.listening() as url, refused("integrity", "should be|not a key"):
        mirror(url, Data(tmp_path / "copy"), home)
    assert not list((tmp_path / "copy/storage").glob("[lb]*/*"))
