import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scellis.engine.inputs import as_array, converted
from scellis.engine.results import RunResult, to_document
from scellis.entities.schema.records import FunctionBlock
from scellis.entities.schema.signature import Port

from support.authoring import refusal
from support.running import op, pin


def taking(*dtypes):
    ports = tuple(Port(name=name, dtype=dtypes, shape=("...",)) for name in "ab")
    names = {"name": "user/t/any", "version": 1, "summary": "", "taxonomy": ""}
    return FunctionBlock(**names, inputs=ports, outputs=ports, effects=())


@pytest.mark.parametrize(
    ("dtypes", "value", "want"),
    [
        (["f16", "f32"], np.array([0.1]), np.float32([0.1])),
        (["f16"], np.array([0.1]), np.float16([0.1])),
        (["f32", "i32"], np.array([-(2**31)]), np.int32([-(2**31)])),
        (["u32"], np.array([2**32 - 1]), np.uint32([2**32 - 1])),
        (["f32"], np.arange(2), np.float32([0, 1])),
        (["f32"], np.array([1, 2], ">f4"), np.float32([1, 2])),
        (["f32"], np.float64(3), np.array(3, np.float32)),
        (["f32"], [[1, "NaN"], ["-Infinity", 2]], np.float32([[1, np.nan], [-np.inf, 2]])),
        (["f16"], np.array([65519, -np.inf, 1e-300]), np.float16([65504, -np.inf, 0])),
        (["i32"], [2**31 - 1], np.int32([2**31 - 1])),
        (["f32", "bool"], [True], np.array([True])),
        (["f32"], {"dtype": "f32", "shape": [0, 3], "data": []}, np.zeros((0, 3), np.float32)),
        (["f32"], {"dtype": "bf16", "shape": [2, 1], "data": [1, 2]}, np.float32([[1], [2]])),
    ],
)
def test_conversions(dtypes, value, want):
    np.testing.assert_array_equal(converted(taking(*dtypes), {"a": value})["a"], want, strict=True)


def test_numbers_follow_the_tensor_that_they_share_a_dtype_with():
    record = taking("f32", "f16", "i32")
    assert converted(record, {"a": 2, "b": np.array([1])})["a"].dtype == np.int32
    assert converted(record, {"a": np.array([0.5]), "b": np.float16([1])})["a"].dtype == np.float16


@pytest.mark.parametrize(
    ("one", "other", "want"),
    [(np.arange(3), np.array([0.5]), np.float32), (np.uint8([1]), np.array([-1]), np.int32)],
)
def test_the_order_of_two_arrays_does_not_choose_their_dtype(one, other, want):
    for a, b in (one, other), (other, one):
        found = converted(taking("f32", "i32", "u32"), {"a": a, "b": b})
        assert found["a"].dtype == found["b"].dtype == want


@pytest.mark.parametrize(
    ("dtypes", "value", "cause"),
    [
        (["i32"], np.array([0, 2**31]), "2147483648, which doesn't fit i32"),
        (["u32"], np.array([-1]), "-1, which doesn't fit u32"),
        (["f32"], np.array([2**24 + 1]), "16777217"),
        (["f32"], np.array([np.inf, np.nan, -1e300]), "-1e+300, which doesn't fit f32"),
        (["f32"], np.array([2**53 + 1]), "9007199254740993"),
        (["f32"], {"dtype": "i64", "data": [2**53 + 1]}, "9007199254740993"),
        (["f16"], [2049], "2049, which doesn't fit f16"),
        (["f32"], 1e39, "1e+39, which doesn't fit f32"),
        (["f16"], [65519, 65520], "65520, which doesn't fit f16"),
        (["f16"], {"dtype": "f16", "data": [7e4]}, "70000, which doesn't fit f16"),
        (["i32"], [1.5], "1.5"),
        (["i32"], ["NaN"], "nan"),
        (["f32"], [[1, 2], [3]], "one length"),
        (["f32"], [0, "1.5"], "element [1] is '1.5'"),
        (["f32"], [[1, 2], [None, 4]], "element [1][0] is null"),
        (["f32"], np.array([1j]), "complex"),
        (["f32"], np.ma.array([1.0], mask=[True]), "masked"),
        (["f32"], {"dtype": "f32", "shape": [3, 2], "data": [[1, 2, 3]] * 2}, "[3, 2]"),
        (["f32"], {"data": [1]}, "dtype"),
    ],
)
def test_what_does_not_fit_is_refused(dtypes, value, cause):
    (problem,) = refusal(converted, taking(*dtypes), {"a": value})
    assert problem.code == "input" and "'a'" in problem.message and cause in problem.message


@pytest.mark.parametrize(
    ("value", "number", "other"),
    [
        ([5, 123456789], 123456789, "i32"),
        (2**24 + 1, 2**24 + 1, "i32"),
        ([np.array([123456789, 5])], 123456789, "i32"),
        ([np.int64(2**32 - 1)], 2**32 - 1, "u32"),
        ([-1, 2**32 - 1], 2**32 - 1, None),
        ([2**53 + 1], 2**53 + 1, None),
        ([10**30], 10**30, None),
    ],
)
def test_integers_in_a_list_are_not_rounded_and_the_hint_works(value, number, other):
    record = taking("f32", "i32", "u32")
    (problem,) = refusal(converted, record, {"a": 10, "b": value})
    assert f"'b' of user/t/any holds {number}, which doesn't fit f32" in problem.message
    assert str(number) in refusal(as_array, value, "it")[0].message
    named = re.findall(r'"dtype": "(\w+)"', problem.hint)
    assert named == ([other, "f32"] if other else ["f32"])
    for dtype in named:
        found = converted(record, {"a": 10, "b": {"dtype": dtype, "data": value}})
        assert found["a"].dtype == found["b"].dtype
        assert dtype == "f32" or number in found["b"]


@pytest.mark.parametrize(
    "value", [[1, 2], [0, -1000000000], 10000000000, [2**70], [0.5, 10**12], [123456789.0], []]
)
def test_floats_and_the_integers_that_f32_holds_become_f32(value):
    found = converted(taking("f32", "i32"), {"a": value})["a"]
    np.testing.assert_array_equal(found, np.float32(value), strict=True)


def test_a_number_in_a_body_is_a_float(js):
    assert js("return ctx.read(ctx.tensor.mul(ctx.from(1), 2 ** 24 + 1));") == 2**24


@given(st.lists(st.floats(width=32), max_size=6))
def test_an_output_document_is_an_input(values):
    array = np.float32(values)
    document = to_document(RunResult({"out": array}, "reference", [], []))["outputs"]["out"]
    np.testing.assert_array_equal(
        converted(taking("f32"), {"a": document})["a"], array, strict=True
    )


@pytest.mark.parametrize(
    ("inputs", "options", "cause"),
    [
        ({}, {}, "needs the input 'x'"),
        ({"x": 1, "y": object()}, {}, "no input 'y'"),
        ({"x": 1}, {"attrs": {"k": 2**70}}, "attr"),
        ({"x": 1}, {"mode": "turbo"}, "turbo"),
        ({"x": 1}, {"timeout": 0}, "timeout"),
    ],
)
def test_a_wrong_request_is_refused(oracle, build, inputs, options, cause):
    (problem,) = refusal(oracle.run, build(op("same", "out = x")), pin("same"), inputs, **options)
    assert problem.code == "input" and cause in problem.message
