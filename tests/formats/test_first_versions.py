"""What the first release wrote still opens, whole."""

import shutil
import time
from contextlib import closing
from typing import get_args

import numpy as np
import pytest

import scellis
from scellis.packs.archive import read_pack
from scellis.packs.builtins import core
from scellis.packs.gates import gate_problems
from scellis.packs.keys import load_key, local_keys, verify
from scellis.registry.admin.access_tokens import Grants
from scellis.registry.admin.fsck import fsck
from scellis.registry.client.tokens import Tokens
from scellis.registry.ledger.data import Data
from scellis.registry.protocol.checkpoints import open_checkpoint
from scellis.registry.protocol.events import Event, decode_event
from scellis.registry.protocol.routes import DEFAULT_URL
from scellis.registry.relay.relay import Relay

from support.authoring import FIXTURES, block
from support.closures import write_files
from support.registries import client, contents, refused, running_registry

PASSPHRASE = "only for tests"
X = np.array([-4, 0, 2], np.float32)
SQUASHED = (X + 1) / (1 + abs(X + 1))
YEAR = 365 * 86_400


def runs(folder, ref, **options):
    with scellis.Workspace(folder, device="reference", **options) as workspace:
        return workspace.run(ref, x=X)


def test_no_released_core_digest_has_changed():
    lines = (FIXTURES / "formats/v1/core.txt").read_text().splitlines()
    released = dict(map(str.split, lines))
    assert len(released) == 155
    assert {pin: core().releases[pin].entity.digest for pin in released} == released


@pytest.mark.parametrize("years", [-5, 20])
@pytest.mark.parametrize("source", ["vendor", "store"])
def test_the_lock_holds_and_runs_offline_on_any_date(first, home, source, years, monkeypatch):
    folder, now = first / "workspace", time.time
    shutil.rmtree(home if source == "vendor" else folder / "vendor")
    monkeypatch.setattr(time, "time", lambda: now() + years * YEAR)
    before = contents(folder)
    with scellis.Workspace(folder, offline=True) as workspace:
        assert len(workspace.lock(check=True).entities) == 7
        assert not workspace.lock().changed
    np.testing.assert_allclose(runs(folder, "user/me/app", offline=True, locked=True), 2 * SQUASHED)
    assert contents(folder) == before


def test_the_stores_evidence_proves_the_same_vendor_folder(first):
    folder = first / "workspace"
    before = contents(folder)
    shutil.rmtree(folder / "vendor")
    with scellis.Workspace(folder, offline=True, locked=True) as workspace:
        workspace.vendor()
    assert contents(folder) == before


def test_the_pack_verifies_passes_the_gates_and_runs(first, home, tmp_path):
    with (first / "ada-acts-1.pack").open("rb") as stream:
        pack = read_pack(stream)
        assert gate_problems(pack, core().releases.get) == []
    assert (pack.manifest.pin, pack.signer) == ("ada/acts@1", load_key(home, "ada").public)
    shutil.rmtree(home)
    folder = write_files(tmp_path / "user", {"scellis.toml": ""})
    with scellis.Workspace(folder, offline=True) as workspace:
        workspace.add(file=first / "ada-acts-1.pack")
    np.testing.assert_allclose(runs(folder, "user/ada/squash", offline=True), SQUASHED)


def test_both_keys_sign(first, home, monkeypatch):
    monkeypatch.setenv("SCELLIS_PASSPHRASE", PASSPHRASE)
    listed = local_keys(home)
    assert [(each.owner, each.passphrase) for each in listed] == [("ada", False), ("kim", True)]
    for each in listed:
        assert verify(each.key, b"a message", load_key(home, each.owner).sign(b"a message"))


def test_the_registry_is_sound_and_has_every_kind_of_event(first, home):
    data = Data(first / "registry")
    assert fsck(data).unreferenced == []
    assert Grants(data.storage).find(Tokens(home).get(DEFAULT_URL)).scope == "read"
    with closing(data.log()) as log:
        view = log.view()
        kinds = {type(decode_event(leaf)) for leaf, _ in view.leaves(0, view.size, ())}
        (job,) = Relay(log).checks("ada/acts@1")
    assert kinds == set(get_args(Event))
    assert job.vouched.subscriber == "lab"


def test_the_registry_serves_and_takes_a_new_pack(first, home, tmp_path, monkeypatch):
    """The home has seen this log, so its new head must continue the old one."""
    pack = '[pack]\nname = "ada/more"\nversion = 1\nsummary = "More"\nlicense = "MIT"\n'
    folder = write_files(tmp_path / "more", {"scellis.toml": pack})
    write_files(folder / "entities", block("user/ada/more", ["user/kim/top"]))
    with running_registry(first / "registry") as url:
        monkeypatch.setenv("SCELLIS_REGISTRY", url)
        with scellis.Workspace(folder) as workspace:
            assert workspace.lock().entities["user/ada/softsign@1"].trust == "verified"
            assert workspace.publish().created
            assert not workspace.publish(first / "ada-acts-1.pack").created
        np.testing.assert_allclose(runs(folder, "user/ada/more"), 2 * SQUASHED)
        newcomer = client(url, tmp_path / "newcomer")
        standings = newcomer.replay(["user/ada/more@1", "user/kim/old@1"])
    assert [(x.yanked, x.withheld) for x in standings.values()] == [(None, []), ("An example", [])]
    assert fsck(Data(first / "registry")).batches == 8


def test_the_home_remembers_its_registrys_key_and_head(first, home):
    (first / "registry/storage/log/6").unlink()
    with running_registry(first / "registry") as url, refused("integrity", "shrank"):
        client(url, home).closures({}, ["user/ada/squash"])


def test_the_mirror_is_sound_and_gives_its_origins_checkpoint(first):
    mirror = Data(first / "mirror")
    assert fsck(mirror).events == 2
    with closing(mirror.log()) as log, closing(Data(first / "registry").log()) as origin:
        assert open_checkpoint(log.checkpoint(2), origin.public_key)[:2] == (2, origin.tree.root(2))
