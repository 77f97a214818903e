"""`vendor`, and pruning the store."""

import os
import shutil
import subprocess
import time

import numpy as np
import pytest
import rtoml

import scellis
from scellis.entities.blobs import LARGE_BLOB
from scellis.packs.keys import Key
from scellis.packs.pruning import prune

from support.authoring import edit
from support.packing import Workshop
from support.registries import client, contents, refused

NOWHERE = '[registries]\ndefault = "http://registry.invalid"  # ours\n'


@pytest.fixture
def user(team):
    team.publish("leaf")
    team.publish("middle", ["leaf"])
    return team.workspace("user", team.block("top", ["middle"]), config=NOWHERE)


@pytest.fixture
def move_away(tmp_path, monkeypatch):
    def move():
        monkeypatch.setenv("SCELLIS_HOME", str(tmp_path / "empty"))
        return tmp_path / "empty"

    return move


def test_a_clone_runs_without_a_home_or_a_network(user, team, public, move_away, monkeypatch):
    assert (user.vendor().vendored, user.vendor().changed) == (2, False)
    config = (user.root / "scellis.toml").read_text()
    assert "# ours" in config
    assert rtoml.loads(config)["registries"] == {
        "default": {"url": "http://registry.invalid", "key": public.key}
    }
    git = ["git", "-c", "core.autocrlf=true", "-C", user.root]
    clone = user.root.with_name("clone")
    for step in (["init"], ["add", "."], ["checkout-index", "-a", f"--prefix={clone}/"]):
        subprocess.run([*git, *step], check=True, capture_output=True)
    assert b"\r\n" in (clone / "scellis.lock").read_bytes()

    home = move_away()
    monkeypatch.delenv("SCELLIS_REGISTRY")
    for offline in (True, False):
        with scellis.Workspace(clone, offline=offline, device="reference") as workspace:
            assert not (workspace.lock().changed or workspace.vendor().changed)
            assert workspace.sync().fetched == 0
            assert workspace.run(team.id("top"), x=np.float32([1, 2])).tolist() == [1, 2]
    assert not any((home / name).exists() for name in ("store", "registries"))


def test_every_changed_byte_is_refused_and_vendor_mends_it(user):
    user.vendor()
    files = contents(user.root / "vendor")
    assert len(files) == 3
    for path, data in files.items():
        for at in {*range(0, len(data), 97), len(data) - 1}:
            path.write_bytes(data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :])
            with refused("integrity", "vendor/scellis/"):
                user.sync()
        assert user.vendor().changed and user.sync().fetched == 0
        assert path.name == "index" or path.read_bytes() == data


def test_only_the_key_in_the_file_vouches(user, public, move_away):
    user.vendor()
    move_away()
    edit(user.root / "scellis.toml", public.key, Key.generate().public)
    with refused("integrity", "vouched for by"):
        scellis.Workspace(user.root, offline=True).sync()


def test_stale_files_go_and_others_stay(user, team):
    with refused("stale-lock"):
        scellis.Workspace(user.root, locked=True).vendor()
    assert not (user.root / "vendor").exists()
    user.lock()
    assert scellis.Workspace(user.root, locked=True).vendor().edited == ["scellis.toml"]
    others = [
        user.root / "vendor" / name for name in ("notes", "scellis/notes", f"scellis/{0:064}")
    ]
    for path in others:
        path.write_text("mine")
    edit(user.root / "entities/top.js", "middle", "leaf")
    assert (user.vendor().removed, len(contents(user.root / "vendor"))) == (1, 5)
    assert all(path.read_text() == "mine" for path in others)


def test_a_later_yank_shows_through_and_is_vendored(user, team, move_away):
    user.vendor()
    user.yank(pin := team.id("leaf@1"), reason="bad")
    assert user.vendor().yanked == {pin: "bad"}
    move_away()
    assert scellis.Workspace(user.root, offline=True).sync().yanked == {pin: "bad"}


def test_a_prune_keeps_what_existing_locks_name(user, team, public, home):
    shop = Workshop()
    heavy = shop.block(f"user/{team.owner}h/heavy", more_files={"w.bin": os.urandom(LARGE_BLOB)})
    client(public, home).publish(shop.pack(heavy, name=f"{team.owner}h/p"))
    client(public, home).install({heavy.pin: "community"})
    user.sync()
    old, young = (home / "store/v1" / name for name in (".old.draft", ".young.draft"))
    old.touch(), young.touch()
    os.utime(old, (time.time() - 7200,) * 2)
    before, keys = contents(home), contents(home / "keys") | contents(home / "registries")
    planned = prune(home, dry_run=True)
    assert contents(home) == before
    pruned = prune(home)
    assert (pruned.entities, pruned.size) == (1, planned.size) and pruned.size > LARGE_BLOB
    assert {path.name for path in (home / "store/v1").iterdir()} == {"store.sqlite", young.name}
    offline = scellis.Workspace(user.root, offline=True)
    assert offline.sync().files == 2 and prune(home).size == 0

    assert prune(home, everything=True).entities == 2
    with refused("offline"):
        offline.sync()
    assert user.sync().fetched == 2
    shutil.rmtree(user.root)
    shutil.rmtree(user.root.with_name("p2"))  # where `middle` was published from
    assert prune(home).entities == 2
    assert contents(home / "keys") | contents(home / "registries") == keys
