"""Generated kernels through strides, in tiles, as running totals, and cut into pieces."""

from contextlib import contextmanager

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scellis.runtime.abi import Shader
from scellis.runtime.adapters import open_device
from scellis.runtime.kernels.guarded import Guarded
from scellis.runtime.wgsl.generator import generate
from scellis.runtime.wgsl.launch import GeneratedLaunch

from support.authoring import refusal
from support.ops import ANY, bind_arrays, make_op

ALONG = ["...", {"name": "N", "axis": "axis"}]
MATMUL = make_op({"a": ["...", "M", "K"], "b": ["...", "K", "N"]}, ["...", "M", "N"])
PRODUCT = "out[..., m, n] = sum[k](a[..., m, k] * b[..., k, n])"
NAIVE = """
@group(0) @binding(0) var<storage, read> a: array<f32>;
@group(0) @binding(1) var<storage, read> b: array<f32>;
@group(0) @binding(2) var<storage, read_write> out: array<f32>;
@group(0) @binding(3) var<uniform> p: Params;
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
  if (id.x >= p.outNumel) { return; }
  let row = id.x / p.N;
  var sum = 0.0;
  for (var k = 0u; k < p.K; k++) {
    sum += a[row * p.K + k] * b[(row / p.M * p.K + k) * p.N + id.x % p.N];
  }
  out[id.x] = sum;
}
"""
GRID = make_op({"x": ["H", "W"]}, ["H - 2", "W - 2"])
LAPLACIAN = "out[i, j] = x[i, j+1] + x[i+2, j+1] + x[i+1, j] + x[i+1, j+2] - 4 * x[i+1, j+1]"
SHAPES = st.lists(st.integers(1, 9), min_size=1, max_size=4)
SMALL = st.fixed_dictionaries(
    {"workgroups": st.sampled_from([1, 3, 65535]), "binding": st.sampled_from([1024, 2**27])}
)


@pytest.fixture(scope="module")
def gpu(adapter):
    return open_device(adapter)


@contextmanager
def limited(gpu, **limits):
    real, gpu.limits = gpu.limits, gpu.limits._replace(**limits)
    try:
        yield
    finally:
        gpu.limits = real


def run(gpu, op, text, attrs=None, limits=None, **arrays):
    binding = bind_arrays(op, arrays, attrs)
    with limited(gpu, **limits or {}):
        kernel = generate(op, text, binding)
        return Guarded(gpu, op, kernel, binding, arrays).run()["out"]


def whole(*shape, seed=0):
    """Small integers, whose sums and products are exact in any order."""
    return np.random.default_rng(seed).integers(-4, 5, shape).astype(np.float32)


def operand(data, batch, *sizes, seed):
    own = [data.draw(st.sampled_from([1, size])) for size in batch]
    return whole(*own[data.draw(st.integers(0, len(own))) :], *sizes, seed=seed)


@settings(max_examples=40)
@given(SHAPES, st.data(), SMALL)
def test_operands_broadcast_however_the_work_is_cut(gpu, shape, data, limits):
    a, b = (operand(data, shape, seed=seed) for seed in (1, 2))
    got = run(gpu, make_op({"a": ANY, "b": ANY}), "out = 16 * a + b", limits=limits, a=a, b=b)
    np.testing.assert_array_equal(got, 16 * a + b, strict=True)


@settings(max_examples=40)
@given(st.lists(st.integers(1, 6), min_size=1, max_size=4), st.data(), SMALL)
def test_any_axes_act_as_one_however_the_work_is_cut(gpu, shape, data, limits):
    axes = data.draw(st.sets(st.integers(0, len(shape) - 1), min_size=1, max_size=3))
    op = make_op({"x": ALONG}, ALONG, attrs=[{"name": "axis", "type": "axes"}])
    x, text = whole(*shape), "out[..., n] = x[..., n] - sum[k](x[..., k])"
    got = run(gpu, op, text, {"axis": sorted(axes)}, limits, x=x)
    np.testing.assert_array_equal(got, x - x.sum(tuple(axes), keepdims=True), strict=True)


@settings(max_examples=40)
@given(st.lists(st.integers(1, 3), max_size=2), st.data(), SMALL)
def test_tiles_cover_every_edge_however_the_work_is_cut(gpu, batch, data, limits):
    m, k, n = (data.draw(st.integers(1, most)) for most in (40, 12, 19))
    a, b = operand(data, batch, m, k, seed=1), operand(data, batch, k, n, seed=2)
    np.testing.assert_array_equal(run(gpu, MATMUL, PRODUCT, limits=limits, a=a, b=b), a @ b)


def test_only_a_contraction_that_fills_tiles_gets_them():
    def tiled(m, k, n):
        binding = bind_arrays(MATMUL, {"a": whole(m, k), "b": whole(k, n)})
        return generate(MATMUL, PRODUCT, binding).plans[0].tiled

    assert tiled(9, 70, 9) == ("m", "n")
    assert tiled(1, 70, 1) == tiled(9, 20_000, 9) == ()


def test_a_stencil_past_one_binding_is_cut_along_its_first_dimension(gpu):
    x = whole(90, 31)
    want = x[:-2, 1:-1] + x[2:, 1:-1] + x[1:-1, :-2] + x[1:-1, 2:] - 4 * x[1:-1, 1:-1]
    np.testing.assert_array_equal(run(gpu, GRID, LAPLACIAN, limits={"binding": 1024}, x=x), want)


def test_a_call_that_is_cut_is_proven_at_its_largest_piece(gpu):
    binding = bind_arrays(MATMUL, {"a": whole(5, 7, 8, 8), "b": whole(8, 8)})
    with limited(gpu, binding=1024):
        piece = GeneratedLaunch(gpu, generate(MATMUL, PRODUCT, binding), binding).largest_piece()
    assert (piece.batch, piece.symbols) == ((1, 4), binding.symbols)


def test_a_call_that_fits_only_in_slivers_is_refused(gpu):
    op, text = make_op({"x": ["N"]}, ["N"]), "out[i] = x[i % 2 * (N // 2) + i // 2]"
    (problem,) = refusal(run, gpu, op, text, limits={"binding": 1024}, x=whole(2000))
    assert problem.code == "limit" and "8,000 bytes" in problem.message


def test_a_part_that_reads_more_than_one_binding_is_refused(gpu):
    op, text = make_op({"x": ["H", "W"]}, ["W", "H"]), "out[j, i] = x[i, j]"
    (problem,) = refusal(run, gpu, op, text, limits={"binding": 1024}, x=whole(90, 31))
    assert problem.code == "limit" and "binding" in problem.message


@pytest.mark.parametrize("shape", [(3, 1), (300, 130), (2, 200_003)])
@pytest.mark.parametrize("reverse", [False, True])
def test_a_running_sum_takes_one_pass(gpu, shape, reverse):
    """Mesa 22 would cut a quadratic kernel short on the long rows; others would take minutes."""
    op = make_op({"x": ["...", "N"]}, ["...", "N"], attrs=[{"name": "back", "type": "bool"}])
    text = "out[..., n] = sum[k < where(back, N - n, n + 1)](x[..., where(back, N - 1 - k, k)])"
    x, order = whole(*shape), slice(None, None, -1 if reverse else 1)
    want = x[:, order].cumsum(1)[:, order]
    np.testing.assert_array_equal(run(gpu, op, text, {"back": reverse}, x=x), want)


@pytest.mark.parametrize("length", [50, 20_000])
def test_a_range_that_jumps_about_is_still_right(gpu, length):
    op, x = make_op({"x": ["N"]}, ["N"]), whole(length) + np.arange(length, dtype="f4")
    got = run(gpu, op, "out[n] = max[k < n * 7 % N + 1](x[k])", x=x)
    np.testing.assert_array_equal(got, np.maximum.accumulate(x)[np.arange(length) * 7 % length])


@pytest.fixture
def allocated(gpu, monkeypatch):
    """The size of each buffer that is created."""
    sizes, create = [], gpu.create
    monkeypatch.setattr(gpu, "create", lambda size: sizes.append(size) or create(size))
    return sizes


@pytest.mark.parametrize("authored", [False, True])
@pytest.mark.parametrize(("rows", "size"), [(40, 512), (4000, 32)])
def test_a_broadcast_weight_is_not_copied_for_each_row(gpu, allocated, authored, rows, size):
    arrays = {"a": whole(rows, 1, size), "b": whole(size, size, seed=1)}
    binding = bind_arrays(MATMUL, arrays)
    kernel = Shader(NAIVE) if authored else generate(MATMUL, PRODUCT, binding)
    out = Guarded(gpu, MATMUL, kernel, binding, arrays).unguarded()["out"]
    np.testing.assert_array_equal(out, arrays["a"] @ arrays["b"])
    extra = sum(allocated) - sum(each.nbytes for each in (*arrays.values(), out))
    assert extra <= (2 * 2**20 if authored and size == 32 else 4)  # A copy per row: 16 or 40 MiB.


def test_an_axis_is_not_moved_for_a_generated_kernel(gpu, allocated):
    op, x = make_op({"x": ALONG}, ALONG, attrs=[{"name": "axis", "type": "int"}]), whole(4, 5, 6)
    binding = bind_arrays(op, {"x": x}, {"axis": 1})
    kernel = generate(op, "out[..., n] = x[..., N - 1 - n]", binding)
    out = Guarded(gpu, op, kernel, binding, {"x": x}).unguarded()["out"]
    np.testing.assert_array_equal(out, x[:, ::-1])
    assert allocated == [x.nbytes] * 2
