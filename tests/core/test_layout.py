"""Core's layout ops against NumPy, at ranks and attrs that hypothesis chooses."""

from functools import cache
from math import prod

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import scellis
from scellis.entities.calls.identity import passes_through
from scellis.entities.errors import ScellisError
from scellis.packs.builtins import CORE_FOLDER
from scellis.runtime.oracle.evaluating import evaluate

from support.core_ops import core_ops
from support.ops import bind_arrays


def ramp(*shape, dtype=np.int32):
    """Integers that an f32 can't tell apart."""
    return (2**30 + np.arange(prod(shape))).astype(dtype).reshape(shape)


def tensors(min_dims=0, min_side=0):
    shapes = arrays.array_shapes(min_dims=min_dims, max_dims=5, min_side=min_side, max_side=4)
    return shapes.map(lambda shape: ramp(*shape))


def axes_of(rank, size=None):
    """Distinct axes, some counted from the end."""
    if not rank:
        return st.just([])
    axes = st.integers(-rank, rank - 1)
    return st.lists(axes, min_size=size or 0, max_size=size, unique_by=lambda axis: axis % rank)


@cache
def source(name):
    return (CORE_FOLDER / "entities" / "layout" / f"{name}.ref").read_text()


def call(name, *inputs, **attrs):
    op = core_ops()[name]
    named = {port.name: each for port, each in zip(op.inputs, inputs, strict=False)}
    return op, source(name), bind_arrays(op, named, attrs), named


def check(want, name, *inputs, **attrs):
    (got,) = evaluate(*call(name, *inputs, **attrs)).values()
    np.testing.assert_array_equal(got, want, strict=True)


@given(tensors(), st.data())
def test_transpose_and_flip(x, data):
    order = data.draw(st.none() | axes_of(x.ndim, x.ndim))
    check(x.transpose(order), "transpose", x, axes=order)
    axis = data.draw(st.none() | axes_of(x.ndim))
    check(np.flip(x, axis and tuple(axis)), "flip", x, axis=axis)


@given(tensors(min_side=1), st.data())
def test_renamings_keep_the_elements_and_need_no_kernel(x, data):
    shape = data.draw(st.permutations([*x.shape[1:], -1]))
    added = data.draw(axes_of(x.ndim + 2, 2))
    for want, name, attrs in (
        (x.reshape(shape), "reshape", {"shape": shape}),
        (x.squeeze(), "squeeze", {}),
        (np.expand_dims(x, added), "expand_dims", {"axis": added}),
    ):
        check(want, name, x, **attrs)
        assert passes_through(*call(name, x, **attrs)[:3]) == {"out": "x"}
    check(x, "squeeze", np.expand_dims(x, added), axis=added)
    assert passes_through(*call("transpose", x)[:3]) is None


@given(tensors(), st.data())
def test_slice(x, data):
    axes, ends = (
        data.draw(axes_of(x.ndim)),
        st.integers(-6, 6) | st.sampled_from([-(2**31), 2**31 - 1]),
    )
    cuts = [data.draw(st.tuples(ends, ends, ends.filter(bool))) for _ in axes]
    index = [slice(None)] * x.ndim
    for axis, cut in zip(axes, cuts, strict=True):
        index[axis] = slice(*cut)
    starts, stops, steps = ([cut[part] for cut in cuts] for part in range(3))
    check(x[*index], "slice", x, starts=starts, ends=stops, steps=steps, axes=axes)


@given(tensors(1, 1), st.sampled_from(["constant", "edge", "reflect", "wrap"]), st.data())
def test_pad_and_its_adjoint(x, mode, data):
    x = x[(0,) * (x.ndim - 3)]
    widths = data.draw(arrays.arrays(int, (x.ndim, 2), elements=st.integers(-1, 3)))
    before, after = widths.T.tolist()
    ends = zip(before, after, x.shape, strict=True)
    kept = x[*(slice(max(-first, 0), size + min(last, 0)) for first, last, size in ends)]
    assume(kept.size)
    fill = {"constant_values": 7} if mode == "constant" else {}
    want = np.pad(kept, widths.clip(0), mode, **fill)
    check(want, "pad", x, pads=before + after, mode=mode, value=7)
    copies = np.bincount(want[want >= 2**30] - 2**30, minlength=x.size).reshape(x.shape)
    check(copies * 1.0, "unpad", np.ones(want.shape), before=before, after=after, mode=mode)


@given(tensors(), st.data())
def test_broadcast_to(x, data):
    shape = np.broadcast_shapes(
        x.shape, data.draw(arrays.broadcastable_shapes(x.shape, min_side=0))
    )
    check(np.broadcast_to(x, shape), "broadcast_to", x, shape=shape)


@given(tensors(1), st.data())
def test_split_and_concat(x, data):
    (axis,) = data.draw(axes_of(x.ndim, 1))
    cuts = sorted(data.draw(st.lists(st.integers(0, x.shape[axis]), max_size=3)))
    check(x, "concat", *np.split(x, cuts, axis), axis=axis)
    for at in cuts:
        halves = evaluate(*call("split", x, at=at, axis=axis)).values()
        for got, want in zip(halves, np.split(x, [at], axis), strict=True):
            np.testing.assert_array_equal(got, want, strict=True)


@given(tensors(1, 1), st.data())
def test_gather_and_take_along_axis(x, data):
    (axis,) = data.draw(axes_of(x.ndim, 1))
    inside = st.integers(-x.shape[axis], x.shape[axis] - 1)
    shapes = arrays.array_shapes(min_dims=0, min_side=0, max_side=3)
    indices = data.draw(arrays.arrays(np.int32, shapes, elements=inside))
    check(np.take(x, indices, axis), "gather", x, indices, axis=axis)
    shape = [data.draw(st.sampled_from([1, size if size > 1 else 2])) for size in x.shape]
    shape[axis] = 3
    indices = data.draw(arrays.arrays(np.int32, tuple(shape), elements=inside))
    check(np.take_along_axis(x, indices, axis), "take_along_axis", x, indices, axis=axis)


@given(tensors(2), st.integers(-5, 5), st.integers(-9, 9), st.integers(-4, 4).filter(bool))
def test_triangles_and_arange(x, k, stop, step):
    check(np.tril(x, k), "tril", x, k=k)
    check(np.triu(x, k), "triu", x, k=k)
    check(np.arange(k, stop, step, np.int32), "arange", start=k, stop=stop, step=step)


@pytest.mark.parametrize(
    ("name", "shapes", "attrs", "words"),
    [
        ("reshape", [(2, 3)], {"shape": [4, -1]}, r"O = \[4, 1\], S = \[2, 3\]"),
        ("reshape", [(2, 3)], {"shape": [-1, -1]}, r"count\(shape, -1\) <= 1"),
        ("reshape", [(0, 3)], {"shape": [0, -1]}, r"shape = \[0, -1\]"),
        ("transpose", [(2, 3)], {"axes": [1, -1]}, r"order = \[1, 1\]"),
        ("transpose", [(2, 3)], {"axes": [0, 2]}, r"axes = \[0, 2\], S = \[2, 3\]"),
        ("slice", [(4,)], {"starts": [0], "ends": [2], "steps": [0]}, "steps != 0"),
        ("squeeze", [(1, 3)], {"axis": 1}, r"S\[axis\] == 1"),
        ("pad", [(2,)], {"pads": [-2, -1]}, r"O = \[-1\]"),
        ("pad", [(2,)], {"pads": [1, 1], "mode": "mirror"}, "one of 'constant'"),
        ("broadcast_to", [(2,)], {"shape": [3]}, r"own = \[2\], shape = \[3\]"),
        ("concat", [(2, 3), (2, 4)], {}, r"input 'b' .* \[4\] where B is \[3\] in 'a'"),
        ("concat", [(2, 3)], {"axis": 2}, "names axis 2"),
        ("arange", [], {"stop": 3, "dtype": "bool"}, "one of 'i32', .*, not 'bool'"),
    ],
)
def test_a_call_that_does_not_fit_is_refused(name, shapes, attrs, words):
    with pytest.raises(ScellisError, match=words) as refusal:
        call(name, *(ramp(*shape) for shape in shapes), **attrs)
    assert refusal.value.problems[0].code == "input"


def test_kernels_take_ranks_that_their_base_proof_lacks(on_device):
    x = ramp(2, 3, 1, 2, 4)
    (got,) = on_device("transpose", x, axes=[4, 0, -2, 2, 1])
    np.testing.assert_array_equal(got, x.transpose(4, 0, 3, 2, 1))


@pytest.mark.parametrize("index", [3, -4])
def test_an_index_out_of_range_is_refused(on_device, index):
    with pytest.raises(ScellisError, match=rf"holds {index}, outside its domain \[-3, 2\]"):
        on_device("gather", ramp(3, 2), np.array([0, index], np.int32))


@pytest.mark.parametrize("count", [0, 1100])
def test_the_gradient_of_gather_sums_repeats_across_runs(tmp_path, count):
    indices = np.random.default_rng(0).integers(-40, 40, count).astype(np.int32)
    with scellis.Workspace(tmp_path, device="reference", offline=True) as workspace:
        got = workspace.grad("gather", {"axis": 1}, x=np.zeros((2, 40, 3)), indices=indices)["x"]
    assert (got == np.bincount(indices % 40, minlength=40)[:, None]).all()
