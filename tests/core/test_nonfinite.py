"""Core's kernels against NumPy on infinities and NaN, by expressions of their own."""

import math

import numpy as np
import pytest
from numpy import inf, nan
from numpy.lib.stride_tricks import sliding_window_view

from support.core_ops import core_ops, is_helper

SPECIAL = np.array([-inf, -2.5, -1, -0.0, 0, 0.5, 1, 3, inf, nan])
PAIRS = (SPECIAL[:, None], SPECIAL)
ROWS = np.array(
    [
        [0.5, -1, 2, 3],
        [0.5, -inf, 2, -inf],  # a mask
        [-inf, -inf, 2, -inf],
        [-inf, -inf, -inf, -inf],  # a row that is masked throughout
        [1, inf, -2, inf],
        [inf, 1, -inf, 2],
        [0, 1, inf, 2],
        [1, inf, nan, nan],
        [nan, -inf, 5, 1],
    ]
)
IMAGE = np.arange(48.0).reshape(1, 6, 8) % 7 - 3
IMAGE[0, [0, 0, 2, 3, 5], [0, 5, 6, 2, 7]] = inf, inf, -inf, nan, -inf
FILTER = np.array([[[[1, -2], [0, 3.0]]]])

erf = np.vectorize(math.erf)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def log_softmax(x):
    shifted = x - x.max(-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


def windows(x, **padding):
    return sliding_window_view(np.pad(x, ((0, 0), (1, 1), (1, 1)), **padding), (2, 2), (1, 2))


def along_rows(function):
    return [ROWS], {"axis": 1}, lambda x: function(x, axis=1)


UNARY = {
    **{name: getattr(np, name) for name in ("abs", "sign", "floor", "ceil", "round", "square")},
    **{name: getattr(np, name) for name in ("exp", "expm1", "log", "log1p", "sqrt", "reciprocal")},
    **{name: getattr(np, name) for name in ("sin", "cos", "tan", "tanh", "isnan", "isinf")},
    "neg": np.negative,
    "rsqrt": lambda x: np.reciprocal(np.sqrt(x)),
    "erf": erf,
    "sigmoid": sigmoid,
    "softplus": lambda x: np.logaddexp(0, x),
    "relu": lambda x: np.maximum(x, 0),
    "silu": lambda x: x * sigmoid(x),
    "gelu": lambda x: 0.5 * x * (1 + erf(x * 0.5**0.5)),
    "elu": lambda x: np.maximum(x, 0) + np.minimum(np.exp(x) - 1, 0),
    "leaky_relu": lambda x: np.maximum(x, x / 100),
    "hard_sigmoid": lambda x: np.clip(x / 5 + 0.5, 0, 1),
}
BINARY = {
    **{name: getattr(np, name) for name in ("add", "pow", "remainder", "floor_divide", "atan2")},
    **{name: getattr(np, name) for name in ("maximum", "minimum", "equal", "not_equal")},
    **{name: getattr(np, name) for name in ("less", "less_equal", "greater", "greater_equal")},
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
}
WINDOW = {"kernel_shape": [2, 2], "pads": [1, 1, 1, 1]}
CALLS = {  # The inputs, the attrs, and NumPy's answer.
    **{name: ([SPECIAL], {}, function) for name, function in UNARY.items()},
    **{name: (PAIRS, {}, function) for name, function in BINARY.items()},
    **{name: along_rows(getattr(np, name)) for name in ("sum", "mean", "prod", "cumsum")},
    **{name: along_rows(getattr(np, name)) for name in ("max", "min", "argmax", "argmin")},
    "clip": ([SPECIAL[:, None, None], *PAIRS], {}, np.clip),
    "where": ([np.eye(len(SPECIAL), dtype=bool)[::-1], *PAIRS], {}, np.where),
    "cast": ([SPECIAL], {"dtype": "bool"}, lambda x: x.astype(bool)),
    "softmax": ([ROWS], {}, lambda x: np.exp(log_softmax(x))),
    "log_softmax": ([ROWS], {}, log_softmax),
    "layer_norm": ([ROWS], {}, lambda x: ((x.T - x.mean(1)) / np.sqrt(x.var(1) + 1e-5)).T),
    "rms_norm": ([ROWS], {}, lambda x: (x.T / np.sqrt(np.mean(x * x, 1) + 1e-5)).T),
    "matmul": ([ROWS, ROWS.T], {}, np.matmul),
    "conv2d": (
        [IMAGE, FILTER],
        {"pads": WINDOW["pads"]},
        lambda x, weight: (windows(x) * weight[0, 0]).sum((-2, -1)),
    ),
    "max_pool2d": ([IMAGE], WINDOW, lambda x: windows(x, constant_values=-inf).max((-2, -1))),
    "avg_pool2d": (
        [IMAGE],
        WINDOW | {"count_include_pad": True},
        lambda x: windows(x).mean((-2, -1)),
    ),
    "nonzero": ([ROWS], {}, lambda x: np.stack(np.nonzero(x))),
    "matrix_transpose": ([ROWS], {}, np.transpose),
    "transpose": ([ROWS], {}, np.transpose),
    "reshape": ([ROWS], {"shape": [3, -1]}, lambda x: x.reshape(3, -1)),
    "slice": ([ROWS], {"starts": [1, 1], "ends": [9, 3]}, lambda x: x[1:, 1:3]),
    "concat": ([ROWS, -ROWS], {}, lambda *both: np.concatenate(both)),
    "pad": ([ROWS], {"pads": [1] * 4, "value": -inf}, lambda x: np.pad(x, 1, constant_values=-inf)),
    "gather": ([ROWS, np.array([8, 0, 4], np.int32)], {}, lambda x, rows: x[rows]),
    "tril": ([ROWS.T], {}, np.tril),
    "triu": ([ROWS], {}, np.triu),
}
IN_HALF_TOO = ("softmax", "log_softmax", "add", "maximum", "isnan", "isinf")


def assert_as_in_numpy(on_device, op, inputs, attrs, function, dtype="float32"):
    with np.errstate(all="ignore"):
        want = function(*inputs)
    narrowed = (each.astype(dtype) if each.dtype == float else each for each in inputs)
    (got,) = on_device(op, *narrowed, **attrs)
    assert got.shape == want.shape
    near = 30 * np.finfo(dtype).eps if dtype == "float32" else np.finfo(dtype).eps
    np.testing.assert_allclose(got.astype(float), want.astype(float), near, near)


@pytest.mark.parametrize(
    ("op", "dtype"), [(op, "float32") for op in CALLS] + [(op, "float16") for op in IN_HALF_TOO]
)
def test_a_kernel_gives_what_numpy_does(on_device, op, dtype):
    assert_as_in_numpy(on_device, op, *CALLS[op], dtype)


def test_every_op_that_computes_with_floats_is_compared():
    on_floats = {
        name
        for name, op in core_ops().items()
        if op.category != "layout" and any("f32" in port.dtypes for port in op.inputs)
        if not is_helper(op)
    }
    assert on_floats <= CALLS.keys()


def test_the_approximation_of_gelu_too(on_device):
    def gelu(x):
        return 0.5 * x * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))

    assert_as_in_numpy(on_device, "gelu", [SPECIAL], {"approximate": "tanh"}, gelu)


def test_a_cast_to_half_overflows_to_infinity(on_device):
    x = np.append(SPECIAL, [65519, 65520, -1e30])
    assert_as_in_numpy(on_device, "cast", [x], {"dtype": "f16"}, np.float16)


def test_a_mask_is_exactly_zero_also_in_a_row_that_a_workgroup_shares(on_device):
    x = np.random.default_rng(0).standard_normal((3, 20_000))
    x[0, 1::3], x[1, :-1], x[2] = -inf, -inf, -inf
    (got,) = on_device("softmax", x.astype(np.float32))
    with np.errstate(invalid="ignore"):
        np.testing.assert_allclose(got, np.exp(log_softmax(x)), rtol=1e-5, atol=0)
