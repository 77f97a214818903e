"""`verified` comes from the registry's own proofs, never from a Pack's receipts."""

import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
import psutil
import pytest

from scellis.packs.manifest import PackMeta
from scellis.packs.pack import build_pack
from scellis.proofs.obligations import obligations
from scellis.proofs.receipts import Receipt, Receipts
from scellis.registry.admin.tier_grants import grant
from scellis.registry.ledger.data import open_log
from scellis.registry.server import claims, reviews
from scellis.registry.server.publishing import commit_pack

from support.closures import closure_from
from support.packing import KEY, enter
from support.registries import client, refused, running_registry

RECORD = """
name: user/ada/{name}
version: 1
summary: Doubles
taxonomy: webir.op.elementwise
inputs: [{{name: a, dtype: [f32], shape: ["..."]}}]
outputs: [{{name: out, dtype: [f32], shape: ["..."]}}]
tolerance: {{class: tight}}
determinism: {{prod: deterministic}}
gradients: {{kind: none, reason: A test}}
kernels: {{forward: [{{id: user/ada/{name}_f32{dispatch}}}]}}
"""
KERNEL = """
@group(0) @binding(0) var<storage, read> a: array<f32>;
@group(0) @binding(1) var<storage, read_write> out: array<f32>;
@group(0) @binding(2) var<uniform> params: Params;
fn spin(start: f32) -> f32 {
  var x = start;
  while (x != 0.125) { x = sin(x) + 3.0; }
  return x;
}
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
  let factor = FACTOR;
  if (id.x < params.outNumel) { out[id.x] = factor * a[id.x]; }
  if (factor == 0.125) { out[0] = factor; }
}
"""


def claimed_pack(folder, name, factor, dispatch=""):
    """A Pack whose receipts say that all passed, though nothing was run."""
    files = {
        f"{name}.yaml": RECORD.format(name=name, dispatch=dispatch),
        f"{name}.ref": "out = 2 * a",
        f"{name}_f32.wgsl": KERNEL.replace("FACTOR", factor),
    }
    closure = closure_from(folder / name, files)
    receipts = [
        Receipt(obligation=each, device=None, runner="a claim", outcome="passed")
        for each in obligations(closure, closure.nodes)
    ]
    meta = PackMeta(name=f"ada/{name}", version=1, summary="A test", license="MIT")
    return build_pack(meta, closure, closure.nodes, {}, receipts, KEY)


def test_only_a_right_kernel_is_verified_and_only_it_runs(adapter, tmp_path, home):
    with running_registry(tmp_path / "data", workers=2) as url:
        right = client(url, home).publish(claimed_pack(tmp_path, "right", "2.0"))
        wrong = client(url, home).publish(claimed_pack(tmp_path, "wrong", "3.0"))
        assert (set(right.tiers.values()), right.notes) == ({"verified"}, {})
        assert (set(wrong.tiers.values()), set(wrong.notes)) == ({"community"}, set(wrong.tiers))
        assert "fails its proof" in wrong.notes["user/ada/wrong@1"]
        for name in ("right", "wrong"):
            request = {"ref": f"user/ada/{name}@1", "inputs": {"a": [1.5, -2]}}
            answer = url.request("POST", "/v1/run", request).json()
            np.testing.assert_array_equal(answer["outputs"]["out"]["data"], [3, -4])
            assert (answer["calls"][0]["kernel"] == f"user/ada/{name}_f32") == (name == "right")


def test_proofs_resume_after_a_restart_and_a_warm_client_learns_of_it(adapter, tmp_path, home):
    pack, pin = claimed_pack(tmp_path, "right", "2.0"), "user/ada/right@1"
    with closing(open_log(tmp_path / "data")) as log:
        commit_pack(pack, log)
    with running_registry(tmp_path / "data") as url:
        client(url, home).closures({pin: "community"}, [])
        while url.request("GET", "/v1/packs/ada/right@1?wait=true").json()["pending"]:
            pass
        found = client(url, home).closures({pin: "verified"}, [])
        assert found.releases[pin].tiers == ("community", "verified")


def test_an_endless_shader_ends_at_the_limit_and_holds_up_nothing(adapter, tmp_path):
    # Some drivers cut each invocation's loops short, so there are very many invocations.
    pack = claimed_pack(tmp_path, "endless", "spin(a[0])", ", dispatch: [65535, 256]")
    with closing(open_log(tmp_path / "data")) as log:
        commit_pack(pack, log)
    with running_registry(tmp_path / "data", run_seconds=2) as url:
        request = {"ref": "user/ada/endless", "inputs": {"a": [1]}}
        assert url.request("POST", "/v1/run", request).json()["errors"][0]["code"] == "limit"
        assert url.request("GET", "/v1/entities/user/ada/endless").json()["trust"] == "community"
        workers = psutil.Process(url.process.pid).children(recursive=True)
        assert url.stop() == 0
        assert psutil.wait_procs(workers, timeout=5)[1] == []


@pytest.fixture
def replica(tmp_path, monkeypatch):
    """Starts one more on the same storage, with an index and receipts of its own."""
    monkeypatch.setattr(reviews, "LOOK_SECONDS", 0.05)
    open_log(tmp_path / "data").close()
    with ExitStack() as stack:

        def start():
            folder = Path(tempfile.mkdtemp(dir=tmp_path))
            for name in ("storage", "registry.key"):
                (folder / name).symlink_to(tmp_path / "data" / name)
            log = stack.enter_context(closing(open_log(folder)))
            return log, stack.enter_context(closing(reviews.Reviews(log, Receipts(folder / "r"))))

        yield start


def settled(queue, pack):
    deadline = time.monotonic() + 120
    while (review := queue.status(pack)).pending:
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return review.notes


def claims_of(log, pack):
    return claims.Claims(log.storage, pack.digest)


def test_replicas_share_one_review_and_its_verdict(adapter, tmp_path, replica, monkeypatch):
    reviewed, prove = [], reviews.Reviews._prove
    monkeypatch.setattr(
        reviews.Reviews, "_prove", lambda *given: reviewed.append(given[2]) or prove(*given)
    )
    replicas = [replica() for _ in range(3)]
    for name, factor in (("right", "2.0"), ("wrong", "3.0")):
        enter(replicas[0][0], claimed_pack(tmp_path, name, factor))
    for log, queue in replicas:
        assert settled(queue, "ada/right@1") == {}
        assert log.view().release("user/ada/right@1").tiers == ("community", "verified")
        assert "fails its proof" in settled(queue, "ada/wrong@1")["user/ada/wrong@1"]
    log, late = replica()
    assert late.status("ada/wrong@1") == replicas[0][1].status("ada/wrong@1")
    while log.view().unproven_packs(1):
        time.sleep(0.02)
    assert sorted(reviewed) == ["ada/right@1", "ada/wrong@1"]
    late.request("ada/wrong@1")
    assert settled(late, "ada/wrong@1") and len(reviewed) == 3


def test_another_takes_over_from_a_killed_one_and_spares_a_grant(adapter, tmp_path, replica):
    pack, data = claimed_pack(tmp_path, "right", "2.0"), tmp_path / "data"
    script = (
        "import sys, time; from scellis.registry.ledger import data;"
        "from scellis.registry.server import claims, reviews;"
        "claims.LEASE_SECONDS = 1; reviews.Reviews._prove = lambda *_: time.sleep(600);"
        "reviews.Reviews(data.open_log(sys.argv[1]), None); sys.stdin.read()"
    )
    with closing(open_log(data)) as log:
        enter(log, pack)
        grant(log, "user/ada/right@1", "unverified", "a test")
        with subprocess.Popen(
            [sys.executable, "-P", "-c", script, data], stdin=subprocess.PIPE
        ) as holder:
            while len(list(log.storage.keys("reviews"))) < 2:  # It has renewed its claim.
                assert holder.poll() is None
                time.sleep(0.02)
            holder.kill()
        assert not claims_of(log, pack).last.over
    log, queue = replica()
    assert settled(queue, "ada/right@1") == {}
    assert log.view().release("user/ada/right_f32@1").tiers == ("community", "verified")
    assert log.view().release("user/ada/right@1").tiers == ("community", "unverified")
    assert replica()[0].view().unproven_packs(1) == []


def test_a_replica_without_an_adapter_waits_for_others_or_says_so(tmp_path, replica, monkeypatch):
    monkeypatch.setattr(reviews, "list_profiles", list)
    (log, queue), pack = replica(), claimed_pack(tmp_path, "right", "2.0")
    enter(log, pack)
    queue.request("ada/right@1")
    assert "no WebGPU adapter" in settled(queue, "ada/right@1")["user/ada/right@1"]
    assert log.view().release("user/ada/right@1").tiers == ("community",)
    assert claims_of(log, pack).take()
    assert queue.status("ada/right@1").pending


def test_a_full_queue_refuses_more_proofs(tmp_path, replica, monkeypatch):
    monkeypatch.setattr(reviews, "BACKLOG", 1)
    first, second = (claimed_pack(tmp_path, name, "2.0") for name in ("first", "second"))
    log, queue = replica()
    queue.check_room(first)
    assert claims_of(log, first).take()
    enter(log, first)
    with refused("limit", "can wait"):
        queue.check_room(second)
