import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from scellis.engine.kernels import offers
from scellis.engine.run import Engine
from scellis.runtime.devices import choose_device

from support.authoring import block, refusal
from support.running import elementwise_kernel, kernel, op, pin, with_tiers

RIGHT, WRONG = elementwise_kernel("2 * x[i]"), elementwise_kernel("2.01 * x[i]")
# Mesa 22 ends any loop after 65,535 rounds, so this one also has very many workgroups.
ENDLESS = kernel("var a = x[0]; while (a != 0.12345) { a = sin(a) + 3; } out[0] = a;")
X = np.float32([1, 2, 3])


def twice(*sources, **listed):
    forward = [{"id": f"user/t/k{n}", **listed} for n in range(len(sources))]
    files = {f"k{n}.wgsl": source for n, source in enumerate(sources)}
    return (
        op("twice", "out = 2 * x", **{"kernels": {"forward": forward}} if sources else {}) | files
    )


def override(stem, source):
    record = {"name": f"user/t/{stem}", "version": 1, "summary": "A kernel"}
    record |= {"taxonomy": "webir.kernel", "implements": "user/t/twice", "when": {"dtype": "f32"}}
    return {f"{stem}.yaml": json.dumps(record), f"{stem}.wgsl": source}


def test_a_listed_kernel_runs_on_the_device(device, build, adapter):
    closure = build(twice(RIGHT))
    for x in (X, np.arange(24.0).reshape(4, 6).T[::2], np.float32(7)):
        result = device.run(closure, pin("twice"), {"x": x})
        np.testing.assert_array_equal(result.outputs["out"], np.float32(2 * x), strict=True)
        assert (result.device, result.calls[0].kernel, result.notes) == (
            adapter.name,
            "user/t/k0",
            [],
        )


def test_an_empty_tensor_takes_the_oracle(device, build):
    result = device.run(build(twice(RIGHT)), pin("twice"), {"x": np.zeros((0, 2))})
    assert (result.outputs["out"].shape, result.calls[0].kernel) == ((0, 2), "reference")


def test_a_kernel_that_fails_its_proof_never_runs(device, build):
    result = device.run(build(twice(WRONG, elementwise_kernel("typo"))), pin("twice"), {"x": X})
    assert (result.outputs["out"] == 2 * X).all() and result.calls[0].kernel == "generated"
    wrong, broken = result.notes
    assert "user/t/k0" in wrong and "generated kernel ran instead" in wrong and "typo" in broken


def test_an_override_wins_and_lowers_the_tier(device, build):
    closure = build(twice(RIGHT), override("mine", RIGHT))
    closure = with_tiers(closure, twice="official", k0="official", mine="community")
    for each, want in [
        (closure, ("user/t/mine", "community")),
        (replace(closure, overrides=()), ("user/t/k0", "official")),
    ]:
        (call,) = device.run(each, pin("twice"), {"x": X}).calls
        assert (call.kernel, call.trust) == want


def test_an_override_serves_the_versions_that_mean_the_same(build):
    def version(number, reference):
        files = op("twice", reference, version=number)
        return {f"v{number}/{name}": text for name, text in files.items()}

    closures = [build(version(1, "out = 2 * x"), override("mine", RIGHT))]
    closures += [build(version(2, "out = 2 * x")), build(version(3, "out = x + x + 1"))]
    nodes = {name: node for each in closures for name, node in each.nodes.items()}
    closure = replace(closures[0], nodes=nodes)
    firsts = [offers(closure, f"user/t/twice@{number}")[0].name for number in (1, 2, 3)]
    assert firsts == ["user/t/mine", "user/t/mine", "generated"]


def test_a_timeout_bounds_the_proof_of_a_hanging_kernel(device, build):
    closure = build(twice(ENDLESS, dispatch=[65535, 64]))
    (problem,) = refusal(device.run, closure, pin("twice"), {"x": X}, timeout=2)
    assert problem.code == "limit" and "2 s" in problem.message
    assert (device.run(build(twice(RIGHT)), pin("twice"), {"x": X}).outputs["out"] == 2 * X).all()


def test_a_proven_kernel_that_hangs_on_one_value_ends_at_the_time_limit(device, build):
    loop = "if (a == 4321.5) { while (a != 0.12345) { a = sin(a) + 3; } }"
    source = kernel(f"if (i < p.outNumel) {{ var a = x[i]; {loop} out[i] = 2 * a; }}")
    closure, x = build(twice(source)), np.full(4_000_000, 4321.5, np.float32)
    assert device.run(closure, pin("twice"), {"x": -x}).calls[0].kernel == "user/t/k0"
    assert refusal(device.run, closure, pin("twice"), {"x": x}, timeout=0.5)[0].code == "limit"
    assert (device.run(closure, pin("twice"), {"x": X}).outputs["out"] == 2 * X).all()


def test_a_long_chain_of_ops_on_the_device(device, build):
    body = 'for (let n = 0; n < 3000; n++) x = ctx.op("user/t/next", x); return x;'
    closure = build(op("next", "out = x + 1"), block("user/t/main", body=body))
    result = device.run(closure, pin("main"), {"x": X})
    assert (result.outputs["out"] == X + 3000).all() and result.calls[1].kernel == "generated"


def test_threads_share_an_engine(device, build):
    closure = build(twice(RIGHT))
    with ThreadPoolExecutor(8) as pool:
        results = pool.map(lambda n: device.run(closure, pin("twice"), {"x": [n]}), range(64))
        assert [each.outputs["out"][0] for each in results] == list(range(0, 128, 2))


def test_a_device_is_chosen_by_name(adapter):
    assert choose_device(adapter.name) == adapter
    (problem,) = refusal(choose_device, "abacus")
    assert problem.code == "input" and adapter.name in problem.hint


@pytest.mark.skipif(sys.platform != "linux", reason="hides drivers in Linux's way")
def test_without_an_adapter(build, tmp_path, monkeypatch):
    for variable in ("VK_DRIVER_FILES", "VK_ICD_FILENAMES", "__EGL_VENDOR_LIBRARY_FILENAMES"):
        monkeypatch.setenv(variable, str(tmp_path / "none.json"))
    closure, auto, webgpu = (
        build(twice(RIGHT)),
        *(Engine(name, receipts=tmp_path) for name in ("auto", "webgpu")),
    )
    result = auto.run(closure, pin("twice"), {"x": X})
    assert (result.outputs["out"] == 2 * X).all() and result.device == "reference"
    assert result.calls[0].kernel == "reference" and "no WebGPU adapter" in result.notes[0]
    assert "mesa-vulkan-drivers" in refusal(webgpu.run, closure, pin("twice"), {"x": X})[0].hint


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_a_run_on_the_device_opens_no_socket_and_prints_nothing(adapter, tmp_path):
    program = """if True:
        import pathlib
        from scellis.engine.run import Engine
        from support.closures import closure_from
        from support.running import op, pin
        folder = pathlib.Path(%r)
        closure = closure_from(folder, op("twice", "out = 2 * x"))
        result = Engine("webgpu", receipts=folder).run(closure, pin("twice"), {"x": 2})
        print(result.calls[0].kernel)
    """ % str(tmp_path)  # noqa: UP031
    trace = ["strace", "-f", "--seccomp-bpf", "-e", "socket,socketpair", "-o", tmp_path / "trace"]
    tests = __file__.rsplit("/", 2)[0]
    done = subprocess.run([*trace, sys.executable, "-c", program], cwd=tests, capture_output=True)
    if done.stderr.startswith(b"strace:"):
        pytest.skip("this machine forbids tracing")
    assert (done.stdout, done.stderr) == (b"generated\n", b"")
    assert "socket" not in (tmp_path / "trace").read_text()
