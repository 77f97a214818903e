import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import scellis
from scellis.authoring import forking
from scellis.authoring.scaffolding import init
from scellis.packs.builtins import core

from support.authoring import FIXTURES, block, copy_of, edit, refusal
from support.closures import write_files
from support.commands import contents, lock_of
from support.forks import assert_same_outputs, core_ops


@pytest.fixture
def mine(tmp_path):
    folder = tmp_path / "mine"
    init(folder, "me/forks")
    return folder


def test_a_published_op_comes_with_its_kernel_and_its_origin(user, mine):
    origin = user.does(mine, "info", "user/acts/softsign")
    forked = user.does(mine, "fork", "user/acts/softsign", "squash")
    recorded = {"ref": origin["ref"], "digest": origin["digest"], "license": "Apache-2.0"}
    assert forked["origin"] == recorded
    with scellis.Workspace(mine) as workspace:
        workspace.lock()
        assert workspace.info("user/me/squash").record.origin.digest == origin["digest"]
        assert all(receipt.passed for receipt in workspace.prove())
        result = workspace.load("user/me/squash").execute({"x": [1, -3]}, {})
    assert result.outputs["out"].tolist() == [0.5, -0.75]
    assert result.calls[0].kernel == "user/me/squash_f32"
    assert all(name.startswith("user/me/") for name in lock_of(mine))


def test_an_edit_changes_the_fork_and_its_gradient_but_not_core(mine):
    with scellis.Workspace(mine, device="reference") as workspace:
        workspace.fork("tanh", "twice-tanh")
        edit(mine / "entities/twice-tanh.ref", "tanh(x)", "tanh(2 * x)")
        np.testing.assert_allclose(workspace.run("user/me/twice-tanh", x=1), np.tanh(2), rtol=1e-6)
        np.testing.assert_allclose(workspace.run("tanh", x=1), np.tanh(1), rtol=1e-6)
        workspace.fork("softmax")
    backward = (mine / "entities/softmax_backward.yaml").read_text()
    assert "call: user/me/softmax" in backward


def test_a_forked_block_keeps_the_versions_that_its_origin_called(stocked, user, mine, tmp_path):
    library = tmp_path / "library"
    init(library, "forked/library")
    inner = block("user/forked/inner", ["neg"])
    write_files(library / "entities", inner | block("user/forked/outer", ["user/forked/inner"]))
    user.releases(library)
    user.does(mine, "add", "user/forked/outer")
    write_files(library / "entities", block("user/forked/inner", ["abs"]))
    user.does(library, "bump")
    user.does(library, "publish")
    with scellis.Workspace(mine, device="reference") as workspace:
        workspace.fork("user/forked/outer")
        workspace.lock()
        assert workspace.run("user/me/outer", x=[2]).tolist() == [-2]
    assert '"user/forked/inner@1"' in (mine / "entities/outer.js").read_text()


def test_further_files_come_along_byte_for_byte(mine):
    write_files(mine / "entities", block("user/me/first", files=["data/table.bin"]))
    (mine / "entities/data").mkdir()
    (mine / "entities/data/table.bin").write_bytes(b"\r\n\xff")
    scellis.Workspace(mine).fork("user/me/first", "second")
    assert (mine / "entities/second/data/table.bin").read_bytes() == b"\r\n\xff"


def test_a_listed_file_defines_no_entity_in_the_forking_workspace(mine, tmp_path):
    other = tmp_path / "other"
    init(other, "them/things")
    carrier = block("user/them/carrier", files=["rider.yaml", "rider.js"])
    write_files(other / "entities", carrier | block("user/them/rider"))
    workspace = scellis.Workspace(mine)
    workspace.add(path=other)
    before = contents(mine)
    assert "user/them/rider" in refusal(workspace.fork, "user/them/carrier")[0].message
    assert contents(mine) == before and not (mine / "entities").exists()


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        (["neg", "core/neg"], "input"),
        (["neg", "user/core/neg"], "input"),
        (["neg", "user/acts/softsign"], "conflict"),
        (["absent"], "unresolved"),
    ],
)
def test_a_refused_fork_writes_nothing(user, tmp_path, arguments, code):
    library = copy_of(FIXTURES / "activations", tmp_path)
    assert user.is_refused(library, "fork", *arguments)[0]["code"] == code


def test_a_record_in_the_workspace_can_not_take_a_core_name(mine):
    workspace = scellis.Workspace(mine)
    workspace.fork("neg")
    edit(mine / "entities/neg.yaml", "name: user/me/neg", "name: core/neg")
    assert "would shadow core" in refusal(workspace.check)[0].message


def test_every_core_op_forks_and_gives_the_same_outputs(mine):
    """On the oracle. `scripts/check-core` proves them all, and compares them on the device."""
    with scellis.Workspace(mine, device="reference") as workspace:
        forks = {op.pin: workspace.fork(op.pin).pin for op in core_ops()}
        assert len(forks) >= 60 and set(forks.values()) <= workspace.lock().entities.keys()
        for op in core_ops():
            assert_same_outputs(workspace, op, forks[op.pin])


def test_forks_prove_and_give_the_same_outputs_on_the_device(adapter):
    command = [sys.executable, FIXTURES.parent / "scripts/check-core", "silu", "transpose"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0 and "2 forks" in done.stdout, done.stderr


def test_a_fork_calls_the_core_version_that_its_origin_does(mine, monkeypatch):
    body = "return ctx.tensor.neg(ctx.tensor.abs(x));\n"
    write_files(mine / "entities", block("user/me/old", body=body))
    with scellis.Workspace(mine, device="reference") as workspace:
        with monkeypatch.context() as patch:  # as if core had a second `neg`
            newer = SimpleNamespace(newest=core().newest | {"core/neg": "core/neg@2"})
            patch.setattr(forking, "core", lambda: newer)
            workspace.fork("user/me/old", "copy")
        copied = (mine / "entities/copy.js").read_text()
        assert copied == 'return ctx.op("core/neg@1", ctx.tensor.abs(x));\n'
        assert workspace.run("user/me/copy", x=3) == -3
