"""Core against the node test cases of the `onnx` package, at their own tolerances."""

import numpy as np
import pytest

from support.core_ops import core_ops, is_helper
from support.onnx_cases import TRANSLATORS, sorted_cases

WITHOUT_AN_ONNX_OP = {
    *("atan2", "flip", "floor_divide", "matrix_transpose", "not_equal", "rsqrt", "square"),
}


@pytest.mark.parametrize("onnx_op", sorted(TRANSLATORS))
def test_every_case_passes_on_the_device(on_device, onnx_op):
    cases = sorted_cases()[0][onnx_op]
    assert cases
    for name, call, wanted, rtol, atol in cases:
        found = on_device(call.op, *call.inputs, **call.attrs)
        for got, want in zip(found, wanted, strict=True):
            if want.dtype.kind == "f":
                np.testing.assert_allclose(got, want, rtol, atol, err_msg=name, strict=True)
            else:
                np.testing.assert_array_equal(got, want, err_msg=name, strict=True)


def test_there_are_at_least_300_cases():
    assert sum(map(len, sorted_cases()[0].values())) >= 300


def test_every_op_that_onnx_has_too_meets_a_case():
    met = {case.call.op for cases in sorted_cases()[0].values() for case in cases}
    helpers = {name for name, op in core_ops().items() if is_helper(op)}
    assert core_ops().keys() - met - helpers == WITHOUT_AN_ONNX_OP
