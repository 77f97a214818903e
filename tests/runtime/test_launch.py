"""These kernels are the tests' own and all end, so they run in this process."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scellis.entities.calls.binding import TensorType, bind
from scellis.entities.schema.kernel_fields import Recipe
from scellis.runtime.abi import Shader
from scellis.runtime.kernels.guarded import Guarded
from scellis.runtime.values import DTYPE_OF

from support.authoring import refusal
from support.closures import closure_from
from support.running import elementwise_kernel, kernel, op, pin

ALONG = {"dtype": ["f32"], "shape": ["...", {"name": "N", "axis": "axis"}]}
ROWS = {"dtype": ["f32"], "shape": ["...", "N"]}
OPS = {
    **op("twice", "out = 2 * x"),
    **op(
        "flip", "out[..., n] = x[..., N - 1 - n]", taxonomy="webir.op.layout",
        tolerance={"class": "exact"}, attrs=[{"name": "axis", "type": "int"}],
        inputs=[{"name": "x", **ALONG}], outputs=[{"name": "out", **ALONG}],
    ),
    **op(
        "shift", "out[..., n] = x[..., n] + y[..., n] + bias[n]", taxonomy="webir.op.stencil",
        inputs=[{"name": "x", **ROWS}, {"name": "y", **ROWS},
                {**ROWS, "name": "bias", "shape": ["N"]}],
        outputs=[{"name": "out", **ROWS}],
    ),
}  # fmt: skip
FLIP = elementwise_kernel("x[i - i % p.N + p.N - 1u - i % p.N]")
SHIFT = elementwise_kernel("x[i] + y[i] + bias[i % p.N]").replace("(2)", "(4)").replace(
    "(1)", "(3)"
) + "".join(
    f"@group(0) @binding({slot}) var<storage, read> {name}: array<f32>;\n"
    for slot, name in ((1, "y"), (2, "bias"))
)


@pytest.fixture(scope="module")
def launch(adapter, tmp_path_factory):
    from scellis.runtime.adapters import open_device

    gpu = open_device(adapter)
    real = gpu.limits
    closure = closure_from(tmp_path_factory.mktemp("ops"), OPS)

    def launch(stem, source, arrays, attrs=None, *, limits=None, dispatch=None, guarded=True):
        record = closure.nodes[pin(stem)].entity.record
        types = {name: TensorType(DTYPE_OF[a.dtype], a.shape) for name, a in arrays.items()}
        gpu.limits = real._replace(**limits or {})
        try:
            shader, binding = Shader(source, Recipe(dispatch=dispatch)), bind(record, types, attrs)
            ready = Guarded(gpu, record, shader, binding, arrays, "k.wgsl")
            return (ready.run() if guarded else ready.unguarded())["out"]
        finally:
            gpu.limits = real

    return launch


def ramp(*shape):
    return np.arange(np.prod(shape, dtype=int), dtype=np.float32).reshape(shape)


SHAPES = st.lists(st.integers(1, 9), min_size=1, max_size=4)
SMALL_LIMITS = st.fixed_dictionaries(
    {"workgroups": st.sampled_from([1, 3, 65535]), "binding": st.sampled_from([1024, 2**27])}
)


@given(SHAPES, st.data(), SMALL_LIMITS)
def test_axes_move_however_the_work_is_cut(launch, shape, data, limits):
    axis, x = data.draw(st.integers(-len(shape), len(shape) - 1)), ramp(*shape)
    got = launch("flip", FLIP, {"x": x}, {"axis": axis}, limits=limits)
    np.testing.assert_array_equal(got, np.flip(x, axis), strict=True)


@given(SHAPES, st.data(), SMALL_LIMITS)
def test_inputs_broadcast_however_the_work_is_cut(launch, shape, data, limits):
    def operand():
        batch = [data.draw(st.sampled_from([1, size])) for size in shape[:-1]]
        return ramp(*batch[data.draw(st.integers(0, len(batch))) :], shape[-1])

    arrays = {"x": operand(), "y": operand() * 1000, "bias": ramp(shape[-1]) / 16}
    got = launch("shift", SHIFT, arrays, limits=limits)
    np.testing.assert_array_equal(got, sum(arrays.values()), strict=True)


def test_a_stated_dispatch_is_cut_too(launch):
    source = kernel("if (i < p.N) { out[id.y * p.N + i] = x[id.y * p.N + p.N - 1u - i]; }")
    x, options = ramp(70_001, 3), {"dispatch": ("(N + 63) / 64", "batch")}
    np.testing.assert_array_equal(
        launch("flip", source, {"x": x}, {"axis": 1}, **options), x[:, ::-1]
    )


def test_work_past_the_real_limits_of_a_dispatch_and_a_binding(launch):
    x = ramp(2**25 + 77)
    assert (launch("twice", elementwise_kernel("2 * x[i]"), {"x": x}, guarded=False) == 2 * x).all()


def test_a_row_that_cannot_be_cut_is_refused(launch):
    arguments = "flip", FLIP, {"x": ramp(2, 300)}, {"axis": 1}
    (problem,) = refusal(launch, *arguments, limits={"binding": 1024})
    assert problem.code == "limit" and "1,200 bytes" in problem.message


def test_an_empty_tensor_never_reaches_a_kernel(launch):
    (problem,) = refusal(launch, "twice", elementwise_kernel("x[i]"), {"x": ramp(0)})
    assert "empty" in problem.message


@pytest.mark.parametrize(
    "source",
    [elementwise_kernel("6.0"), kernel("if (i < arrayLength(&out)) { out[i] = 2 * x[i]; }")],
)
def test_a_kernel_need_not_use_every_binding(launch, source):
    assert launch("twice", source, {"x": np.float32([3])}) == [6]


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (kernel("out[i] = 2 * x[i];"), "wrote out[5], past the end"),
        (kernel("if (i + 1u < p.outNumel) { out[i] = 2 * x[i]; }"), "never wrote out[4]"),
    ],
)
def test_guards_catch_stray_and_missing_writes(launch, source, cause):
    (problem,) = refusal(launch, "twice", source, {"x": ramp(5)})
    assert problem.code == "conformance" and cause in problem.message


def test_a_compile_error_has_its_line(launch):
    (problem,) = refusal(launch, "twice", elementwise_kernel("typo"), {"x": ramp(1)})
    assert (problem.code, problem.file, problem.line) == ("failed", "k.wgsl", 8)
    assert "typo" in problem.message and "\n" not in problem.message


def test_a_kernel_that_could_write_its_input_is_refused(launch):
    source = kernel("x[i] = 0; out[i] = 0;").replace("read> x", "read_write> x")
    (problem,) = refusal(launch, "twice", source, {"x": ramp(1)})
    assert "ABI" in problem.message and "<storage, read>" in problem.message
