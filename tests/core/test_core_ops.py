"""That core is whole and proves, and what ONNX's cases leave untried."""

from contextlib import closing

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from support.core_ops import core_ops, is_helper


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def test_there_are_at_least_60_ops_besides_helpers_and_all_are_in_the_grammar():
    assert sum(not is_helper(op) for op in core_ops().values()) >= 60
    assert all(op.in_grammar for op in core_ops().values())


def test_only_a_helper_turns_floats_into_floats_without_a_gradient():
    for op in core_ops().values():
        on_floats = all(any("f32" in port.dtypes for port in ps) for ps in (op.inputs, op.outputs))
        assert (op.gradients.kind != "none") == (on_floats and not is_helper(op)), op.name


@pytest.mark.parametrize("name", core_ops())
def test_its_f32_kernel_and_its_gradient_prove(workspace, name):
    """`scellis prove core` takes the other dtypes too."""
    with closing(workspace.suite(name)) as suite:
        own = [each for each in suite.due if each.op == core_ops()[name].pin]
        suite.due = [each for each in own if each.dtype in (None, "f32", own[0].dtype)]
        receipts = suite.receipts()
    assert receipts and [each.failures for each in receipts if not each.passed] == []
    assert not any(each.nonfinite is False for each in receipts)


def test_conv2d_with_groups_dilations_and_a_bias(on_device):
    x, weight, bias = normal(2, 6, 9, 11), normal(4, 3, 2, 3), normal(4)
    attrs = {"strides": [2, 1], "pads": [1, 0, 2, 3], "dilations": [3, 2], "group": 2}
    padded = np.pad(x, ((0, 0), (0, 0), (1, 2), (0, 3)))
    windows = sliding_window_view(padded, (4, 5), (2, 3))[:, :, ::2, :, ::3, ::2]
    groups = zip(np.split(windows, 2, axis=1), np.split(weight, 2), strict=True)
    want = np.concatenate([np.einsum("bchwuv,mcuv->bmhw", *each) for each in groups], axis=1)
    (got,) = on_device("conv2d", x, weight, bias, **attrs)
    np.testing.assert_allclose(got, want + bias[:, None, None], atol=1e-5, strict=True)


def test_layer_norm_over_an_inner_axis(on_device):
    x, scale, bias = normal(2, 5, 3), normal(5), -normal(5) + 1
    unit = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)
    (got,) = on_device("layer_norm", x, scale, bias, axis=1)
    np.testing.assert_allclose(got, unit * scale[:, None] + bias[:, None], atol=1e-5, strict=True)


@pytest.mark.parametrize("exclusive", [False, True])
@pytest.mark.parametrize("reverse", [False, True])
def test_cumsum_in_each_direction(on_device, exclusive, reverse):
    x, order = normal(70, 3), slice(None, None, -1 if reverse else 1)
    (got,) = on_device("cumsum", x, axis=0, exclusive=exclusive, reverse=reverse)
    np.testing.assert_allclose(got, x[order].cumsum(0)[order] - exclusive * x, atol=1e-5)


def test_integer_division_rounds_down_and_gives_zero_for_zero(on_device):
    a, b = np.int32([[7], [-7], [0], [2**31 - 1]]), np.int32([2, -2, 7, 0])
    with np.errstate(divide="ignore"):
        np.testing.assert_array_equal(on_device("floor_divide", a, b)[0], a // b, strict=True)
        np.testing.assert_array_equal(on_device("remainder", a, b)[0], a % b, strict=True)


def test_a_cast_to_an_integer_drops_the_fraction_and_saturates(on_device):
    x = np.float32([-1.9, 1.9, 3e9, -np.inf, np.nan])
    assert on_device("cast", x, dtype="i32")[0].tolist() == [-1, 1, 2**31 - 1, -(2**31), 0]
    assert on_device("cast", x, dtype="u32")[0].tolist() == [0, 1, 3 * 10**9, 0, 0]
