"""The oracle, and core's references, against NumPy."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes

from scellis.packs.builtins import core
from scellis.runtime.oracle.evaluating import evaluate

from support.ops import bind_arrays, make_op, on_oracle

pytestmark = pytest.mark.filterwarnings("error")


def softmax(x, axis=-1):
    return np.exp(x) / np.exp(x).sum(axis, keepdims=True)


def entity_of(name):
    return core().releases[core().newest[f"core/{name}"]].entity


def run_core(name, *arrays, precision="f64", **attrs):
    entity = entity_of(name)
    op, text = entity.record, entity.source(core().blobs.__getitem__)
    named = {port.name: np.asarray(each) for port, each in zip(op.inputs, arrays, strict=True)}
    return evaluate(op, text, bind_arrays(op, named, attrs), named, precision=precision)["out"]


def normal(*shape, seed=0):
    return np.asarray(np.random.default_rng(seed).normal(size=shape))


def same(got, want):
    np.testing.assert_allclose(got, want, rtol=1e-11, atol=1e-12, strict=True)


@pytest.mark.parametrize("keepdims", [False, True])
@pytest.mark.parametrize("axis", [None, 0, -1, 1, (0, 2), ()])
def test_reductions_along_any_axes(axis, keepdims):
    x = normal(2, 3, 4)
    for name in ("sum", "mean", "max"):
        want = getattr(np, name)(x, axis, keepdims=keepdims)
        same(run_core(name, x, axis=axis, keepdims=keepdims), want)


def test_softmax_along_an_inner_axis():
    same(run_core("softmax", normal(2, 3, 4), axis=1), softmax(normal(2, 3, 4), 1))


@given(mutually_broadcastable_shapes(signature="(m,k),(k,n)->(m,n)", min_side=0), st.booleans())
def test_matmul_at_any_shapes_empty_ones_too(shapes, integers):
    a, b = (normal(*shape, seed=seed) for seed, shape in enumerate(shapes.input_shapes))
    if integers:
        a, b = ((each * 1e8).astype(np.int32) for each in (a, b))
    same(run_core("matmul", a, b), a @ b)


def test_reductions_over_nothing():
    assert run_core("sum", np.zeros((2, 0)), axis=1).tolist() == [0, 0]
    assert np.isnan(run_core("mean", np.zeros(0)))


def test_working_precision_rounds_each_step():
    results = [run_core("add", 1.0, 1e-4, precision=each) for each in ("f64", "f32", "f16")]
    assert results == [1.0001, np.float32(1) + np.float32(1e-4), 1]


def test_a_guarded_read_outside_its_input_is_zero():
    op = make_op({"x": ["N"], "w": [3]}, ["N"])
    x, w = normal(9), normal(3, seed=1)
    got = on_oracle(op, "out[i] = sum[k](where(true, x[i + 1 - k], 5) * w[k])", x=x, w=w)
    same(got, np.convolve(x, w, "same"))


@pytest.mark.parametrize("term", ["a[m, k] * b[k, n]", "abs(a[m, k] * b[k, n])"])
def test_a_contraction_never_holds_all_its_terms(term):
    op = make_op({"a": ["M", "K"], "b": ["K", "N"]}, ["M", "N"])
    a, b = np.abs(normal(128, 2048)), np.abs(normal(2048, 128))
    tracemalloc.start()
    got = on_oracle(op, f"out[m, n] = sum[k]({term})", a=a, b=b)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    same(got, a @ b)
    assert peak < 128 * 128 * 2048 * 8 / 6


def test_a_result_never_aliases_an_input():
    x = normal(1, 5)
    assert not np.shares_memory(run_core("matrix_transpose", x), x)
