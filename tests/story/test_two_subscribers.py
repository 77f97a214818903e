"""One kernel, two vendors: what one driver gets wrong is held back until the author mends it."""

import os
import shlex
import subprocess
import time
from contextlib import ExitStack, contextmanager

import pytest

from support.closures import write_files
from support.commands import SCELLIS, User, lock_of
from support.drivers import driver_files
from support.registries import running_registry

MISH, PACK = "user/ada/mish", "ada/activations"
LEVELS = {"llvmpipe": 3, "swiftshader": 4}
# exp(x) overflows above 88.72. Mesa's tanh takes what comes of that for 1, SwiftShader's for NaN.
NAIVE = "out[i] = tanh(log(exp(a[i]) + 1.0)) * a[i];"
STABLE = "let e = exp(min(a[i], 20.0)); let n = e * (e + 2.0); out[i] = a[i] * (n / (n + 2.0));"
KERNEL = """
@group(0) @binding(0) var<storage, read> a: array<f32>;
@group(0) @binding(1) var<storage, read_write> out: array<f32>;
@group(0) @binding(2) var<uniform> p: Params;
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) gid: vec3<u32>) {
  let i = gid.x;
  if (i < p.outNumel) { BODY }
}
"""
OWN_MISH = {
    "scellis.toml": f'[pack]\nname = "{PACK}"\nversion = 1\nsummary = "Mish"\nlicense = "MIT"\n',
    "entities/mish.ref": "out = tanh(softplus(a)) * a\n",
    "entities/mish_f32.wgsl": KERNEL.replace("BODY", NAIVE),
    "entities/mish.yaml": f"""
        name: {MISH}
        version: 1
        summary: Mish
        taxonomy: webir.op.elementwise
        inputs: [{{ name: a, dtype: [f32], shape: ["..."] }}]
        outputs: [{{ name: out, dtype: [f32], shape: ["..."] }}]
        tolerance: {{ class: tight }}
        determinism: {{ prod: deterministic_within_tolerance }}
        gradients: {{ kind: none, reason: Only the kernel matters here }}
        kernels: {{ forward: [{{ id: {MISH}_f32, when: {{ dtype: f32 }} }}] }}
    """,
}


@pytest.fixture
def workspace(request, tmp_path):
    """The example, or where that is absent, an op with the same fault."""
    try:
        example = request.getfixturevalue("shared") / "examples/ada"
    except pytest.skip.Exception:
        return write_files(tmp_path / "ada", OWN_MISH)
    files = (path for path in example.rglob("*") if path.is_file())
    return write_files(
        tmp_path / "ada", {path.relative_to(example): path.read_bytes() for path in files}
    )


@contextmanager
def subscriber(name, registry, folder):
    """`relay work` on a machine that has this driver alone."""
    vendor = User(folder / name, registry)
    key = vendor.does(folder, "key", "new", name)["key"]
    follow = ("--identity", key, "--owner", "ada", "--level", LEVELS[name])
    vendor.does(folder, "registry", "subscribe", name, *follow, "--data", folder / "data")
    machine = {"SCELLIS_HOME": str(vendor.home), "SCELLIS_REGISTRY": registry}
    command = [SCELLIS, "relay", "work", "--interval", "0.2"]
    environment = os.environ | machine | {"VK_DRIVER_FILES": driver_files(name)}
    with subprocess.Popen(command, cwd=folder, env=environment) as process:
        try:
            yield process
        finally:
            process.terminate()


def results(registry, pack, workers):
    """Each subscriber's outcome, once both have reported."""
    deadline = time.monotonic() + 200
    while True:
        jobs = registry.request("GET", f"/v1/relay/jobs?pack={pack}&limit=2").json()["jobs"]
        if all(job["reported"] for job in jobs):
            for seen in (job["vouched"] for job in jobs):
                seconds = seen["completed"] - seen["dispatched"]
                print(f"{seen['subject']}: {seen['subscriber']} reported after {seconds:.1f} s")
            return {job["vouched"]["subscriber"]: job["reported"]["outcome"] for job in jobs}
        assert time.monotonic() < deadline and all(each.poll() is None for each in workers), jobs
        time.sleep(0.1)


def test_the_naive_mish_is_held_back_and_the_stable_form_is_taken(workspace, tmp_path):
    mesa, google = ({"VK_DRIVER_FILES": driver_files(name)} for name in LEVELS)
    with ExitStack() as stack:
        registry = stack.enter_context(running_registry(tmp_path / "data", env=mesa))
        workers = [stack.enter_context(subscriber(name, registry, tmp_path)) for name in LEVELS]
        ada, kim = User(tmp_path / "home-ada", registry), User(tmp_path / "home-kim", registry)
        app = write_files(tmp_path / "app", {"scellis.toml": ""})
        ada.does(workspace, "key", "new", "ada")
        ada.does(workspace, "lock")

        printed = ada.call(workspace, "publish", **mesa).stdout
        assert "Held back from new locks" in printed and "`swiftshader`" in printed
        outcomes = results(registry, f"{PACK}@1", workers)
        assert outcomes == {"llvmpipe": "passed", "swiftshader": "failed"}
        refusals = kim.is_refused(app, "add", MISH)
        assert all("swiftshader" in each["message"] for each in refusals)

        checks = ada.does(workspace, "relay", "status")["checks"]
        (red,) = [each for each in checks if each["holds"]]
        (command,) = red["reproduce"]
        assert "--device vulkan-swiftshader" in command and " -k " in command
        assert "SwiftShader" in red["reported"]["device"]
        _, *reproduce = shlex.split(command)
        (failure,) = ada.is_refused(workspace, *reproduce, **google)
        assert failure["code"] == "conformance" and "is nan" in failure["message"]

        (workspace / "entities/mish_f32.wgsl").write_text(KERNEL.replace("BODY", STABLE))
        ada.does(workspace, "bump")
        trial = ada.does(workspace, "publish", "--candidate", **mesa)
        assert set(results(registry, trial["pack"], workers).values()) == {"passed"}
        assert registry.request("GET", f"/v1/entities/{MISH}@2").status == 404

        assert ada.does(workspace, "publish", **mesa)["digest"] == trial["digest"]
        assert set(results(registry, f"{PACK}@2", workers).values()) == {"passed"}
        kim.does(app, "add", MISH)
        assert lock_of(app)[MISH]["version"] == 2
