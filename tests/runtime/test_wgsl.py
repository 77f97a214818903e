"""Generated kernels against the oracle, on the real device."""

import numpy as np
import pytest

from scellis.entities.grammar.formula import ARITY
from scellis.runtime.adapters import open_device
from scellis.runtime.dtypes import NUMPY_DTYPES
from scellis.runtime.kernels.guarded import Guarded
from scellis.runtime.oracle.evaluating import evaluate
from scellis.runtime.wgsl.generator import generate

from support.ops import ANY, bind_arrays, make_op, ports

ROW = ["...", "N"]
SOFTMAX = "let e = exp(x[..., n] - max[n](x[..., n]))\nout[..., n] = e / sum[n](e)"
SPECIALS = [0, -0.0, 1, -1, 2, -2, 0.5, 2.5, -3, 88.5, -88.5, 3e38, np.inf, -np.inf, np.nan]


@pytest.fixture(scope="module")
def both(adapter):
    gpu = open_device(adapter)

    def run(op, text, attrs=None, name="out", **arrays):
        binding = bind_arrays(op, arrays, attrs)
        got = Guarded(gpu, op, generate(op, text, binding), binding, arrays).run()
        return got[name], evaluate(op, text, binding, arrays)[name]

    return run


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def floats(seed):
    rng = np.random.default_rng(seed)
    wide = rng.choice([-1, 1], 4000) * 10 ** rng.uniform(-18, 18, 4000)
    parts = [rng.normal(size=2000), rng.uniform(-100, 100, 2000), 1 + wide[:500] / 1e18, wide]
    return rng.permutation(np.concatenate(parts)).astype(np.float32)


def spelled(name):
    args = ["a", "b", "a + b"][: ARITY[name]]
    if name in {"neg", "pos", "not"}:
        return {"neg": "-a", "pos": "+a", "not": "not a"}[name]
    is_call = name.isidentifier() and name not in {"and", "or"}
    return f"{name}({', '.join(args)})" if is_call else f"a {name} b"


@pytest.mark.parametrize("name", sorted(ARITY))
def test_each_function_is_accurate_from_tiny_to_huge_and_at_special_values(both, name):
    pairs = np.meshgrid(SPECIALS, SPECIALS)
    a, b = (np.append(floats(seed), pairs[seed]).astype(np.float32) for seed in (0, 1))
    got, want = both(make_op({"a": ANY, "b": ANY}), f"out = {spelled(name)}", a=a, b=b)
    with np.errstate(over="ignore"):
        rounded = want.astype(np.float32)
    np.testing.assert_allclose(got, rounded, rtol=1e-5 if name == "pow" else 2e-6, atol=2e-38)


@pytest.mark.parametrize("dtype", ["i32", "u32"])
@pytest.mark.parametrize(
    "text",
    ["a + b", "a * b - 7", "a // b", "a % b", "-a + abs(b) * sign(a)", "max(a, b) + (a < b)"],
)
def test_integers_agree_exactly(both, dtype, text):
    values = np.array([0, 1, -1, 2, -2, 7, -7, 46341, 2**31 - 1, -(2**31)]).astype(
        NUMPY_DTYPES[dtype]
    )
    op = make_op({"a": ANY, "b": ANY}, dtype=dtype)
    np.testing.assert_array_equal(*both(op, f"out = {text}", a=values[:, None], b=values))


@pytest.mark.parametrize("dtype", ["i32", "u32", "bool"])
def test_floats_are_stored_alike_in_other_dtypes(both, dtype):
    op = make_op({"x": ANY}, {"shape": ANY, "dtype": [dtype]})
    np.testing.assert_array_equal(*both(op, "out = x", x=np.float32([*SPECIALS, 2**31, -0.9])))


@pytest.mark.parametrize("shape", [(1,), (300, 1), (3, 5), (2, 4099), (3, 100_003), (70_000, 3)])
def test_softmax_on_short_and_long_rows_with_a_mask(both, shape):
    x = normal(*shape) * 5
    x[..., 1::2] = -np.inf
    np.testing.assert_allclose(*both(make_op({"x": ROW}, ROW), SOFTMAX, x=x), rtol=1e-5)


@pytest.mark.parametrize("length", [16_000, 3_000_000])
def test_long_sums_keep_their_digits_and_their_last_term(both, length):
    x = np.full((2, length), 0.1, np.float32)
    x[1, -1] = 1e4
    np.testing.assert_allclose(
        *both(make_op({"x": ROW}), "out = sum[k](x[..., k])", x=x), rtol=5e-6
    )


def test_f16_accumulates_in_f32(both, adapter):
    if "shader-f16" not in adapter.features:
        pytest.skip("the device has no f16")
    op = make_op({"x": ROW}, dtype="f16")
    got, _ = both(op, "out = sum[k](x[..., k]) / N", x=np.full((2, 4000), 100, np.float16))
    assert got.tolist() == [100, 100]


@pytest.mark.parametrize(
    "text",
    [
        "out[i, j] = x[i, j] / sum[k](abs(x[k, j]))",
        "out[i, j] = sum[k](x[i, k] * max[m](x[m, k] + x[m, j]))",
        "out[i, j] = sum[a < 3, b < 3](where(true, x[i + a - 1, j + b - 1], 0) * (a - b))",
        "out[i, j] = sum[k](where(k <= j, x[i, k], 0)) + prod[k < W // 4](x[0, k])",
        "out[i, j] = x[x[i, j] * 9, (j * 7 - 20) % W] + min[i, j](x[i, j]) + sum[k < -H](1)",
        "out[i, j] = i * j * 100000 * 100000 + H / 2 + 1 / 0 * 0.0 ** 0 * (i > H)",
        "out = x - sum[k < 2](sum[k < 3](x + k) * k)",
    ],
)
def test_indexing_and_nested_reductions(both, text):
    op = make_op({"x": ["H", "W"]}, ["H", "W"])
    np.testing.assert_allclose(*both(op, text, x=normal(19, 23)), rtol=1e-5, atol=1e-5)


def test_reserved_words_optional_inputs_and_several_outputs(both):
    op = make_op(
        {"main": ["...", "type"], "p": {"shape": ["type"], "optional": True}},
        outputs=ports({"var": ANY, "out": ["...", "type"]}, "f32"),
        attrs=[{"name": "filter", "type": "float"}, {"name": "filter_", "type": "bool"}],
    )
    text = "var = sum[k](main[..., k])\nout = main * where(given(p), p, filter) + var + filter_"
    attrs = {"filter": 3, "filter_": True}
    for extra in ({}, {"p": normal(5, seed=1)}):
        for name in ("var", "out"):
            got, want = both(op, text, attrs, name, main=normal(300, 5), **extra)
            np.testing.assert_allclose(got, want, atol=1e-5)


def test_the_text_depends_on_no_size():
    op = make_op({"x": ROW}, ROW)
    shaders = [generate(op, SOFTMAX, bind_arrays(op, {"x": normal(*s)})) for s in [(1,), (9, 70)]]
    assert shaders[0] == shaders[1]
