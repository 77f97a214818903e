"""The stated limits, from both sides. scripts/check-limits has the heavy ones, and publishes."""

import hashlib
import os
import subprocess
import sys

import pytest

import scellis
from scellis.authoring import publishing
from scellis.entities import limits
from scellis.entities.limits import MIB
from scellis.packs.archive import PackLimits

from support.commands import User
from support.limit_cases import CASES, IT, RUN_REQUEST, try_run_request
from support.registries import contents, refused, running_registry

LIGHT = ["record_levels", "expanded_bytes", "body_levels", "reference_levels", "nested_calls"]
REFUSED_LIGHTLY = [*LIGHT, "record_bytes", "body_bytes", "reference_bytes", "kernel_bytes"]


@pytest.mark.parametrize("name", LIGHT)
def test_just_under_a_limit_runs_and_passes_the_gates(name, tmp_path, home):
    root = CASES[name].write(tmp_path, CASES[name].sizes["under"])
    User(home, "").does(root, "key", "new", "ada")
    with scellis.Workspace(root, offline=True, device="reference") as workspace:
        workspace.lock()
        assert workspace.run(IT, x=[1.0, 2.0]).tolist() == [2, 3]
        if name != "reference_levels":  # An op's proofs take long.
            assert f"{IT}@1" in workspace.rehearse().entities


@pytest.mark.parametrize("name", [*REFUSED_LIGHTLY, "kernel_levels"])
def test_just_over_a_limit_is_refused_by_name(name, tmp_path):
    root = (case := CASES[name]).write(tmp_path, case.sizes["over"])
    before = contents(root)
    with scellis.Workspace(root, device="reference") as workspace, refused("limit", case.named):
        workspace.lock() if case.refused_by == "lock" else workspace.run(IT, x=[1.0])
    assert contents(root) == before


def test_a_workspace_past_a_closure_is_refused_before_all_of_it_is_read(tmp_path, monkeypatch):
    root = CASES["closure_entities"].write(tmp_path, 10)
    monkeypatch.setattr(limits, "CLOSURE_ENTITIES", 10)
    assert len(scellis.Workspace(root).lock().entities) == 10
    monkeypatch.setattr(limits, "CLOSURE_ENTITIES", 9)
    with refused("limit", "at most 9 entities"):
        scellis.Workspace(root).lock()
    monkeypatch.setattr(limits, "CLOSURE_ENTITIES", 7)
    with refused("limit", "at most 7 entities"):
        scellis.Workspace(root).check()


def test_a_run_request_past_its_limit(tmp_path):
    with running_registry(tmp_path) as registry:
        try_run_request(registry, RUN_REQUEST["over"])


def test_a_pack_past_its_limit_is_refused_in_a_rehearsal_too(tmp_path, monkeypatch):
    root = CASES["pack_files"].write(tmp_path, 10)
    monkeypatch.setattr(publishing, "STATED_LIMITS", PackLimits(files=9))
    with refused("limit", "at most 9 files"):
        scellis.Workspace(root, offline=True).rehearse()


def test_a_pack_of_too_many_files_is_refused_before_they_are_read(tmp_path, monkeypatch):
    root = CASES["pack_files"].write(tmp_path, 100)
    monkeypatch.setattr(publishing, "STATED_LIMITS", PackLimits(files=90))
    monkeypatch.setattr(hashlib, "file_digest", lambda *_: pytest.fail("a file was hashed"))
    with refused("limit", "at most 90 files"):
        scellis.Workspace(root, offline=True).rehearse()


def test_a_pack_of_ten_times_the_size_is_refused_before_it_is_hashed(tmp_path, monkeypatch):
    root = (case := CASES["pack_bytes"]).write(tmp_path, case.sizes["ten times"])
    monkeypatch.setattr(hashlib, "file_digest", lambda *_: pytest.fail("a file was hashed"))
    for action in (scellis.Workspace(root).pack, scellis.Workspace(root).publish):
        with refused("limit", case.named):
            action()


def test_a_user_can_raise_the_limits_of_a_pack_but_not_lower_them():
    program = "from scellis.packs.archive import STATED_LIMITS; print(*STATED_LIMITS)"
    variables = os.environ | {"SCELLIS_PACK_MIB": "3000", "SCELLIS_PACK_FILES": "7"}
    shown = subprocess.check_output([sys.executable, "-P", "-c", program], env=variables)
    assert list(map(int, shown.split())) == [3000 * MIB, 50_000]
