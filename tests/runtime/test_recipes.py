"""The kernels of fixtures/abi, proven and run. They all end, so some run in this process."""

import numpy as np
import pytest
from msgspec import convert
from msgspec.structs import replace

import scellis
from scellis.entities.calls.binding import TensorType, bind
from scellis.entities.kernels.recipes import admits, recipe_of
from scellis.entities.schema.kernel_fields import Recipe, When
from scellis.proofs.admission import Admitter
from scellis.proofs.cases.extents import extent_of
from scellis.proofs.cases.schedule import Schedule
from scellis.proofs.catalogue import job_for
from scellis.proofs.obligations import kernel_obligation, obligations
from scellis.proofs.prover import Prover
from scellis.proofs.receipts import Receipts, problems_of
from scellis.runtime.abi import Shader
from scellis.runtime.kernels.guarded import Guarded
from scellis.runtime.values import DTYPE_OF

from support.authoring import FIXTURES, refusal
from support.closures import closure_of
from support.ops import make_op

RANDOM = np.random.default_rng(6)
X, ROW = (RANDOM.standard_normal(shape, np.float32) for shape in ((3, 7, 300), 300))
WHOLE = RANDOM.integers(0, 2**32, X.shape, np.uint32)
CALLS = {
    "affine": ({"x": X, "gain": ROW}, X * ROW / np.sqrt(300) + 0.25),
    "histogram": ({"x": WHOLE}, (WHOLE[..., None] % 16 == np.arange(16)).sum(axis=-2)),
    "row_sum": ({"x": X}, X.sum(axis=-1)),
    "transposed": ({"x": X[..., :70]}, X[..., :70].swapaxes(-1, -2)),
    "step": ({"weights": ROW, "slope": X}, ROW - X / 2),
    "row_peak": ({"x": X}, abs(X).max(axis=-1)),
    "gated": ({"x": X, "gate": ROW}, X * ROW),
    "halved": ({"x": X}, X / 2),
}


@pytest.fixture(scope="module")
def closure():
    return closure_of(FIXTURES / "abi")


@pytest.fixture
def gpu(adapter):
    from scellis.runtime.adapters import open_device

    gpu = open_device(adapter)
    real = gpu.limits
    yield gpu
    gpu.limits = real


def pair(closure, stem):
    op = closure.nodes[f"user/abi/{stem}@1"].entity
    (use,) = op.uses.values()
    return op, closure.nodes[use.pin].entity


def bound(op, arrays, attrs=None):
    types = {name: TensorType(DTYPE_OF[each.dtype], each.shape) for name, each in arrays.items()}
    return bind(op, types, attrs)


def launch(gpu, closure, stem, arrays=None, change=("", ""), **fields):
    (op, kernel), arrays = pair(closure, stem), arrays or CALLS[stem][0]
    recipe = replace(recipe_of(op, kernel, None), **fields)
    shader = Shader(kernel.source(closure.read).replace(*change), recipe)
    outputs = Guarded(gpu, op.as_op, shader, bound(op.as_op, arrays), arrays).run()
    return next(iter(outputs.values()))


def test_each_kernel_proves_and_serves_the_calls_that_it_admits(adapter, closure):
    with scellis.Workspace(FIXTURES / "abi", device="webgpu") as workspace:

        def run(stem, inputs):
            result = workspace.load(f"user/abi/{stem}").execute(inputs, {})
            assert not result.notes
            return result.calls[0].kernel, next(iter(result.outputs.values()))

        for stem, (inputs, want) in CALLS.items():
            served, got = run(stem, inputs)
            runs = stem != "row_peak" or "subgroups" in adapter.features
            assert served == (pair(closure, stem)[1].record.name if runs else "generated")
            np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-5)
        served, got = run("halved", {"x": ROW[:7]})
        assert served == "generated" and (got == ROW[:7] / 2).all()


@pytest.mark.parametrize("limits", [{"workgroups": 19}, {"binding": 2048}], ids=str)
@pytest.mark.parametrize("stem", CALLS)
def test_any_kernel_is_cut_to_the_limits(gpu, adapter, closure, stem, limits):
    if stem == "row_peak" and "subgroups" not in adapter.features:
        pytest.skip("the device has no subgroups")
    gpu.limits = gpu.limits._replace(**limits)
    np.testing.assert_allclose(launch(gpu, closure, stem), CALLS[stem][1], rtol=1e-4, atol=1e-5)


def test_a_piece_that_breaks_a_condition_is_never_launched(gpu, closure):
    gpu.limits = gpu.limits._replace(binding=1024)
    when = When(where=("outNumel % 300 == 0",))
    (problem,) = refusal(launch, gpu, closure, "halved", when=when)
    assert "breaks `outNumel % 300 == 0`" in problem.message


def test_only_what_has_a_start_holds_zeros_in_a_proof(gpu, closure):
    (problem,) = refusal(launch, gpu, closure, "histogram", {"x": WHOLE * 0}, start={})
    assert "never wrote counts[1]" in problem.message
    adding = ("group.x] = total", "group.x] += total")
    got = launch(gpu, closure, "row_sum", change=adding, start={"partial": 0})
    np.testing.assert_allclose(got, CALLS["row_sum"][1], atol=1e-4)
    stale = ("out[id.x] = total", "out[id.x] = f32(bitcast<u32>(partial[0]) == 0u)")
    passes = recipe_of(*pair(closure, "row_sum"), None).passes[1:]
    assert not launch(gpu, closure, "row_sum", change=stale, passes=passes).any()


def test_passes_may_swap_their_buffers_and_have_their_own_overrides(gpu):
    source = """enable f16;
        @group(0) @binding(0) var<storage> before: array<f16>;
        @group(0) @binding(1) var<storage, read_write> after: array<f16>;
        override ADDED: f32; override WIDTH = 2u; override DOUBLED = false;
        @compute @workgroup_size(WIDTH) fn add(@builtin(global_invocation_id) id: vec3u) {
            if (id.x < 3u) { after[id.x] = before[id.x] * f16(1 + i32(DOUBLED)) + f16(ADDED); }
        }"""

    def add(before, after, **overrides):
        slots = [{"binding": 0, "buffer": before}, {"binding": 1, "buffer": after}]
        return {"entry": "add", "bindings": slots, "overrides": overrides}

    fields = {
        "scratch": [{"name": "t", "dtype": "f16", "size": "N"}],
        "start": {"t": "x"},
        "overrides": {"ADDED": "N / 2"},
        "passes": [
            add("t", "out", WIDTH=1),
            add("out", "t", DOUBLED="N > 2"),
            add("t", "out", ADDED=9),
        ],
    }
    op, arrays = make_op({"x": ["N"]}, ["N"], dtype="f16"), {"x": np.float16([1, 2, 3])}
    shader = Shader(source, convert(fields, Recipe))
    got = Guarded(gpu, op, shader, bound(op, arrays), arrays).run()
    assert got["out"].tolist() == [15.5, 17.5, 19.5]


def test_an_f16_output_of_odd_length_can_start_as_a_copy(gpu):
    source = """enable f16;
        @group(0) @binding(1) var<storage, read_write> out: array<f16>;
        @compute @workgroup_size(1) fn main() { out[0] = 9; }"""
    op, arrays = make_op({"x": ["N"]}, ["N"], dtype="f16"), {"x": np.float16([1, 2, 3])}
    shader = Shader(source, Recipe(start={"out": "x"}))
    got = Guarded(gpu, op, shader, bound(op, arrays), arrays).run()
    assert got["out"].tolist() == [9, 2, 3]


def test_the_device_reads_a_uniform_as_it_was_packed(gpu):
    source = """enable f16;
        struct Inner { a: f16, @size(12) b: i32, c: vec3f }
        struct All { h: vec3h, m: mat2x3f, rows: array<vec4u, 2>, inner: Inner, last: f32 }
        @group(1) @binding(0) var<uniform> u: All;
        @group(0) @binding(0) var<storage, read_write> out: array<f32>;
        @compute @workgroup_size(1) fn main() {
            out[0] = f32(u.h.z); out[1] = u.m[1].y; out[2] = f32(u.rows[1].w);
            out[3] = f32(u.inner.a); out[4] = f32(u.inner.b); out[5] = u.inner.c.z; out[6] = u.last;
        }"""
    uniform = {
        "h": [0, 0, 1.5],
        "m": [[0, 0, 0], [0, "N / 2", 0]],
        "rows": [[0] * 4, [0, 0, 0, "N / 2"]],
        "inner": {"a": 1e6, "b": "-N", "c": [0, 0, "2 ** N"]},
        "last": "where(N > 7, 1 / 0, 6)",
    }
    slots = [{"binding": 0, "buffer": "out"}, {"group": 1, "binding": 0, "uniform": uniform}]
    op, arrays = make_op({"x": ["N"]}, ["N"]), {"x": ROW[:7]}
    shader = Shader(source, convert({"bindings": slots, "dispatch": [1]}, Recipe))
    got = Guarded(gpu, op, shader, bound(op, arrays), arrays).run()
    assert got["out"].tolist() == [1.5, 3.5, 3, np.inf, -7, 128, 6]


@pytest.mark.parametrize("stem", ["gated", "halved"])
def test_a_proof_has_only_admitted_cases_and_loses_no_regime(closure, stem):
    op, kernel = pair(closure, stem)
    own, generated = (
        Schedule(job_for(closure, kernel_obligation(op, each, "f32"), None)).cases
        for each in (kernel, None)
    )
    assert all(admits(recipe_of(op, kernel, "f32").when, case.binding, ()) for case in own)
    assert {case.regime for case in own} == {case.regime for case in generated} | {"offset"}
    assert kernel_obligation(op, None, "f32") in obligations(closure, [op.pin])


def test_a_large_call_proves_nothing_of_one_with_another_override(closure):
    op, kernel = pair(closure, "transposed")
    large, alike, other = (
        extent_of(op.as_op, bound(op.as_op, {"x": X[..., :width]}), recipe_of(op, kernel, "f32"))
        for width in (300, 65, 64)
    )
    assert large.holds(alike) and not large.holds(other)


def test_a_kernel_whose_feature_is_missing_is_neither_run_nor_failed(adapter, closure, tmp_path):
    op, kernel = pair(closure, "row_peak")
    binding, when = bound(op.as_op, {"x": X}), recipe_of(op, kernel, "f32").when
    assert admits(when, binding, ["subgroups"]) and not admits(when, binding, ["shader-f16"])
    prover = Prover(replace(adapter, features=()), Receipts(tmp_path))
    (receipt,) = prover.discharge(closure, [kernel_obligation(op, kernel, "f32")])
    assert receipt.outcome == "skipped" and not list(problems_of([receipt]))
    assert Admitter(prover).admit(closure, op.pin, kernel.pin, binding).refusal
