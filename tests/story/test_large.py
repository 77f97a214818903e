"""Odd and large inputs, as a user passes them. scripts/check-large is the long form."""

import numpy as np
import pytest

import scellis

from support.authoring import FIXTURES, refusal

GRID = np.random.default_rng(0).normal(size=(6, 8)) * 4
ODD = {
    "empty": np.zeros((0,), np.float32),
    "empty rows": np.zeros((3, 0, 2), np.float32),
    "a number": 1.5,
    "a NumPy scalar": np.float32(-2),
    "no dimensions": np.array(0.25),
    "float64": GRID,
    "transposed": np.float32(GRID).T,
    "stepped": GRID[::-2, 1::3],
    "broadcast": np.broadcast_to(np.float32(GRID[0]), (3, 8)),
    "big-endian": GRID.astype(">f4"),
}


def check_odd_inputs(op, formula):
    for name, x in ODD.items():
        got, want = op(x), np.float32(formula(np.float64(x)))
        np.testing.assert_allclose(got, want, rtol=1e-5, atol=1e-6, err_msg=name, strict=True)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("device", ["webgpu", "reference"])
def test_odd_inputs_give_right_answers(adapter, device):
    with scellis.Workspace(FIXTURES / "activations", device=device) as workspace:
        check_odd_inputs(workspace.load("user/acts/softsign"), lambda x: x / (1 + np.abs(x)))
        check_odd_inputs(workspace.load("core/tanh"), np.tanh)


@pytest.mark.filterwarnings("error")
def test_the_mish_example_takes_odd_inputs_and_40_million_elements(adapter, shared):
    def mish(x):
        return x * np.tanh(np.log1p(np.exp(x)))

    x = np.resize(np.linspace(-20, 20, 100_003, dtype=np.float32), 40_000_000)
    with scellis.Workspace(shared / "examples/ada", device="webgpu") as workspace:
        op = workspace.load("user/ada/mish")
        check_odd_inputs(op, mish)
        result = op.execute({"a": x}, {})
    assert [call.kernel for call in result.calls] == ["user/ada/mish_f32"]
    want = np.resize(np.float32(mish(np.float64(x[:100_003]))), x.size)
    assert np.allclose(result.outputs["out"], want, rtol=1e-5, atol=1e-5)


def test_a_wrong_shape_names_the_input_the_symbol_and_both_sizes():
    with scellis.Workspace(FIXTURES / "activations", device="reference") as workspace:
        (problem,) = refusal(workspace.run, "core/matmul", a=np.ones((2, 37)), b=np.ones((41, 5)))
    assert problem.code == "input"
    assert all(part in problem.message for part in ("'b'", "K", "37", "41"))
