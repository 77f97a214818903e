"""Numbers that f32 can't hold reach no kernel that would round them."""

import numpy as np
import pytest

from support.authoring import refusal
from support.proving import OP, each_output, op_closure

ODD = np.int32([2**24 + 1, -(2**30) - 3, 5001])


@pytest.mark.parametrize(
    ("reference", "want", "kernel"),
    [
        ("a + 1.0", ODD + 1, "reference"),
        ("floor(a / 3)", ODD // 3, "reference"),
        ("min(a ** 2, 3e7)", [3e7, 3e7, 5001**2], "reference"),
        ("a > 16777216.0", [1, 0, 0], "reference"),
        ("where(a > 0.5 and not isnan(a), a + 1, 0.0)", [ODD[0] + 1, 0, 5002], "generated"),
    ],
)
def test_integers_by_way_of_floats_are_exact(device, tmp_path, reference, want, kernel):
    result = device.run(op_closure(tmp_path, f"out = {reference}", dtype="i32"), OP, {"a": ODD})
    np.testing.assert_array_equal(result.outputs["out"], want)
    assert result.calls[0].kernel == kernel


def test_an_authored_kernel_gets_only_the_integers_that_its_proof_judged(device, tmp_path):
    kernel = each_output("out[i] = i32(f32(a[i]) + 1.0);")
    closure = op_closure(tmp_path, "out = a + 1.0", kernel, dtype="i32")
    for a, ran in ((ODD[2:], "user/t/fast"), (ODD, "reference")):
        result = device.run(closure, OP, {"a": a})
        assert (result.calls[0].kernel, result.outputs["out"].tolist()) == (ran, list(a + 1))


def test_a_float_attr_that_would_become_infinite_is_refused(oracle, tmp_path):
    closure = op_closure(tmp_path, "out = a * by", attrs=[{"name": "by", "type": "float"}])
    (problem,) = refusal(oracle.run, closure, OP, {"a": [1e-30]}, {"by": 1e40})
    assert problem.code == "input" and "1e+40, which doesn't fit f32" in problem.message
