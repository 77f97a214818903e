"""Values at the edges: large integers, float attrs, singular gradients and oversized windows."""

import numpy as np
import pytest

import scellis
from scellis.entities.calls.references import reference_for
from scellis.entities.errors import ScellisError

from support.ops import ANY, bind_arrays, make_op

BIG = np.array([123456789, -5], np.int32)
IMAGE = np.ones((1, 2, 2), np.float32)


@pytest.fixture
def oracle(tmp_path):
    with scellis.Workspace(tmp_path, device="reference", offline=True) as workspace:
        yield workspace


@pytest.mark.parametrize("text", ["where(x > 0, x, 0.0)", "max(x, 0.0)", "clamp(x, 0.0, 2e9)"])
def test_a_whole_literal_keeps_a_choice_among_integers_out_of_floats(text):
    op = make_op({"x": ANY}, dtype="i32")
    reference = reference_for(op, f"out = {text}", bind_arrays(op, {"x": BIG}))
    formula = reference.formula
    used = formula.schedule(reference.outputs["out"].value)
    assert "float" not in {formula.nodes[each].kind for each in used}


@pytest.mark.parametrize(("dtype", "value"), [("i4", 123456789), ("i4", 1.5), ("u4", -1)])
def test_an_integer_fill_that_would_change_is_refused(oracle, dtype, value):
    with pytest.raises(ScellisError, match="convert exactly"):
        oracle.run("pad", {"pads": [1, 0], "value": value}, x=np.ones(1, dtype))


def test_the_largest_integer_is_an_exact_fill(on_device):
    (got,) = on_device("pad", BIG, pads=[1, 0], value=2**31 - 1)
    assert got.tolist() == [2**31 - 1, *BIG]


def test_a_window_larger_than_the_padded_input_is_refused(on_device):
    with pytest.raises(ScellisError, match="KH = 3"):
        on_device("conv2d", IMAGE, np.ones((1, 1, 3, 3), np.float32))
    for pool in ("max_pool2d", "avg_pool2d"):
        with pytest.raises(ScellisError, match="OH > 0"):
            on_device(pool, IMAGE, kernel_shape=[3, 3])


def test_an_unsigned_range_holds_no_negative_number(oracle):
    with pytest.raises(ScellisError, match="start = -2"):
        oracle.run("arange", {"start": -2, "stop": 2, "dtype": "u32"})
    down = {"start": 2, "stop": -1, "step": -1, "dtype": "u32"}
    assert oracle.run("arange", down).tolist() == [2, 1, 0]


def test_in_a_run_the_oracle_sees_a_float_attr_as_f32(oracle):
    """10 * 0.1 - 1 is 0 with alpha in f64, and 1.5e-8 with alpha in f32."""
    got = oracle.run("hard_sigmoid", {"alpha": 0.1, "beta": -1}, x=np.float32([10]))
    assert got == np.float32(10 * float(np.float32(0.1)) - 1) > 0


def test_the_gradient_of_a_power_of_zero_by_its_exponent_is_zero(oracle):
    grads = oracle.grad("pow", a=np.float32([0, 0]), b=np.float32([0, 2]))
    assert grads["b"].tolist() == [0, 0]


@pytest.mark.parametrize("op", ["max", "min"])
def test_the_gradient_of_an_extreme_shows_a_nan(oracle, op):
    assert np.isnan(oracle.grad(op, x=np.float32([1, np.nan, 3]))["x"]).all()
